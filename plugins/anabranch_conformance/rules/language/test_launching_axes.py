"""A grid has up to eight axes, which a driver sees folded into three."""

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def locate(out):
    index = ab.index()
    for axis in range(len(index)):
        out[(*index, axis)] += 100 * ab.grid_size()[axis] + index[axis]


@ab.kernel
def add(x, y, out):
    i = ab.index()
    out[i] = x[i] + y[i] * i[1]


def test_each_item_runs_once_and_knows_its_place():
    for grid in [(2, 3, 1, 5, 2, 7, 2, 3), (3, 1, 4, 1, 1, 2, 1, 2)]:
        out = np.zeros((*grid, len(grid)), np.int32)
        locate[grid](out)
        np.testing.assert_array_equal(out, np.moveaxis(np.indices(grid), 0, -1) + 100 * np.array(grid))


def test_a_large_grid_takes_packed_arrays_and_others():
    grid = (7, 6, 5, 8, 20)
    x = np.arange(np.prod(grid), dtype=np.int32).reshape(grid)
    longer = np.arange(np.prod(grid) // 6 * 7, dtype=np.int32).reshape(7, 7, 5, 8, 20)
    on_device, out = ab.asarray(x), ab.empty(grid, np.int32)
    others = [(x, on_device), (x[:, ::-1], on_device[:, ::-1]), (longer[:, :6], ab.asarray(longer))]
    for y, given in [*others, (x[::-1, ::-1, ::-1], on_device[::-1, ::-1, ::-1])]:
        add[grid](on_device, given, out)
        np.testing.assert_array_equal(out.numpy(), x + y * np.indices(grid)[1])
    with ab.flow(run=False) as flow:
        add[grid](on_device, on_device[:, :, :4], out)
    flow.replay()
    with pytest.raises(IndexError, match="index 4 is out of range for axis 2 of `y`") as caught:
        ab.synchronize()
    assert (len(caught.value.item), caught.value.item[2]) == (5, 4)


@ab.kernel(group=(2, 1, 3, 2, 2))
def in_groups(x, out):
    i = ab.index()
    if ab.group_index()[1] + i[1] >= 0:  # the same for the whole group
        out[(*i, 0)] = ab.group_cumsum(1)
    for axis in range(5):
        out[(*i, 1 + axis)] = 100 * ab.group_index()[axis] + 10 * ab.group_size()[axis] + ab.local_index()[axis]
    assert x[i] == 0


def test_groups_span_any_of_the_axes():
    group, grid = np.array((2, 1, 3, 2, 2)), (4, 3, 6, 2, 4)
    x, out = np.zeros(grid, np.int32), np.zeros((*grid, 6), np.int32)
    in_groups.cover(3, 3, 4, 1, 4)(x, out)
    number, local = np.divmod(np.moveaxis(np.indices(grid), 0, -1), group)
    np.testing.assert_array_equal(out[..., 1:], 100 * number + 10 * group + local)
    np.testing.assert_array_equal(out[..., 0], 1 + local @ (12, 12, 4, 2, 1))
    x[3, 1, 4, 0, 3] = 1
    with pytest.raises(AssertionError) as caught:
        in_groups[grid](x, out)
    assert caught.value.item == (3, 1, 4, 0, 3)
