"""Grids, and how arguments reach a kernel."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import anabranch as ab
from anabranch_conformance.support.capabilities import require_dtypes

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def fill(out, value):
    out[ab.index()] = value


@ab.kernel
def add_one(source, out):
    at = ab.index()
    out[at] = source[at] + 1


@ab.kernel
def write_then_read(first, second, seen):
    """Where `first` and `second` are the same memory, each item must see its own store."""
    i = ab.index()
    before = second[i]
    first[i] = 7
    seen[i] = second[i] - before


class Exporter:
    """Another library's array: all that it offers is DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def misaligned(shape):
    return np.zeros(4 * math.prod(shape) + 1, np.uint8)[1:].view(np.int32).reshape(shape)


LAYOUTS = {
    "c-order": lambda: np.zeros((3, 5), np.int32),
    "f-order": lambda: np.zeros((3, 5), np.int32, order="F"),
    "reversed": lambda: np.zeros((3, 5), np.int32)[:, ::-1],
    "stepped": lambda: np.zeros((7, 16), np.int32)[5::-2, 1::3],
    "byte-swapped": lambda: np.zeros((3, 5), np.dtype(np.int32).newbyteorder()),
    "misaligned": lambda: misaligned((3, 5)),
    "a-field": lambda: np.zeros((3, 5), [("tag", "u1"), ("number", "i4")])["number"],
}


@pytest.mark.parametrize("grid", [(1,), (37,), (3, 19), (19, 1), (2, 3, 5)])
def test_exactly_the_items_of_the_grid_run(grid):
    out = ab.zeros([extent + 1 for extent in grid], ab.int32)
    add_one[grid](out, out)
    assert np.array_equal(out.numpy(), np.pad(np.ones(grid), [(0, 1)] * len(grid)))


def test_an_empty_grid_does_nothing_and_harms_nothing():
    for empty in (ab.asarray(np.zeros((3, 0), np.int32)), np.zeros((3, 0), np.int32)):
        fill[empty.shape](empty, 1)
        assert np.asarray(empty).shape == (3, 0)
    out = ab.zeros(4, ab.int32)
    fill[2](out, 1)
    fill[0](out, 2)
    assert out.numpy().tolist() == [1, 1, 0, 0]


def test_an_empty_array_may_be_an_argument_but_has_no_element():
    @ab.kernel
    def pick(x, out, look):
        out[0] = x[-1] if look else len(x)

    out = ab.ones(1, ab.int32)
    pick[1](ab.zeros(2, ab.int32), out, True)
    for empty in (ab.zeros(0, ab.int32), np.zeros(0, np.int32)):
        pick[1](empty, out, False)
        assert out.item() == 0
        with pytest.raises(ab.KernelError):
            pick[1](empty, np.zeros(1, np.int32), True)


def test_cover_rounds_the_grid_up_to_whole_groups():
    @ab.kernel(group=(2, 4))
    def measure(out):
        if ab.index() == (0, 0):
            out[0], out[1] = ab.grid_size()

    out = ab.zeros(2, ab.int32)
    for launch in (measure.cover(3, 8), measure.cover((4, 5))):
        out[...] = 0
        launch(out)
        assert out.numpy().tolist() == [4, 8]


def test_tuples_and_named_tuples_carry_arrays_and_numbers():
    class Line(NamedTuple):
        slope: float
        points: object

    @ab.kernel
    def draw(line, rest):
        i = ab.index()
        (shift,), out = rest
        out[i] = line.slope * line.points[i] + shift

    points = np.arange(4, dtype=np.float32)
    for place in (ab.asarray, np.array):
        out = place(np.zeros(4, np.float32))
        draw[4](Line(2.0, place(points)), ((1,), out))
        assert np.asarray(out).tolist() == [1, 3, 5, 7]


def test_a_0d_array_stands_for_a_number_and_is_read_on_the_device():
    value, out = ab.zeros((), ab.int32), ab.zeros(3, ab.int32)
    fill[1](value.reshape(1), 41)
    fill[2](out, value)
    fill[1](out, np.array(5, np.int32))
    assert out.numpy().tolist() == [5, 41, 0]


@pytest.mark.parametrize("place", [ab.asarray, np.array, lambda data: data.astype(data.dtype.newbyteorder())])
def test_arguments_may_overlap(place):
    for shared in (False, True, False, True):
        base, other, seen = (place(np.ones(40, np.int32)) for _ in range(3))
        write_then_read[33](base[3:], (base if shared else other)[1:][2:], seen)
        assert np.asarray(seen)[:33].tolist() == [6 * shared] * 33
        assert np.asarray(base).tolist() == [1] * 3 + [7] * 33 + [1] * 4


def test_host_arguments_of_different_types_may_overlap():
    host, seen = np.ones(9, np.uint32), np.zeros(9, np.int32)
    write_then_read[9](host, host.view(np.int32), seen)
    assert (host.tolist(), seen.tolist()) == ([7] * 9, [6] * 9)


@pytest.mark.parametrize("other", ["float32", "uint16", "int64", "float64"])
def test_a_read_sees_a_write_through_a_view_of_another_dtype(device, other):
    @ab.kernel
    def reread(words, retyped, seen):
        before = words[0]
        retyped[0] = before + 2
        seen[0] = words[0]

    require_dtypes(device, other)
    words, seen = np.array([1, 0], np.int32), np.zeros(1, np.int32)
    reread[1](words, words.view(other), seen)
    assert words.view(other)[0] == 3
    assert seen[0] == words[0]


def test_a_host_array_may_overlap_itself():
    @ab.kernel
    def echo(x, seen):
        x[0] = 3
        seen[0] = x[1]

    host, seen = np.zeros(1, np.int32), np.zeros(1, np.int32)
    echo[1](as_strided(host, (2,), (0,)), seen)
    assert (host[0], seen[0]) == (3, 3)


REPEATING = {
    "broadcast": lambda line: np.broadcast_to(line[7], (9000, 9000)),
    "rows": lambda line: np.broadcast_to(line[:9000], (9000, 9000)),
    "columns": lambda line: np.broadcast_to(line[::-2, None], (9000, 9000)),
    "windows": lambda line: sliding_window_view(line, 9000),
    "reversed-windows": lambda line: sliding_window_view(line[::2], 4000)[::-1, ::-3],
}


@pytest.mark.parametrize("dtype", ["<i4", ">i4", [("tag", "u1"), ("number", "i4")]], ids=["plain", "swapped", "field"])
@pytest.mark.parametrize("view", REPEATING)
def test_a_host_array_that_repeats_its_elements_takes_only_their_room(device, view, dtype):
    @ab.kernel
    def corners(x, y, out):
        out[0], out[1], out[2], out[3] = x[0, 1], x[2, -1], y[-1, 3], y[-2, -1]

    line = np.zeros(18_000, dtype)
    line = line["number"] if line.dtype.names else line
    line[...] = np.arange(18_000)
    x = REPEATING[view](line)
    with ab.Context(device, memory_limit=1 << 20):
        for pair in ((x, x), (x, REPEATING[view](line.copy())), (ab.from_dlpack(x),) * 2):
            corners[1](*pair, out := np.zeros(4, np.int32))
            assert out.tolist() == [x[0, 1], x[2, -1], x[-1, 3], x[-2, -1]]


def test_a_write_to_a_repeated_element_comes_back_once(device):
    @ab.kernel
    def poke(x):
        x[5, 1] = 3

    host = np.zeros(3, np.int32)
    with ab.Context(device, memory_limit=1 << 20):
        poke[1](as_strided(host, (1 << 27, 2), (0, 8)))
    assert host.tolist() == [0, 0, 3]


def test_overlapping_host_arrays_that_are_both_written_lose_no_write():
    @ab.kernel
    def ends(first, second):
        first[0] = 1
        second[-1] = 2

    host = np.zeros(4, np.int32)
    ends[1](host, host[:])
    assert host.tolist() == [1, 0, 0, 2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_reads_and_updates_the_callers_array_in_any_layout(layout):
    source, out = LAYOUTS[layout](), LAYOUTS[layout]()
    source[...] = expected = np.arange(255, 270).reshape(3, 5)
    out[...] = -1
    add_one[2, 5](source, out)
    assert np.array_equal(out[:2], expected[:2] + 1)
    assert (out[2] == -1).all()
    assert np.array_equal(source, expected)


@given(hnp.basic_indices((4, 5, 6), min_dims=1, max_dims=3), st.permutations(range(3)))
def test_a_write_to_a_host_view_changes_just_that_view(index, axes):
    host = np.arange(120, dtype=np.int32).reshape(np.take((4, 5, 6), np.argsort(axes)))
    expected = host.copy()
    expected.transpose(axes)[index] += 1
    view = host.transpose(axes)[index]
    add_one[view.shape](view, view)
    assert np.array_equal(host, expected)


def test_host_memory_with_dlpack_is_updated_in_place():
    host = np.arange(6, dtype=np.int32)
    add_one[3](Exporter(host[1::2]), Exporter(host[::2]))
    assert host.tolist() == [2, 1, 4, 3, 6, 5]
    add_one[6](ab.asarray(host), Exporter(host))
    assert host.tolist() == [3, 2, 5, 4, 7, 6]


def test_a_copy_that_a_library_offers_in_place_of_its_array_may_only_be_read():
    class Copier(Exporter):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options, copy=True)

    theirs, out = Copier(ab.ones(2, ab.int32)), np.zeros(2, np.int32)
    add_one[2](theirs, out)
    with pytest.raises(ab.LaunchError, match="a copy that its library made"):
        add_one[2](out, theirs)
    assert out.tolist() == [2, 2]


@pytest.mark.needs("dlpack")
def test_a_foreign_array_on_the_device_is_used_in_place():
    array, seen = ab.ones(9, ab.int32), ab.zeros(9, ab.int32)
    write_then_read[9](Exporter(array), array, seen)
    assert (array.numpy().tolist(), seen.numpy().tolist()) == ([7] * 9, [6] * 9)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_a_read_only_array_is_fine_as_an_input_and_refused_as_an_output(dtype):
    frozen, other = np.frombuffer(bytes(8), dtype), np.zeros(2, dtype)
    add_one[2](frozen, other)
    assert other.tolist() == [1, 1]
    write_then_read[2](other, other, other.copy())
    other[...] = 1
    with pytest.raises(ab.LaunchError, match="seen, which is read-only"):
        write_then_read[2](other, other, frozen)
    assert (other.tolist(), frozen.tolist()) == ([1, 1], [0, 0])


def test_a_launch_on_host_memory_raises_its_own_fault():
    host = np.zeros(4, np.int32)
    with pytest.raises(ab.KernelError):
        fill[5](host, 1)
    fill[4](host, 2)
    assert host.tolist() == [2] * 4


def test_host_memory_is_refused_inside_a_flow():
    host = np.zeros(4, np.int32)
    fill[4](host, 1)
    with ab.flow(), pytest.raises(ab.FlowError):
        fill[4](host, 2)
    assert host.tolist() == [1] * 4


def test_a_kernel_runs_in_the_context_of_its_arrays(device):
    here, there = ab.zeros(2, ab.int32), ab.zeros(2, ab.int32, device=ab.Context(device))
    add_one[2](here, ab.empty_like(here))
    add_one[2](np.ones(2, np.int32), there)
    with pytest.raises(ab.ContextError):
        add_one[2](here, there)
    assert there.numpy().tolist() == [2, 2]


def test_threads_that_launch_one_kernel_keep_their_arguments_apart(device):
    start = threading.Barrier(4)

    def work(t):
        out = ab.empty((300, 2), ab.int32, device=device)
        start.wait()
        for row in range(300):
            fill[2](out[row], t)
        return set(out.numpy().ravel().tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{0}, {1}, {2}, {3}]


def test_an_index_may_come_from_scalars_by_way_of_a_branch_that_is_not_taken():
    @ab.kernel
    def pick(n, s, x, out):
        i = ab.index()
        k = max(n << s if s >= 0 else n >> -s, 0)
        if i < len(out):
            out[i] = x[k]

    x, out = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    for n, s, k in [(2, -1, 1), (1, 1, 2), (3, 0, 3)]:
        pick[4](n, s, x, out)
        assert out.tolist() == [k] * 4
