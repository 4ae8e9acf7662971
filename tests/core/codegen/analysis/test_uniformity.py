"""The strides that uniformity analysis finds."""

from anabranch import codegen, ir
from anabranch.ir import Type


def test_strides_follow_affine_arithmetic_and_are_lost_in_divergent_loops():
    b = ir.KernelBuilder("k", 1)
    (i,), n = b.index, b.field("n", Type.I64, (1, b.limit))
    backwards = b.sub(n, b.mul(i, 3))
    (affine,) = b.for_(0, n, lambda _, total: [b.add(total, n)], [i])
    (growing,) = b.for_(0, n, lambda _, total: [b.add(total, i)], [n])
    (counted,) = b.for_(0, i, lambda _, total: [b.add(total, 1)], [n])
    values = [backwards, b.add(backwards, b.mul(i, 3)), b.mul(i, n), affine, growing, counted]
    uniformity = codegen.Uniformity(b.current, {i: 1})
    assert [uniformity.stride(value) for value in values] == [-3, 0, None, 1, None, None]
