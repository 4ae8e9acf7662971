"""Chosen groups keep to every limit, and split grids cover each group once."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch.spi import choose_group_shape, choose_group_size, split_grid

EXTENTS = st.integers(0, 20).flatmap(lambda bits: st.integers(1, 1 << bits))


def pairs(first, second):
    """Two shapes with the same number of axes."""
    return st.lists(st.tuples(first, second), min_size=1, max_size=3).map(lambda axes: tuple(zip(*axes, strict=True)))


@pytest.mark.parametrize(
    ("grid", "size"), [((10**6,), 256), ((8, 256), 256), ((2047,), 64), ((512,), 64), ((511,), 32), ((1,), 32)]
)
def test_the_size_is_the_largest_that_gives_each_processor_two_groups(grid, size):
    assert choose_group_size(grid, (256, 64, 32), processors=4) == size


@pytest.mark.parametrize(
    ("grid", "options", "shape"),
    [
        ((1000,), {}, (256,)),
        ((1000, 1000), {}, (8, 32)),
        ((1000, 1000), {"row": 256}, (1, 256)),
        ((3, 1000), {}, (3, 64)),
        ((3, 1000), {"round_up": True}, (4, 64)),
        ((1000, 3), {}, (85, 3)),
        ((1000, 3), {"round_up": True}, (64, 4)),
        ((1000, 2, 32), {}, (4, 2, 32)),
        ((1000, 1, 1), {"longest": (64, 256, 256)}, (64, 1, 1)),
    ],
)
def test_a_group_is_a_tile_where_the_grid_has_rows_and_is_filled_where_it_has_few(grid, options, shape):
    assert choose_group_shape(grid, 256, **{"row": 32} | options) == shape


@settings(max_examples=300)
@given(pairs(EXTENTS, st.integers(1, 1024)), st.integers(1, 1024), st.integers(1, 1024), st.booleans())
def test_a_group_keeps_to_every_limit(shapes, size, row, round_up):
    grid, longest = shapes
    shape = choose_group_shape(grid, size, row=row, longest=longest, round_up=round_up)
    assert math.prod(shape) <= size
    for length, extent, limit in zip(shape, grid, longest, strict=True):
        assert 1 <= length <= min(limit, 2 * extent - 1 if round_up else extent)


@settings(max_examples=300)
@given(st.lists(EXTENTS, min_size=1, max_size=3), st.integers(0, 10), st.integers(0, 10))
def test_powers_of_two_fill_the_group_if_the_grid_can(grid, size_bits, row_bits):
    shape = choose_group_shape(grid, 1 << size_bits, row=1 << row_bits, round_up=True)
    assert math.prod(shape) == 1 << min(size_bits, sum((extent - 1).bit_length() for extent in grid))


@settings(max_examples=300)
@given(pairs(st.integers(1, 9), st.integers(1, 9)), st.none() | st.integers(1, 100))
def test_the_launches_keep_to_the_limits_and_cover_each_group_once(shapes, most):
    counts, longest = shapes
    launches, covered = list(split_grid(counts, longest, most)), []
    for first, part in launches:
        assert all(1 <= count <= limit for count, limit in zip(part, longest, strict=True))
        assert most is None or math.prod(part) <= most
        covered += itertools.product(*(range(at, at + count) for at, count in zip(first, part, strict=True)))
    assert sorted(covered) == list(itertools.product(*map(range, counts)))
    assert launches == sorted(launches)


def test_a_grid_within_the_limits_is_one_launch():
    assert list(split_grid((3, 65535), (65535, 65535), 3 * 65535)) == [((0, 0), (3, 65535))]
