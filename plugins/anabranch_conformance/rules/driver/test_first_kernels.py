"""The least that a backend's compiler must manage. Nearly every later rule takes it for granted."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.bare_driver import affine_kernel

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def offset_copy(out, x, amount):
    i = ab.index()
    out[i] = x[i] + amount


def zeros(size):
    """Returns an array of zeros, made without a fill, which is itself a kernel."""
    return ab.asarray(np.zeros(size, np.int32))


def test_kernels_of_one_name_are_different_programs(bare):
    programs = [bare.load(affine_kernel(bare.target, factor, "namesake")) for factor in (11, 13)]
    found = [bare.apply(program) for program in programs]
    assert found == [11, 13], "a name does not identify a kernel, so neither compile nor load may cache by it"


def test_a_kernel_stores_a_constant():
    @ab.kernel
    def store(out):
        out[0] = 7

    store[1](out := zeros(1))
    assert out.numpy().tolist() == [7]


def test_a_launch_runs_every_item_up_to_its_tail_and_no_more():
    x = ab.asarray(np.arange(1100, dtype=np.int32))
    for count in (1, 2, 63, 64, 65, 257, 1000):
        offset_copy[count](out := zeros(1100), x, 1)
        np.testing.assert_array_equal(out.numpy(), [*range(1, count + 1), *[0] * (1100 - count)])


def test_each_queued_launch_keeps_its_own_scalars():
    x, outs = zeros(8), [zeros(8) for _ in range(20)]
    for amount, out in enumerate(outs):
        offset_copy[8](out, x, amount)
    assert [set(out.numpy().tolist()) for out in outs] == [{amount} for amount in range(20)]


def test_a_kernel_sees_the_offset_of_a_view():
    out = zeros(8)
    offset_copy[3](out[1:], ab.asarray(np.arange(9, dtype=np.int32))[5:], 0)
    assert out.numpy().tolist() == [0, 5, 6, 7, 0, 0, 0, 0]


def test_a_fill():
    assert ab.full(5, 3, ab.int32).numpy().tolist() == [3] * 5
