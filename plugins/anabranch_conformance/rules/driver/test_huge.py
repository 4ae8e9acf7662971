"""The longest transfers, and grids of more than 2³¹ and 2³² items. Without a GPU, each takes some seconds."""

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch_conformance.support.bare_driver import builder, random_bytes
from anabranch_conformance.support.heartbeat import extended_timeout, run_with_scaled_timeout
from anabranch_conformance.support.memory_use import allocated, size_past
from anabranch_conformance.support.thresholds import HIGH_THRESHOLDS, Windows

pytestmark = pytest.mark.usefixtures("device")

AT = 256


@pytest.fixture
def nbytes(device, bare):
    """The size of a transfer, which leaves space for neighbours on both sides in a buffer of `nbytes + 2 * AT`."""
    bare.timeout = 600
    with extended_timeout(bare.timeout):
        yield size_past(device, *HIGH_THRESHOLDS) - 2 * AT - bare.unit


def untouched(nbytes):
    """Returns zeros, which take no memory until they are written."""
    try:
        return np.zeros(nbytes, np.uint8)
    except MemoryError:
        pytest.skip(f"the host lacks the memory for {nbytes >> 20:,} MiB")


def test_a_write_a_copy_a_fill_and_a_read_of_gigabytes(device, bare, nbytes):
    """They share their buffers, since most of the time goes on touching each page for the first time."""
    target, source = (allocated(device, bare.allocate, nbytes + 2 * AT) for _ in range(2))
    windows, host = Windows(nbytes), untouched(nbytes + AT)
    windows.write(bare, target, AT, windows.pattern(0))
    for at in (0, AT + nbytes):
        bare.write(bare.first, target, at, random_bytes(AT))

    def check(what, expected):
        windows.assert_equal(windows.read(bare, target, AT), expected, f"a {what} of {nbytes:,} bytes")
        for at in (0, AT + nbytes):
            assert np.array_equal(bare.contents(target, AT, at), random_bytes(AT)), f"a {what} changed its neighbours"

    host[windows.indices()] = windows.pattern(1)
    bare.first.write(target, AT, host[:nbytes].data.toreadonly())
    check("write", windows.pattern(1))

    windows.write(bare, source, 0, windows.pattern(2))
    bare.first.copy(target, AT, source, 0, nbytes)
    check("copy", windows.pattern(2))

    if "graphs" in device.capabilities:
        windows.write(bare, source, 0, windows.pattern(3))
        bare.driver.replay(bare.first, graph := bare.driver.graph([spi.CopyCommand(target, AT, source, 0, nbytes)]), 1)  # noqa: F841
        check("copy in a graph", windows.pattern(3))

    if "int64" in device.capabilities:
        b, expected = builder(bare.target, "fill", wide=True), windows.read(bare, target, AT)
        b.store(b.buffer("target", spi.ir.Type.U32), b.add(b.index[0], AT // 4), 0)
        bare.first.launch(*bare.load(b.finish()).command(nbytes // 4, [target]))
        check("fill", expected * (windows.indices() >= nbytes // 4 * 4))

    bare.free(target)
    windows.write(bare, source, AT, windows.pattern(4))
    bare.write(bare.first, source, AT + nbytes, random_bytes(AT))
    bare.first.read(source, AT, host[:nbytes].data)
    bare.finish(bare.first)
    windows.assert_equal(host[windows.indices()], windows.pattern(4), f"a read of {nbytes:,} bytes")
    assert not host[nbytes:].any(), "a read changed its neighbours"


@pytest.mark.needs("int64")
@pytest.mark.parametrize(("axis", "power"), [(0, 31), (1, 31), (2, 32)])
def test_an_axis_of_billions_of_items(device, axis, power):
    """The group lies along the axis, since a device that is left to choose may be many times slower."""
    size = 1 << min(device.limits.group_size, 1024).bit_length() - 1

    def along(extent):
        return tuple(extent if each == axis else 1 for each in range(3))

    def note_the_last(seen, first):
        group = ab.group_index()[axis]
        if group >= first:
            seen[(group - first) & 1] = ab.index()[axis] - ab.local_index()[axis]

    def run(items):
        kernel, seen = ab.kernel(note_the_last, group=along(size), checked=False), np.zeros(2, np.int64)
        kernel[along(items)](seen, items // size - 2)
        assert seen.tolist() == [items - 2 * size, items - size], "these are where the last two groups begin"

    try:
        run_with_scaled_timeout(run, 2**power + size)
    except ab.UnsupportedError:  # A device may allow only short groups on its slower axes.
        if size <= 64:
            raise
        size = 64
        run_with_scaled_timeout(run, 2**power + size)


@pytest.mark.needs("int64")
def test_axes_that_multiply_to_billions_of_items():
    """Neither axis is long, but their product has 33 bits."""

    @ab.kernel(checked=False)
    def note_the_last_row(seen, last):
        y, x = ab.index()
        if y == last:
            seen[x] = 1

    def run(items):
        rows, seen = items // 65_536, np.zeros(65_536, np.int32)
        note_the_last_row[rows, seen.size](seen, rows - 1)
        assert seen.all(), f"the last of {rows:,} rows did not run"

    run_with_scaled_timeout(run, 65_537 * 65_536)
