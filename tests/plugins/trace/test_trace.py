"""`with trace(path):`."""

import errno
import gc
import io
import json
import os
import sys
import threading

import needs
import pytest
from runtime_rig import Gate, PlainDriver, increment, make_device, numbers, python

import anabranch as ab
from anabranch_trace import file, trace
from anabranch_trace.relay import relay


@pytest.fixture(autouse=True)
def context():
    with ab.Context("cpu") as context:
        yield context
    context.close()
    assert not relay.active


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def events(path, phase, **wanted):
    every = json.loads(path.read_text("ascii"))["traceEvents"]
    return [event for event in every if event["ph"] == phase and wanted.items() <= event.items()]


def rows(table):
    return {line.split()[0]: line.split() for line in table.splitlines()}


def holds(event, point):
    return event["tid"] == point["tid"] and event["ts"] <= point["ts"] <= event["ts"] + event["dur"]


@pytest.mark.parametrize("spec", ["cpu", "opencl", "sim"])
def test_streams_are_tracks_and_added_waits_are_arrows(spec, path, capsys):
    with ab.Context(needs.device(spec)):
        a, b, first, second = numbers(), numbers(), ab.Stream(), ab.Stream()
        ab.synchronize()
        with trace(path):
            with first:
                increment[8](a)
            with second:
                increment[8](b)
                b[...] = a
    launches, (copy,) = events(path, "X", name="increment"), events(path, "X", cat="copy")
    assert [event["tid"] for event in (*launches, copy)] in (
        [first.id, second.id, second.id],
        [second.id, first.id, second.id],
    )
    assert {event["args"]["clock"] for event in launches} == {"device"}
    names = {event["tid"]: event["args"]["name"] for event in events(path, "M", name="thread_name")}
    assert names[first.id] == f"stream {first.id} on {a.device}"
    (start,), (end,) = events(path, "s"), events(path, "f")
    assert start["id"] == end["id"]
    assert [event["args"]["source"] for event in launches if holds(event, start)] == ["increment[8](a)"]
    assert holds(copy, end)
    assert rows(capsys.readouterr().out)["increment"][1:3] == [str(a.device), "2"]


def test_compiles_waits_and_memory_are_shown_with_their_lines(path):
    kernel = increment.with_options()
    with trace(path, table=False):
        a = numbers()
        kernel[8](a)
        line = sys._getframe().f_lineno + 1
        ab.synchronize()
        del a
    (compiled,), (waited,) = events(path, "X", cat="compile"), events(path, "X", cat="wait")
    assert (compiled["name"], compiled["args"]["source"]) == ("compile increment", "kernel[8](a)")
    assert waited["args"]["location"] == f"{__file__}:{line}"
    assert compiled["tid"] == waited["tid"] != ab.current_stream().id
    assert [event["args"]["in use"] for event in events(path, "C")] == [256, 0]


def test_the_steps_of_a_replay_count_once(path, capsys):
    a = numbers()
    with ab.flow(run=False) as flow:
        increment[8](a)
    with trace(path):
        flow.replay(3)
    (replay,), steps = events(path, "X", name="replay"), events(path, "X", name="increment")
    assert [holds(replay, step) for step in steps] == [True] * 3
    table = rows(capsys.readouterr().out)
    assert (table["increment"][2], table["increment"][-1], "(replay)" in table) == ("3", "100.0%", False)


def test_only_the_block_is_traced_and_traces_nest(path):
    a, inner = numbers(), path.with_name("inner.json")
    increment[8](a)
    with trace(path):
        increment[8](a)
        with trace(inner):
            thread = threading.Thread(target=increment[8], args=(a,))
            thread.start()
            thread.join()
        increment[8](a)
    increment[8](a)
    assert [len(events(each, "X", name="increment")) for each in (path, inner)] == [3, 1]


def test_a_fault_is_left_for_the_program(path):
    with trace(path):
        increment[9](numbers())
    with pytest.raises(ab.KernelError):
        ab.synchronize()


def test_ctrl_c_does_not_wait_for_the_device(path):
    with make_device(PlainDriver()):
        a, gate = numbers(), Gate()
        with pytest.raises(KeyboardInterrupt), trace(path):  # noqa: PT012
            increment[8](a)
            raise KeyboardInterrupt
        gate.open()
    assert [event["args"]["clock"] for event in events(path, "X", name="increment")] == ["unfinished"]


def test_a_device_without_timing_says_so(path, capsys):
    with make_device(PlainDriver()), trace(path):
        increment[8](numbers())
    assert [event["args"]["clock"] for event in events(path, "X", name="increment")] == ["host"]
    assert "has no timing" in capsys.readouterr().out


def test_names_stay_plain_text(path, monkeypatch):
    kernel = ab.kernel_from_source("def größe(a):\n    a[ab.index()] = 1")
    thread = threading.Thread(target=lambda: ab.synchronize("cpu"), name='"\x1b[2J\n\udc80')
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    with trace(path):
        kernel[8](numbers())
        thread.start()
        thread.join()
    assert len(events(path, "X", name="größe")) == 1
    assert r'thread "\x1b[2J\n\udc80' in [event["args"]["name"] for event in events(path, "M")]
    assert rb"gr\xf6\xdfe " in sys.stdout.buffer.getvalue()


def test_a_long_run_takes_no_more_memory_and_is_valid_all_along(path):
    a, streams = numbers(), [ab.Stream(), ab.Stream()]

    def blocks_after(launches):
        for turn in range(launches):
            with streams[turn % 2]:
                increment[8](a)
        ab.synchronize()
        gc.collect()
        return sys.getallocatedblocks()

    with trace(path):
        early = blocks_after(1000)
        assert blocks_after(9000) - early < 1500
        assert len(events(path, "X", name="increment")) > 9000
    assert len(events(path, "X", name="increment")) == 10_000


def test_a_full_disk_leaves_a_valid_file_and_lets_the_block_finish(path, monkeypatch):
    class Cramped(io.FileIO):
        def write(self, data):
            if self.tell() >= 100_000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[: 100_000 - self.tell()])

    monkeypatch.setattr(file, "open", lambda name, mode, buffering: Cramped(name, mode), raising=False)
    a = numbers()
    with pytest.raises(OSError, match=r"No space.*trace\.json"), trace(path):  # noqa: PT012
        for _ in range(1000):
            increment[8](a)
    assert 0 < len(events(path, "X", name="increment")) < 1000
    assert a.numpy()[0] == 1000


def test_a_path_that_cannot_be_written_is_refused_before_the_block(tmp_path):
    with pytest.raises(FileNotFoundError), trace(tmp_path / "missing" / "trace.json"):
        pytest.fail("the block ran")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_works_before_any_device_is_known_and_a_forked_child_leaves_it_alone(path):
    result = python(f"""
        from anabranch_trace import trace
        with trace({str(path)!r}):
            ab.asarray([1])
            if not os.fork():
                ab.asarray([1, 2]).numpy()
                sys.exit()
            os.wait()
    """)
    assert (result.returncode, result.stderr, result.stdout.count("On the host")) == (0, "", 1)
    assert [event["args"]["bytes"] for event in events(path, "X")] == [8]
