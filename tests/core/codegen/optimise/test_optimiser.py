"""The optimisations find what they are meant to, and nothing that is false."""

import pytest

from anabranch import codegen, ir
from anabranch.ir import Opcode, Type

SITE = ir.Site("index", "out of range", None)


class Sketch(ir.KernelBuilder):
    def __init__(self):
        super().__init__("k", 1)
        self.i = self.index[0]
        self.n = self.field("n", Type.I64, (1, self.limit))
        self.anything = self.field("anything", Type.I64)
        self.x = self.buffer("x", Type.I64)

    def check_index(self, index):
        self.check(self.and_(self.le(0, index), self.lt(index, self.n)), SITE)

    def left(self, kind):
        kernel = codegen.simplify(self.finish())
        ir.verify(kernel)
        return [statement for statement in kernel.body.walk() if isinstance(statement, kind)]


@pytest.mark.parametrize(("reach", "checks"), [(-2, 1), (-1, 0), (0, 0), (1, 0), (2, 1)])
def test_a_guard_proves_exactly_the_indices_that_it_covers(reach, checks):
    b = Sketch()
    b.if_(b.and_(b.lt(0, b.i), b.lt(b.i, b.sub(b.n, 1))), lambda: b.check_index(b.add(b.i, reach)))
    assert len(b.left(ir.Check)) == checks


def test_what_a_branch_learns_stays_in_it():
    b = Sketch()
    b.if_(b.lt(b.i, b.n), lambda: b.check_index(b.i))
    b.check_index(b.i)
    b.check_index(b.i)
    assert len(b.left(ir.Check)) == 1


def test_clamps_remainders_and_counters_need_no_check():
    b = Sketch()
    b.check_index(b.min(b.max(b.anything, 0), b.sub(b.n, 1)))
    b.check_index(b.op(Opcode.MOD, b.anything, b.n))
    b.for_(0, b.n, b.check_index)
    assert b.left(ir.Check) == []


def test_a_sum_that_may_wrap_proves_nothing():
    b = Sketch()
    b.check(b.lt(b.anything, b.add(b.anything, 1)), SITE)
    b.check(b.lt(b.n, b.add(b.n, 1)), SITE)
    assert len(b.left(ir.Check)) == 1


@pytest.mark.parametrize(("may_alias", "loads"), [(False, 1), (True, 2)])
def test_a_load_is_reused_unless_a_store_may_have_changed_it(may_alias, loads):
    b = Sketch()
    one, other = (b.buffer(name, Type.I64, may_alias=may_alias) for name in "ab")
    b.store(other, b.i, b.load(one, b.i))
    b.store(b.x, b.i, b.load(one, b.i))
    assert len(b.left(ir.Load)) == loads


@pytest.mark.parametrize(("element", "type"), [(Type.U8, Type.I32), (Type.I32, Type.I64)])
def test_a_sum_is_narrowed_only_if_it_must_fit(element, type):
    b = Sketch()
    data = b.buffer("data", element)
    (total,) = b.for_(
        0, 1000, lambda k, total: [b.add(total, b.convert(b.load(data, k), Type.I64))], [ir.Const(0, Type.I64)]
    )
    b.store(b.x, b.i, total)
    narrowed = codegen.narrow_integers(codegen.simplify(b.finish()))
    ir.verify(narrowed)
    (loop,) = (statement for statement in narrowed.body.walk() if isinstance(statement, ir.For))
    assert [variable.type for variable in loop.carried] == [type]


@pytest.mark.parametrize("checked", [False, True])
def test_a_load_is_not_hoisted_past_its_check(checked):
    b = Sketch()
    source = b.buffer("source", Type.I64)

    def body(k):
        if checked:
            b.check_index(b.i)
        b.store(b.x, k, b.load(source, b.i))

    b.for_(0, b.anything, body)
    kernel = b.finish()
    codegen.hoist_from_loops(kernel.body)
    ir.verify(kernel)
    (loop,) = (statement for statement in kernel.body.walk() if isinstance(statement, ir.For))
    assert any(isinstance(statement, ir.Load) for statement in loop.body.walk()) == checked
    assert not any(isinstance(statement, ir.Load) for statement in kernel.body.statements)
