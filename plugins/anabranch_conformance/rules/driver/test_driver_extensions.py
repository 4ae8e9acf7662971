"""The promises of a driver's optional interfaces. These rules call the driver directly."""

import contextlib
import ctypes
import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from anabranch_conformance.support.bare_driver import TIMEOUT, affine_kernel, builder, random_bytes, wait_for
from anabranch_conformance.support.capabilities import require_extension
from anabranch_conformance.support.slow_work import SlowWork

SIZE = 1000
DLPACK_HOST = 1


@pytest.mark.needs("dlpack")
def test_an_address_is_that_of_the_first_byte_and_can_be_borrowed(bare):
    driver, expected = bare.driver, random_bytes(SIZE)
    buffer, triple = bare.buffer_with(expected), bare.load(affine_kernel(bare.target, 3))
    borrowed = driver.borrow(driver.address(buffer) + 36, 400)
    assert driver.address(borrowed) == driver.address(buffer) + 36
    bare.first.launch(*triple.command(100, [borrowed], 0))
    expected[36:436].view(np.uint32)[:] *= 3
    np.testing.assert_array_equal(bare.contents(borrowed, 300, 100), expected[136:436])
    np.testing.assert_array_equal(bare.contents(buffer, SIZE), expected)
    kind, number = driver.dlpack_device
    assert kind >= DLPACK_HOST
    assert number >= 0
    if kind == DLPACK_HOST:
        assert ctypes.string_at(driver.address(buffer), SIZE) == expected.tobytes()


def test_an_external_queue_is_the_stream_itself_and_closing_it_leaves_that_alone(bare):
    require_extension(bare.driver, spi.ExternalStreamDriver)
    buffer, triple = bare.buffer_with(np.zeros(4, np.uint8)), bare.load(affine_kernel(bare.target, 3))
    handle = bare.driver.stream_handle(bare.first)
    external = bare.driver.external_queue(handle)
    assert bare.driver.stream_handle(external) == handle
    SlowWork(bare).queue(bare.first, 0.05)
    bare.first.launch(*triple.command(1, [buffer], 1))
    external.launch(*triple.command(1, [buffer], 2))
    external.close()
    bare.first.launch(*triple.command(1, [buffer], 4))
    assert bare.contents(buffer, 4).view(np.uint32)[0] == (1 * 3 + 2) * 3 + 4


def test_a_consumers_mark_is_behind_the_work_on_its_stream(bare):
    require_extension(bare.driver, spi.ExternalStreamDriver)
    buffer, consumer = bare.buffer_with(np.zeros(SIZE, np.uint8)), bare.queue()
    for seed in range(2):
        SlowWork(bare).queue(consumer, 0.03)
        bare.write(consumer, buffer, 0, random_bytes(SIZE, seed))
        wait_for(bare.driver.mark_consumer(bare.driver.stream_handle(consumer)), step=0)
        np.testing.assert_array_equal(bare.contents(buffer, SIZE), random_bytes(SIZE, seed))
        bare.finish(consumer)
    wait_for(bare.driver.mark_consumer(None), step=0)


def test_pinned_memory_lasts_as_long_as_any_view_of_it_and_takes_part_in_ordered_copies(bare):
    require_extension(bare.driver, spi.PinningDriver)
    blocks = [bare.driver.pinned(SIZE + 4) for _ in range(2)]
    assert [(block.nbytes, block.readonly) for block in blocks] == [(SIZE + 4, False)] * 2
    assert not any(map(bare.driver.will_stage, blocks)), "pinned memory needs no pinned copy"
    source, target = (np.frombuffer(block, np.uint8)[4:] for block in blocks)
    source[:] = random_bytes(SIZE)
    del blocks
    gc.collect()
    others = [np.frombuffer(bare.driver.pinned(SIZE + 4), np.uint8) for _ in range(4)]
    for other in others:
        other[:] = 0
    buffer = bare.allocate(SIZE)
    SlowWork(bare).queue(bare.first, 0.02)
    bare.first.write(buffer, 0, source.data)
    bare.first.read(buffer, 0, target.data)
    bare.finish(bare.first)
    np.testing.assert_array_equal(target, random_bytes(SIZE))
    assert not np.any(others)
    assert bare.driver.pinned((16 << 20) + 4).nbytes == (16 << 20) + 4


def test_unloading_a_program_leaves_its_twin_and_running_work_alone(bare):
    require_extension(bare.driver, spi.UnloadingDriver)
    binary = bare.compile(kernel := affine_kernel(bare.target, 3))
    first, twin = bare.load(kernel, binary), bare.load(kernel, binary)
    assert bare.apply(first) == 3
    buffer = bare.buffer_with(np.zeros(4, np.uint8))
    SlowWork(bare).queue(bare.first, 0.03)
    bare.first.launch(*twin.command(1, [buffer], 5))
    bare.unload(first)
    assert bare.contents(buffer, 4).view(np.uint32)[0] == 5
    assert bare.apply(twin) == 3
    bare.unload(twin)
    assert [bare.apply(bare.load(affine_kernel(bare.target, 5))), bare.apply(bare.load(kernel, binary))] == [5, 3]


@pytest.mark.needs("graphs")
@pytest.mark.parametrize(("steps", "times"), [(1, 1), (2, 3), (600, 2)])
def test_a_graph_runs_its_commands_in_order_each_time_that_it_is_replayed(bare, steps, times):
    expected = random_bytes(32).view(np.uint32)
    buffer, triple, commands = bare.buffer_with(expected.view(np.uint8)), bare.load(affine_kernel(bare.target, 3)), []
    for step in range(steps):
        commands += [triple.command(8, [buffer], step), spi.CopyCommand(buffer, step % 3 * 4, buffer, 20, 8)]
    graph, _another = bare.driver.graph(commands), bare.driver.graph(commands[:1])
    np.testing.assert_array_equal(bare.contents(buffer, 32).view(np.uint32), expected, "it ran when it was made")
    other = bare.queue()
    SlowWork(bare).queue(bare.first, 0.02)
    bare.first.launch(*triple.command(8, [buffer], 0))
    bare.driver.replay(bare.first, graph, times)
    other.wait(bare.first.mark(spi.MarkOptions()))
    bare.driver.replay(other, graph, 1)
    found = bare.read(other, buffer, 0, 32)
    bare.finish(other)
    expected *= 3
    for step in [*range(steps)] * (times + 1):
        expected = expected * 3 + step
        expected[step % 3 :][:2] = expected[5:7]
    np.testing.assert_array_equal(found.view(np.uint32), expected)


@pytest.mark.needs("interprocess")
def test_an_opened_buffer_is_the_exporters_memory_and_is_freed_apart_from_it(bare):
    driver = bare.driver
    with contextlib.ExitStack() as held:
        held.callback(driver.free, shared := driver.allocate_shared(SIZE))
        for seed in range(2):
            opened, nbytes = driver.open_buffer(driver.export_buffer(shared))
            bare.write(bare.first, opened, 0, random_bytes(SIZE, seed))
            bare.finish(bare.first)
            driver.free(opened)
            assert nbytes >= SIZE
            np.testing.assert_array_equal(bare.contents(shared, SIZE), random_bytes(SIZE, seed))
    with pytest.raises(ab.OutOfMemoryError):
        driver.allocate_shared(1 << 60)


@pytest.mark.needs("interprocess")
def test_a_shared_event_stands_for_its_latest_record(bare):
    buffer, slow, reader = bare.allocate(SIZE), SlowWork(bare), bare.queue()
    with contextlib.closing(bare.driver.shared_event()) as event:
        assert event.latest().wait(0), "an event that was never recorded is not reached"
        for seed in range(4):
            with contextlib.closing(bare.driver.open_event(event.export())) as opened:
                recorder, follower = (event, opened) if seed % 2 else (opened, event)
                slow.queue(bare.first, 0.02)
                bare.write(bare.first, buffer, 0, random_bytes(SIZE, seed))
                recorder.record(bare.first)
                (wait_for if seed < 2 else reader.wait)(follower.latest())
                found = bare.read(reader, buffer, 0, SIZE)
                bare.finish(reader)
                bare.finish(bare.first)
                np.testing.assert_array_equal(found, random_bytes(SIZE, seed))


@pytest.mark.needs("interprocess")
@pytest.mark.parametrize("method", ["open_buffer", "open_event"])
def test_what_is_not_a_handle_is_a_value_error(bare, method):
    for junk in (b"", b"junk", bytes(64), random_bytes(200).tobytes()):
        with pytest.raises(ValueError):  # noqa: PT011
            getattr(bare.driver, method)(junk)


@contextlib.contextmanager
def exporter_at_work(device, folder):
    """Yields the handles of a buffer and of an event whose record is far off.

    Their process is killed after the block.
    """
    script = """
import sys, anabranch as ab
from anabranch_conformance.support.bare_driver import BareDriver
from anabranch_conformance.support.slow_work import SlowWork
bare = BareDriver(ab.device(sys.argv[1]))
buffer, event = bare.driver.allocate_shared(64), bare.driver.shared_event()
SlowWork(bare).queue(bare.first, 300)
event.record(bare.first)
print(bare.driver.export_buffer(buffer).hex(), event.export().hex(), flush=True)
input()
"""
    command, pipe = [sys.executable, "-c", script, str(device)], subprocess.PIPE
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as child:
        try:
            yield map(bytes.fromhex, child.stdout.readline().split())
        finally:
            child.kill()


@pytest.mark.needs("interprocess")
def test_a_killed_exporter_leaves_nothing_behind_and_holds_no_queue_back(device, bare, tmp_path):
    with exporter_at_work(device, tmp_path) as (buffer_handle, event_handle):
        event = bare.driver.open_event(event_handle)
        mark = event.latest()
    with contextlib.closing(event):
        for step in (0.05, 0, 0.05):
            with pytest.raises(ab.DeviceLostError):
                wait_for(mark, step)
        bare.first.wait(mark)
        np.testing.assert_array_equal(bare.contents(bare.buffer_with(random_bytes(SIZE)), SIZE), random_bytes(SIZE))
    with pytest.raises(ab.DeviceLostError):
        bare.driver.open_buffer(buffer_handle)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.needs("interprocess")
def test_a_waiting_queue_goes_on_when_the_recorder_is_killed(device, bare, tmp_path):
    with exporter_at_work(device, tmp_path) as (_, event_handle):
        event = bare.driver.open_event(event_handle)
        bare.first.wait(event.latest())
        after = bare.first.mark(spi.MarkOptions())
        assert not after.wait(0.05), "the queue did not wait for the other process"
    with contextlib.closing(event):
        assert after.wait(TIMEOUT), "the queue still waits for a process that was killed"


def test_a_mirroring_driver_leaves_a_whole_fault_record_in_its_place_on_the_host(bare):
    require_extension(bare.driver, spi.MirroringDriver)
    b, words = builder(bare.target, "faulty"), ir.FAULT_WORDS
    b.check(b.ne(b.index[0], 5), ir.Site("assert", "{0}", None), [b.add(b.index[0], 4)])
    program, (buffer, mirror) = bare.load(b.finish()), bare.driver.allocate_mirrored(12 * words)
    records = np.frombuffer(mirror, np.uint32, 3 * words).reshape(3, words)
    records[:] = 0
    bare.write(bare.first, buffer, 0, np.zeros(12 * words, np.uint8))
    bare.first.launch(*program.command(100, [buffer], words))
    bare.first.launch(*program.command(5, [buffer], 2 * words))
    bare.finish(bare.first)
    found = records.copy()
    bare.driver.free(buffer)
    assert found[1, [0, ir.FAULT_ITEM_WORD, ir.FAULT_VALUE_WORD]].tolist() == [1, 5, 9]
    assert not found[[0, 2]].any()


def test_a_watching_driver_reports_a_read_of_recycled_memory_but_keeps_its_bytes(bare):
    require_extension(bare.driver, spi.WatchingDriver)
    b = builder(bare.target, "watched")
    data = b.buffer("data", ir.Type.U32)
    b.watch()
    b.store(data, 1, b.load(data, 0))
    program, buffer = bare.load(b.finish()), bare.buffer_with(random_bytes(8))
    before, after = (bare.buffer_with(np.zeros(4 * ir.FAULT_WORDS, np.uint8)) for _ in range(2))
    bare.first.launch(*program.command(1, [buffer, before], 0))
    bare.driver.recycle(buffer)
    bare.first.launch(*program.command(1, [buffer, after], 0))
    assert not bare.contents(before, 4 * ir.FAULT_WORDS).any(), "recycling reached back to work that was queued"
    record = bare.contents(after, 4 * ir.FAULT_WORDS).view(np.uint32)
    assert record[0] == 1, "the read was not reported"
    ticket = int(record[ir.FAULT_VALUE_WORD :].view(np.int64)[0])
    assert isinstance(finding := bare.driver.finding(ticket), spi.Finding)
    assert bare.driver.finding(ticket) == finding
    np.testing.assert_array_equal(bare.contents(buffer, 4), random_bytes(8)[:4])
    copy, record = bare.buffer_with(random_bytes(8)), bare.buffer_with(np.zeros(4 * ir.FAULT_WORDS, np.uint8))
    bare.first.copy(copy, 0, buffer, 0, 4)
    bare.first.launch(*program.command(1, [copy, record], 0))
    assert bare.contents(record, 4).any(), "a copy of unset memory counts as set"
