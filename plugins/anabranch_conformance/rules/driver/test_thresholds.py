"""Sizes, offsets and counts past the thresholds of real hardware: 65,535, 16 MiB, 2³¹ and 4 GiB.

A buffer of gigabytes is touched only in a few places, so these rules are quick. Those that are not are in `test_huge`.
"""

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch_conformance.support.bare_driver import affine_kernel, builder, random_bytes
from anabranch_conformance.support.capabilities import require, require_dtypes
from anabranch_conformance.support.heartbeat import extended_timeout
from anabranch_conformance.support.internals import backend_of
from anabranch_conformance.support.memory_use import allocated, size_past
from anabranch_conformance.support.thresholds import HIGH_THRESHOLDS, SLACK, WINDOW, Windows, thresholds

pytestmark = pytest.mark.usefixtures("device")

MIB = 1 << 20


@pytest.fixture(params=["16MiB", "farthest"])
def nbytes(request, device):
    """The size of a buffer that goes past the threshold, and so past all the lower ones."""
    with extended_timeout(600):  # A device may clear all that it allocates.
        yield size_past(device, 16 * MIB) if request.param == "16MiB" else size_past(device, *HIGH_THRESHOLDS)


@pytest.fixture
def context(device):
    """A context of the rule's own, whose pool is given back when the rule ends."""
    own = ab.Context(device)
    with own:
        yield own
    own.close()


def offsets(nbytes, unit):
    """Returns offsets across and beyond each threshold, on and off alignment.

    Dropping high bits turns one into another.
    """
    return [base + step for base in (0, *thresholds(nbytes)) for step in (-WINDOW // 2, 256, 512 + unit)][1:]


def test_reads_and_writes_at_far_offsets(device, bare, nbytes):
    buffer, places = allocated(device, bare.allocate, nbytes), offsets(nbytes, bare.unit)
    for seed, at in enumerate(places):
        bare.write(bare.first, buffer, at, random_bytes(WINDOW, seed))
    found = [bare.read(bare.first, buffer, at, WINDOW) for at in places]
    bare.finish(bare.first)
    assert [at for seed, at in enumerate(places) if not np.array_equal(found[seed], random_bytes(WINDOW, seed))] == []


@pytest.mark.parametrize("method", ["queued", pytest.param("in-a-graph", marks=pytest.mark.needs("graphs"))])
def test_copies_from_and_to_far_offsets(device, bare, nbytes, method):
    buffer, places = allocated(device, bare.allocate, nbytes), offsets(nbytes, bare.unit)
    data = random_bytes(len(places) * WINDOW)
    source, target, copies = bare.buffer_with(data), bare.buffer_with(np.zeros_like(data)), []
    for number, at in enumerate(places):
        bare.write(bare.first, buffer, at, np.zeros(WINDOW, np.uint8))
        bare.write(bare.first, buffer, at + 1024, np.zeros(WINDOW, np.uint8))
        copies.append(spi.CopyCommand(buffer, at, source, number * WINDOW, WINDOW))
    copies += [
        spi.CopyCommand(buffer, to + 1024, buffer, at, WINDOW) for at, to in zip(places, places[::-1], strict=True)
    ]
    copies += [spi.CopyCommand(target, number * WINDOW, buffer, at, WINDOW) for number, at in enumerate(places)]
    if method == "queued":
        for command in copies:
            bare.first.copy(*command)
    else:
        bare.driver.replay(bare.first, graph := bare.driver.graph(copies), 1)  # noqa: F841
    found = {
        "to": [bare.read(bare.first, buffer, at, WINDOW) for at in places],
        "from": bare.read(bare.first, target, 0, data.size).reshape(-1, WINDOW),
        "within a buffer, from": [bare.read(bare.first, buffer, at + 1024, WINDOW) for at in places[::-1]],
    }
    bare.finish(bare.first)
    for direction, rows in found.items():
        wrong = [
            at for at, *pair in zip(places, rows, data.reshape(-1, WINDOW), strict=True) if np.subtract(*pair).any()
        ]
        assert not wrong, f"copies {direction} these offsets are wrong"


@pytest.mark.needs("dlpack")
def test_borrowed_memory_at_far_offsets(device, bare, nbytes):
    buffer, windows = allocated(device, bare.allocate, nbytes), Windows(nbytes - 256)
    windows.write(bare, buffer, 256, windows.pattern(0))
    borrowed = bare.driver.borrow(bare.driver.address(buffer) + 256, nbytes - 256)
    windows.assert_equal(windows.read(bare, borrowed, 0), windows.pattern(0), "a borrowed buffer")
    tail = bare.driver.borrow(bare.driver.address(buffer) + nbytes - WINDOW, WINDOW)
    np.testing.assert_array_equal(bare.contents(tail, WINDOW), windows.pattern(0)[-1])


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("method", ["write", "read", "copy", "copy-within", "copy-in-a-graph"])
def test_a_long_transfer_moves_every_byte_and_no_more(device, bare, method, aligned):
    require(device, *["graphs"] * ("graph" in method))
    size_past(device, 34 * MIB if method == "copy-within" else 17 * MIB)
    odd = 0 if aligned else bare.unit
    for size in (1 << 16, 16 * MIB) if aligned else ((1 << 16) - odd, 17 * MIB + 3 * odd):
        at, start, whole = 256 + odd, 256 + 2 * odd, size + 1024
        data = np.resize(random_bytes(65_521), whole)  # A prime period, so that no shift by a power of two hides.
        before = np.zeros(whole, np.uint8)
        if method == "read":
            bare.first.read(bare.buffer_with(data), start, before[at : at + size].data)
            bare.finish(bare.first)
            found = before
        else:
            target = bare.buffer_with(np.concatenate([before, data]) if method == "copy-within" else before)
            if method == "write":
                bare.first.write(target, at, data[start : start + size].data.toreadonly())
            elif method == "copy-within":
                bare.first.copy(target, at, target, whole + start, size)
            elif method == "copy":
                bare.first.copy(target, at, bare.buffer_with(data), start, size)
            else:
                graph = bare.driver.graph([spi.CopyCommand(target, at, bare.buffer_with(data), start, size)])
                bare.driver.replay(bare.first, graph, 1)
            found = bare.contents(target, whole)
        wrong = found[at : at + size] != data[start : start + size]
        assert not wrong.any(), f"a {method} of {size:,} bytes is wrong from byte {wrong.argmax():,}"
        assert not np.any([*found[:at], *found[at + size :]]), f"a {method} of {size:,} bytes changed its neighbours"
        bare.free_all()


def test_the_largest_allocation_can_be_used_to_its_end(device, bare):
    """Past 4 GiB there is no further threshold, and the limit may be all of the device's memory."""
    size = min(device.limits.allocation_bytes, (1 << 32) + SLACK) // 4 * 4
    size_past(device, size - SLACK)
    with extended_timeout(600):
        buffer, windows = allocated(device, bare.allocate, size), Windows(size)
        windows.write(bare, buffer, 0, windows.pattern(0))
        windows.assert_equal(windows.read(bare, buffer, 0), windows.pattern(0), f"a buffer of {size:,} bytes")


@pytest.fixture
def large(request, device, context, nbytes):
    """An array that nothing has touched. Its indices pass the thresholds if it is of bytes, and else its offsets do."""
    dtype = np.dtype(request.param)
    require_dtypes(device, dtype)
    if "int64" not in device.capabilities:
        nbytes = min(nbytes, spi.ir.NARROW_LIMIT * dtype.itemsize)
    return allocated(device, lambda size: ab.empty(size // dtype.itemsize, dtype), nbytes)


def on_large(*cases):
    """Parametrizes a rule by pairs of a threshold and a dtype.

    Not every pair is tried, since each is compiled apart.
    """
    return pytest.mark.parametrize(("nbytes", "large"), [case.split() for case in cases], indirect=True)


def far_places(array):
    """Returns the indices of elements just past each threshold, and what those become without their high bits."""
    return [base // array.dtype.itemsize + 8 for base in (0, *thresholds(array.nbytes))]


def peek(array, places):
    """Reads elements of an array by the driver's reads alone."""
    return [array[at : at + 1].numpy()[0] for at in places]


def poke(array, places, first):
    for value, at in enumerate(places, first):
        array[at : at + 1] = np.array([value], array.dtype)
    return list(range(first, first + len(places)))


@ab.kernel
def swap(view, places, values, length):
    i = ab.index()
    values[i], view[places[i]] = view[places[i]], values[i]
    length[0] = len(view)


@on_large("16MiB uint8", "farthest uint8", "farthest int64")
def test_a_kernel_reaches_far_elements_by_index_offset_and_stride(device, large):
    index_type, places = np.int64 if "int64" in device.capabilities else np.int32, far_places(large)
    far, step = places[-1], places[-1] - places[0]
    views = {
        "an index": (large, places, places),
        "a negative index": (large, [at - large.size for at in places], places),
        "a reversed view": (large[::-1], [large.size - 1 - at for at in places], places),
        "a negative stride": (large[far::-step], [0, 1], [far, places[0]]),
        **{f"an offset of {at:,}": (large[at - 1 :], [1], [at]) for at in places[1:]},
        **{f"a stride of {at - 8:,}": (large[8 :: at - 8], [0, 1], [8, at]) for at in places[1:]},
    }
    for name, (view, indices, reached) in views.items():
        old, new = poke(large, reached, 1), np.arange(100, 100 + len(reached), dtype=large.dtype)
        swap[new.size](view, np.array(indices, index_type), values := new.copy(), length := np.zeros(1, index_type))
        assert values.tolist() == old, f"a load with {name}"
        assert peek(large, reached) == new.tolist(), f"a store with {name}"
        assert length[0] == len(view)


@ab.kernel
def count_up(view):
    z, y, x = ab.index()
    if view.dtype == np.int32:
        ab.atomic_add(view, (z, y, x), 1 + 4 * z + 2 * y + x)
    else:
        view[z, y, x] += 1 + 4 * z + 2 * y + x


@on_large("16MiB int32", "farthest int32", "farthest uint8")
def test_a_far_stride_on_each_axis_in_launches_and_flows(large):
    """The stride is half of the buffer, and the view ends where that does."""
    half, change = large.size // 8 * 4, "atomic_add" if large.dtype == np.int32 else "+="
    places = [half - 2, half - 1, 2 * half - 2, 2 * half - 1]
    first, middle = (large[: 2 * half].reshape(shape)[..., -2:] for shape in [(2, 1, half), (1, 2, half)])
    for axis, (view, added) in enumerate([(first, [1, 2, 5, 6]), (middle, [1, 2, 3, 4]), (first.T, [1, 5, 2, 6])]):
        old = poke(large, places, 1)
        count_up[view.shape](view)
        with ab.flow() as flow:
            count_up[view.shape](view)
        flow.replay()
        assert peek(large, places) == (old + 3 * np.array(added)).tolist(), (
            f"{change} with a stride of {half:,} on axis {axis}"
        )


@on_large("16MiB int32", "farthest uint8")
def test_fills_and_strided_copies_at_far_offsets(large):
    places = far_places(large)
    for at, other in zip(places, places[::-1], strict=True):
        before = poke(large, range(at - 1, at + 4), 1)
        large[at : at + 3] = 77
        assert peek(large, range(at - 1, at + 4)) == [before[0], 77, 77, 77, before[4]], f"a fill at {at:,}"
        large[other + 16 : other + 20 : 2] = large[at - 1 : at + 4 : 4]
        assert peek(large, [other + 16, other + 18]) == [before[0], before[4]], f"a copy from {at:,} to {other:,}"
    large[8 :: places[-1] - 8] = 55
    assert peek(large, [8, places[-1]]) == [55, 55], "a fill with a far stride"


@pytest.mark.needs("native-source")
@on_large("16MiB int32", "farthest int32")
def test_native_source_gets_a_pointer_at_a_far_offset(device, large):
    def add(out): ...

    source = backend_of(device).native_prelude + "KERNEL void add(GLOBAL int *out) { if (!GLOBAL_ID(0)) *out += 100; }"
    kernel, places = ab.kernel(add, native={device.backend: ab.Native(source)}), far_places(large)
    old = poke(large, places, 1)
    for at in places:
        kernel[1](large[at : at + 1])
    assert peek(large, places) == [value + 100 for value in old]


def test_a_long_fill(device, context):
    array = allocated(device, lambda size: ab.empty(size // 4, ab.int32), size_past(device, 16 * MIB))
    array[...] = 1
    array[1:-1] = -2
    found = array.numpy()
    assert (found[0], found[-1], np.count_nonzero(found == -2)) == (1, 1, array.size - 2)


AXES = [(ndim, axis) for ndim in (1, 2, 3) for axis in range(ndim)]


def total(index, ndim):
    return index if ndim == 1 else index[0] + index[1] + (index[-1] if ndim == 3 else 0)


@ab.kernel
def count_some(hits, last, ndim: ab.Const[int]):
    """Makes each 65,536th item along one axis count itself, from the last one back."""
    behind = last - total(ab.index(), ndim)
    if behind & 0xFFFF == 0:
        ab.atomic_add(hits, behind >> 16, 1)


@pytest.mark.parametrize(("ndim", "axis"), AXES)
def test_more_items_on_one_axis_than_65535_groups_of_256_hold(ndim, axis):
    for extent in (65_535, 65_536, 65_537, 2**24 + 259):
        hits = np.zeros(-(-extent // 65_536), np.int32)
        count_some[tuple(extent if each == axis else 1 for each in range(ndim))](hits, extent - 1, ndim)
        assert set(hits.tolist()) == {1}, f"of {extent:,} items"


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_more_than_65535_groups_on_each_axis_in_launches_and_flows(ndim):
    group = (1, 1, 2)[-ndim:]

    @ab.kernel(group=group)
    def locate(out):
        out[ab.index()] += 1 + 2 * total(ab.group_index(), ndim) + total(ab.local_index(), ndim)

    for counts in [*(np.where(np.arange(ndim) == axis, 65_539, 1) for axis in range(ndim)), (41, 41, 41)[-ndim:]]:
        out = ab.zeros(np.multiply(counts, group).tolist(), ab.int32)
        locate[out.shape](out)
        with ab.flow():
            locate[out.shape](out)
        *others, last = np.indices(out.shape, np.int32)
        np.testing.assert_array_equal(out.numpy(), 2 * (1 + 2 * sum(others) + last), f"with {counts} groups")


def test_a_loop_of_more_than_65535_passes():
    @ab.kernel
    def stir(out, iterations):
        state = np.uint32(1)
        for _ in range(iterations):
            state = state * 69069 + 1
        out[0] = state

    expected, out = 1, np.zeros(1, np.uint32)
    for _ in range(65_539):
        expected = (expected * 69069 + 1) % 2**32
    stir[1](out, 65_539)
    assert out[0] == expected


def test_a_queue_runs_more_than_65535_launches(bare):
    count, buffer = bare.load(affine_kernel(bare.target, 1)), bare.buffer_with(np.zeros(4, np.uint8))
    command = count.command(1, [buffer], 1)
    with extended_timeout(600):
        for _ in range(66):
            for _ in range(1000):
                bare.first.launch(*command)
            bare.finish(bare.first)
    assert bare.contents(buffer, 4).view(np.uint32)[0] == 66_000


@pytest.mark.parametrize("nbytes", [1040, 4112])
def test_a_parameter_block_of_kilobytes_arrives_whole_or_is_refused(bare, nbytes):
    b, values = builder(bare.target, "kilobytes"), random_bytes(nbytes).view(np.uint32)
    fields = [b.field(f"field{position}", spi.ir.Type.U32) for position in range(values.size)]
    out, read = b.buffer("out", spi.ir.Type.U32), range(values.size - 1, 0, -64)
    for at, position in enumerate(read):
        b.store(out, at, fields[position])
    try:
        program = bare.load(b.finish())
    except (ab.UnsupportedError, ab.CompileError):
        return
    bare.first.launch(*program.command(1, [buffer := bare.buffer_with(np.zeros(4 * len(read), np.uint8))], *values))
    found = bare.contents(buffer, 4 * len(read)).view(np.uint32)
    assert [4 * position for position, value in zip(read, found, strict=True) if value != values[position]] == []


def test_the_largest_private_array_holds_every_element_or_is_refused():
    @ab.kernel(group=2)
    def reverse(out, length: ab.Const[int]):
        i, cells = ab.index(), ab.private(length, ab.int32)
        for k in range(length):
            cells[k] = 2 * k + i
        for k in range(out.shape[1]):
            out[i, k] = cells[-1 - k]

    for length in (1 << 14, 1 << 13, 1 << 12):
        try:
            reverse[2](out := np.zeros((2, length), np.int32), length)
        except (ab.UnsupportedError, ab.CompileError, ab.OutOfMemoryError):
            continue
        np.testing.assert_array_equal(out[:, ::-1].T.ravel(), np.arange(2 * length))
        return


@pytest.mark.needs("graphs")
def test_a_graph_is_replayed_more_than_65535_times():
    @ab.kernel
    def count(out):
        out[0] += 1

    out = ab.zeros(1, ab.int32)
    with ab.flow() as flow:
        count[1](out)
    with extended_timeout(600):
        flow.replay(times=65_539)
        assert out.item() == 65_540
