"""Groups: their indices, shared and private arrays, barriers, group operations and limits."""

import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import GROUPS, ROW, group_results, refusal
from anabranch_conformance.support.capabilities import require_dtypes, supported_dtypes

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(("group", "counts"), [((5,), (3,)), ((3, 20), (2, 3)), ((2, 3, 4), (3, 1, 2))], ids=str)
def test_positions_in_a_group(group, counts):
    def as_tuple(index):
        return (index,) if len(group) == 1 else index

    @ab.kernel(group=group)
    def locate(out):
        for axis in axes:
            out[0][axis][ab.index()] = as_tuple(ab.local_index())[axis]
            out[1][axis][ab.index()] = as_tuple(ab.group_index())[axis]
            out[2][axis][ab.index()] = as_tuple(ab.group_size())[axis]

    axes, grid = tuple(range(len(group))), tuple(np.multiply(group, counts).tolist())
    out = np.full((3, len(group), *grid), -1, np.int32)
    locate[grid](out)
    for axis, position in enumerate(np.indices(grid)):
        np.testing.assert_array_equal(out[0, axis], position % group[axis])
        np.testing.assert_array_equal(out[1, axis], position // group[axis])
        assert set(out[2, axis].flat) == {group[axis]}


def test_a_grid_must_be_whole_groups_and_cover_rounds_it_up():
    @ab.kernel(group=(4, 8))
    def mark(out):
        out[ab.index()] = ab.grid_size()[1]

    out = np.zeros((9, 17), np.int32)
    with pytest.raises(ab.LaunchError):
        mark[5, 9](out)
    assert not out.any()
    mark.cover(5, 9)(out)
    np.testing.assert_array_equal(out, np.pad(np.full((8, 16), 16), (0, 1)))


@pytest.mark.parametrize(
    "line",
    [
        "out[0] = ab.local_index()",
        "out[0] = ab.group_index()",
        "ab.barrier()",
        "s = ab.shared(4, ab.int32)",
        "ab.group_sum(1)",
    ],
)
def test_the_names_of_groups_need_a_group(line):
    with pytest.raises(ab.LaunchError, match="group"):
        ab.kernel_from_source(f"def lonely(out):\n    {line}")[4](np.zeros(4, np.int32))


@pytest.mark.parametrize("size", [1, 7, 64, 100])
def test_shared_memory_does_not_leak_between_groups(size):
    @ab.kernel(group=size)
    def neighbour(out):
        i, local = ab.index(), ab.local_index()
        first, second = ab.shared(size, ab.int32), ab.shared(size, ab.int32)
        first[local], second[local] = i, 1000 * i
        ab.barrier()
        out[i] = first[local - 1] + second[(local + 1) % size]

    items = np.arange(40 * size, dtype=np.int32).reshape(40, size)
    out = np.zeros(items.size, np.int32)
    neighbour[items.size](out)
    np.testing.assert_array_equal(out.reshape(items.shape), np.roll(items, 1, 1) + 1000 * np.roll(items, -1, 1))


def test_shared_and_private_arrays_of_every_dtype(device):
    dtypes = supported_dtypes(device)
    lines = ["i, local = ab.index(), ab.local_index()"]
    for row in range(len(dtypes)):
        lines += [f"s{row}, p{row} = ab.shared(21, KINDS[{row}]), ab.private(3, KINDS[{row}])"]
        lines += [f"s{row}[local] = p{row}[i % 3] = i * 37 % 300"]
    lines += ["ab.barrier()"]
    lines += [f"out[{row}, i] = int(s{row}[20 - local]) * 1000 + int(p{row}[i % 3])" for row in range(len(dtypes))]
    kinds = tuple(np.dtype(dtype).type for dtype in dtypes)
    out = np.zeros((len(dtypes), 42), np.int32)
    ab.kernel_from_source("\n    ".join(["def run(out):", *lines]), {"KINDS": kinds}, group=21)[42](out)
    for row, dtype in enumerate(dtypes):
        values = (np.arange(42) * 37 % 300).astype(dtype).astype(np.int32).reshape(2, 21)
        np.testing.assert_array_equal(out[row], (values[:, ::-1] * 1000 + values).ravel(), err_msg=dtype)


def test_private_arrays_need_no_group():
    @ab.kernel
    def median(out, x):
        i = ab.index()
        window = ab.private((1, 5), ab.int32)[0]
        for count in range(5):
            at = count
            while at > 0 and window[at - 1] > x[i, count]:
                window[at] = window[at - 1]
                at -= 1
            window[at] = x[i, count]
        out[i] = window[2]

    x, out = np.random.default_rng(0).integers(0, 99, (ROW, 5), np.int32), np.zeros(ROW, np.int32)
    median[ROW](out, x)
    np.testing.assert_array_equal(out, np.median(x, axis=1))


def test_a_tiled_matrix_product():
    @ab.kernel(group=(4, 4))
    def multiply(out, a, b):
        (i, j), (y, x) = ab.index(), ab.local_index()
        left, right = ab.shared((4, 4), ab.float32), ab.shared((4, 4), ab.float32)
        total = np.float32(0)
        for start in range(0, a.shape[1], 4):
            left[y, x] = a[i, start + x] if i < len(a) and start + x < len(b) else 0
            right[y, x] = b[start + y, j] if start + y < len(b) and j < b.shape[1] else 0
            ab.barrier()
            for k in range(4):
                total += left[y, k] * right[k, x]
            ab.barrier()
        if i < len(out) and j < out.shape[1]:
            out[i, j] = total

    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float32) for shape in ((7, 10), (10, 13)))
    out = np.zeros((7, 13), np.float32)
    multiply.cover(7, 13)(out, a, b)
    np.testing.assert_array_equal(out, a @ b)


def test_barriers_in_a_helper_and_in_loops_and_branches_that_differ_between_groups():
    def pass_on(ring, value):
        ab.barrier()
        ring[ab.local_index()] = value
        ab.barrier()
        return ring[ab.local_index() - 1]

    @ab.kernel(group=20)
    def rotate(out, turns):
        group = ab.group_index()
        if group == 1:
            return
        ring, value = ab.shared(20, ab.int32), np.int32(ab.index())
        for turn in range(turns[group]):
            if turn == 2:
                continue
            if turn > group:
                break
            value = pass_on(ring, value)
        out[ab.index()] = value

    out = np.zeros(100, np.int32)
    rotate[100](out, np.array([0, 9, 1, 9, 4], np.int32))
    expected = [np.roll(np.arange(20) + 20 * group, turns) for group, turns in enumerate((0, 0, 1, 3, 3))]
    expected[1][:] = 0
    np.testing.assert_array_equal(out.reshape(5, 20), expected)


def test_a_barrier_orders_a_groups_stores_to_an_argument():
    @ab.kernel(group=70)
    def reverse(x):
        group, local = ab.group_index(), ab.local_index()
        x[group, local] += 1
        ab.barrier()
        opposite = x[group, 69 - local]
        ab.barrier()
        x[group, local] = opposite

    original = np.arange(210, dtype=np.int32).reshape(3, 70)
    x = original.copy()
    reverse[210](x)
    np.testing.assert_array_equal(x, original[:, ::-1] + 1)


@pytest.mark.parametrize(("dtype", "group"), [("int32", (1, 1)), *GROUPS.items()], ids=str)
def test_group_operations(device, dtype, group):
    require_dtypes(device, dtype)
    # Far from zero, so that padding a group with zeros shows; and negative in every other group where that can be.
    x = np.random.default_rng(0).integers(1000, 2000, (4, math.prod(group)))
    x[::2] *= 1 if dtype.startswith("u") else -1
    x = (x << 32 if dtype.endswith("int64") else x).astype(dtype)
    expected = [x.sum(1, keepdims=True), x.cumsum(1), x.min(1, keepdims=True), x.max(1, keepdims=True)]
    np.testing.assert_array_equal(group_results(x, group), np.broadcast_arrays(*expected))


def test_a_group_operation_is_a_barrier():
    @ab.kernel(group=70)
    def reverse(out):
        local, cells = ab.local_index(), ab.shared(70, ab.int32)
        cells[local] = ab.index()
        most = ab.group_max(local)
        out[ab.index()] = cells[most - local]

    reverse[140](out := np.zeros(140, np.int32))
    np.testing.assert_array_equal(out.reshape(2, 70), np.arange(140).reshape(2, 70)[:, ::-1])


def test_group_operations_on_bools_and_python_ints():
    @ab.kernel(group=48)
    def count(out):
        i = ab.index()
        out[0, i], out[1, i], out[2, i] = (
            ab.group_sum(i % 3 == 0),
            ab.group_cumsum(1),
            ab.group_max(i) - ab.group_min(i),
        )

    out = np.zeros((3, 96), np.int32)
    count[96](out)
    assert out.tolist() == [[16] * 96, [*range(1, 49)] * 2, [47] * 96]


@pytest.mark.parametrize(
    ("body", "condition"),
    [
        ("if i < 3:\n    ab.barrier()  # here", "i < 3"),
        ("if x[i] > 0:\n    out[i] = ab.group_sum(i)  # here", "x[i] > 0"),
        ("for k in range(ab.local_index()):\n    ab.barrier()  # here", "range(ab.local_index())"),
        ("if i == 2:\n    return\nab.barrier()  # here", "i == 2"),
        ("for k in range(3):\n    ab.barrier()  # here\n    if x[i] == k:\n        break", "x[i] == k"),
        ("for k in range(3):\n    if i == k:\n        continue\n    ab.barrier()  # here", "i == k"),
        ("n = 1\nif i:\n    n = 2\nwhile n > 0:\n    n -= 1\n    ab.barrier()  # here", "n > 0"),
        ("out[i] = i > 1 and ab.group_max(i) > 2  # here", "i > 1"),
        ("if ab.group_cumsum(1) > 2:\n    ab.barrier()  # here", "ab.group_cumsum(1) > 2"),
        ("if ab.atomic_add(x, 0, 1) > 2:\n    ab.barrier()  # here", "ab.atomic_add(x, 0, 1) > 2"),
        ("p = ab.private(1, ab.int32)\np[0] = i\nif p[0] > 2:\n    ab.barrier()  # here", "p[0] > 2"),
    ],
    ids=["if", "data", "trips", "return", "break", "continue", "joined", "and", "cumsum", "atomic", "private"],
)
def test_a_barrier_that_only_some_items_may_reach_is_refused(body, condition):
    assert condition in str(refusal(body, group=4, x=np.int32(1)))


def test_the_largest_group_and_shared_array_work(device):
    size, length = device.limits.group_size, device.limits.shared_bytes // 4

    @ab.kernel(group=size)
    def reverse(out):
        cells = ab.shared(length, ab.int32)
        for k in range(ab.local_index(), length, size):
            cells[k] = k
        ab.barrier()
        for k in range(ab.local_index(), length, size):
            out[k] = cells[-1 - k]

    out = np.zeros(length, np.int32)
    reverse[size](out)
    np.testing.assert_array_equal(out, np.arange(length)[::-1])


def test_a_group_or_shared_array_past_the_limit_is_refused_with_the_limit(device):
    def run(out, length: ab.Const[int]):
        cells = ab.shared(length, ab.int32)
        cells[0] = 1
        out[0] = cells[0]

    limits, out = device.limits, np.zeros(1, np.int32)
    for size, length, limit in [
        (limits.group_size + 1, 1, limits.group_size),
        (1, limits.shared_bytes // 4 + 1, limits.shared_bytes),
    ]:
        with pytest.raises(ab.UnsupportedError, match=f"{limit}|{limit:,}"):
            ab.kernel(group=size)(run)[size](out, length)
