"""Any grid becomes launches that CUDA accepts, and that cover it with no block to spare."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch.spi import ir
from anabranch_cuda.driver.launch_shapes import LaunchShapes

LIMITS = ((1 << 31) - 1, 65535, 65535, 1024, 1024, 64)


def launches(grid, items=1, are_adjacent=False):
    return list(LaunchShapes(ir.Abi("k", len(grid), None, (), ""), 132, items, are_adjacent)[grid])


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 24).flatmap(lambda bits: st.integers(1, 1 << bits)), min_size=1, max_size=3)
    | st.lists(st.integers(1, 1 << 44), min_size=1, max_size=1),
    st.sampled_from([1, 4]),
    st.booleans(),
)
def test_the_launches_tile_the_grid(grid, items, are_adjacent):
    found = launches(tuple(grid), items, are_adjacent)
    (threads,) = {sizes[3:] for _, sizes in found}
    assert all(1 <= size <= most for _, sizes in found for size, most in zip(sizes, LIMITS, strict=True))
    assert math.prod(threads) <= 256
    needed = []
    for axis, extent in enumerate((*grid[::-1], 1, 1)[:3]):
        covered = threads[axis] * (items if axis == min(len(grid) - 1, not are_adjacent) else 1)
        spans = sorted({(first[axis], first[axis] + sizes[axis]) for first, sizes in found})
        needed.append(-(-extent // covered))
        assert [start for start, _ in spans] + needed[-1:] == [0] + [stop for _, stop in spans]
    assert sum(math.prod(sizes[:3]) for _, sizes in found) == math.prod(needed)


@pytest.mark.parametrize(
    ("grid", "threads"),
    [
        ((10**6,), (256, 1, 1)),
        ((4096,), (32, 1, 1)),
        ((1000, 1000), (64, 4, 1)),
        ((10**6, 3), (3, 85, 1)),
        ((2, 10**6), (128, 2, 1)),
        ((10**6, 1, 1), (1, 1, 64)),
    ],
)
def test_blocks_are_full_and_leave_work_for_every_processor(grid, threads):
    assert launches(grid)[0][1][3:] == threads
