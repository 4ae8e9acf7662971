"""Buffers, and copies to, from and between them. These rules call the driver directly, and need no kernel."""

import itertools

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.bare_driver import random_bytes

SIZE = 1024


def spans(unit):
    """Returns offsets and sizes, on and off the alignments that drivers like."""
    return [(unit * at, unit * nbytes) for at, nbytes in itertools.product((0, 1, 2, 7, 64), (1, 3, 4, 66))]


def test_a_read_returns_what_was_written(bare):
    data = random_bytes(SIZE)
    np.testing.assert_array_equal(bare.contents(bare.buffer_with(data), SIZE), data)


def test_a_transfer_of_any_size_keeps_its_tail(bare):
    for count in (1, 2, 3, 5, 63, 255, 4097, 65537, (1 << 20) + 3):
        data = random_bytes(count * bare.unit)
        copy = bare.buffer_with(np.zeros_like(data))
        bare.first.copy(copy, 0, bare.buffer_with(data), 0, data.size)
        np.testing.assert_array_equal(bare.contents(copy, data.size), data, f"{data.size} bytes")


def test_a_read_starts_at_its_offset(bare):
    data = random_bytes(SIZE)
    buffer = bare.buffer_with(data)
    for at, nbytes in spans(bare.unit):
        np.testing.assert_array_equal(bare.contents(buffer, nbytes, at), data[at : at + nbytes], f"at {at}")


def test_a_write_starts_at_its_offset_and_leaves_its_neighbours_alone(bare):
    expected = random_bytes(SIZE)
    buffer = bare.buffer_with(expected)
    for seed, (at, nbytes) in enumerate(spans(bare.unit), 1):
        expected[at : at + nbytes] = data = random_bytes(nbytes, seed)
        bare.write(bare.first, buffer, at, data)
        np.testing.assert_array_equal(bare.contents(buffer, SIZE), expected, f"{nbytes} bytes at {at}")


def test_a_copy_keeps_both_offsets_and_leaves_its_neighbours_alone(bare):
    expected, data = random_bytes(SIZE), random_bytes(SIZE, 1)
    target, source = bare.buffer_with(expected), bare.buffer_with(data)
    for (at, nbytes), start in zip(spans(bare.unit), itertools.cycle((bare.unit, 0, 256))):
        expected[at : at + nbytes] = data[start : start + nbytes]
        bare.first.copy(target, at, source, start, nbytes)
        np.testing.assert_array_equal(bare.contents(target, SIZE), expected, f"{nbytes} bytes from {start} to {at}")


def test_a_copy_within_one_buffer(bare):
    expected = random_bytes(SIZE)
    buffer = bare.buffer_with(expected)
    for at, start, nbytes in [(512, 0, 512), (0, 600, 100), (9 * bare.unit, 4 * bare.unit, 5 * bare.unit)]:
        expected[at : at + nbytes] = expected[start : start + nbytes]
        bare.first.copy(buffer, at, buffer, start, nbytes)
        np.testing.assert_array_equal(bare.contents(buffer, SIZE), expected, f"{nbytes} bytes from {start} to {at}")


def test_every_alignment_of_both_ends_and_of_the_size(bare):
    """The host's memory is one end of a read or a write, and its neighbours count too."""
    unit, pitch = bare.unit, 128 * bare.unit
    cases = list(itertools.product(range(5), (0, 1, 2, 3, 4, 8), (2, 16, 33, 67)))
    data, before = random_bytes(len(cases) * pitch), random_bytes(len(cases) * pitch, 1)
    source, written, copied = bare.buffer_with(data), bare.buffer_with(before), bare.buffer_with(before)
    expected, read = before.copy(), before.copy()
    for number, (at, start, count) in enumerate(cases):
        at, start, nbytes = number * pitch + at * unit, number * pitch + start * unit, count * unit
        expected[at : at + nbytes] = data[start : start + nbytes]
        bare.first.write(written, at, data[start : start + nbytes].data)
        bare.first.copy(copied, at, source, start, nbytes)
        bare.first.read(source, start, read[at : at + nbytes].data)
        bare.finish(bare.first)
    np.testing.assert_array_equal(bare.contents(written, data.size), expected, "writes")
    np.testing.assert_array_equal(bare.contents(copied, data.size), expected, "copies")
    np.testing.assert_array_equal(read, expected, "reads")


def test_live_buffers_do_not_overlap(bare):
    contents = [random_bytes(nbytes, seed) for seed, nbytes in enumerate([4, 4, 100, 100, 4096, 4096, 70_000, 70_000])]
    for buffer, data in [(bare.buffer_with(data), data) for data in contents]:
        np.testing.assert_array_equal(bare.contents(buffer, data.size), data)


def test_too_large_an_allocation_is_out_of_memory_and_harms_nothing(bare):
    with pytest.raises(ab.OutOfMemoryError):
        bare.allocate(1 << 60)
    np.testing.assert_array_equal(bare.contents(bare.buffer_with(random_bytes(SIZE)), SIZE), random_bytes(SIZE))
