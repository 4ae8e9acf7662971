"""Which kernels the coarsening pass takes, and that its threads do the work of every item once."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch.spi import Limits, Target, coarsening_pass, codegen, ir

I32 = ir.Type.I32
TARGET = Target(
    backend="gpu",
    arch="any",
    toolchain="none",
    capabilities=frozenset(),
    limits=Limits(group_size=256, shared_bytes=0, allocation_bytes=0),
)


def visiting(ndim=1, extra=lambda b, out: None, **options):
    """A kernel in which each item adds its row-major number, plus one, to its own element."""
    b = ir.KernelBuilder("visit", ndim, index_type=I32, **options)
    out, at = b.buffer("out", I32), b.index[0]
    for index, extent in zip(b.index[1:], b.grid[1:], strict=True):
        at = b.add(b.mul(at, extent), index)
    b.store(out, at, b.add(b.load(out, at), b.add(at, 1)))
    extra(b, out)
    return b.finish()


def coarsened(kernel, target=TARGET):
    return codegen.run_passes(kernel, target, [coarsening_pass(4, 256)])


@settings(max_examples=60)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=3), st.integers(1, 5), st.integers(1, 8), st.booleans())
def test_each_item_runs_once(grid, items, group_size, adjacent):
    coarsening = coarsening_pass(items, group_size, adjacent=adjacent)
    kernel, out = coarsening.run(visiting(len(grid)), TARGET), np.zeros(np.prod(grid), np.int32)
    ir.verify(kernel)
    threads = coarsening.interpreter(kernel, grid, {kernel.buffers[0]: out})
    for field, extent in zip(kernel.grid, grid, strict=True):
        threads.define(field, np.int32(extent))
    threads.launch()
    assert out.tolist() == list(range(1, out.size + 1))


@pytest.mark.parametrize(("ndim", "axis"), [(1, 0), (2, 0), (3, 1)])
def test_the_coarse_axis_is_that_of_rows_where_there_are_any(ndim, axis):
    assert [each.axis for each in coarsened(visiting(ndim)).local_index] == [axis]


def test_all_of_a_threads_loads_come_before_its_first_store():
    whole = next(each for each in coarsened(visiting()).body.statements if isinstance(each, ir.If)).otherwise
    assert [type(each) for each in whole.walk() if isinstance(each, ir.Access)] == [ir.Load] * 4 + [ir.Store] * 4


LEFT_ALONE = {
    "group": {"group": (64,)},
    "loop": {"extra": lambda b, out: b.for_(0, 3, lambda k: [])},
    "used atomic": {"extra": lambda b, out: b.store(out, 1, b.atomic("add", out, 0, 1))},
    "private array": {"extra": lambda b, out: b.store(out, 0, b.load(b.allocate(ir.Space.PRIVATE, I32, 2, "own"), 0))},
    "long body": {"extra": lambda b, out: [b.store(out, at, at) for at in range(48)]},
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_a_kernel_that_does_more_than_stream_is_left_alone(reason):
    kernel = visiting(**LEFT_ALONE[reason])
    assert coarsened(kernel) is kernel


def test_a_debug_target_is_left_alone():
    kernel = visiting()
    assert coarsened(kernel, dataclasses.replace(TARGET, debug=True)) is kernel
