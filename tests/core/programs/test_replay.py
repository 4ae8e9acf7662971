"""Merged steps are accounted for as the work that was recorded: in faults, findings, prints and reports."""

import itertools
import json
import re

import needs
import pytest
from runtime_rig import PlainDriver, increment, make_device, numbers

import anabranch as ab
from anabranch import spi
from anabranch.runtime.base import reporting
from anabranch.runtime.discovery import plugins
from anabranch.runtime.discovery.observers import ObserverSet
from anabranch_trace import trace

N = 64


@ab.kernel
def add(a, b, out):
    i = ab.index()
    out[i] = a[i] + b[i]


@ab.kernel
def look_up(table, keys, out):
    i = ab.index()
    out[i] = table[keys[i]]


@ab.kernel
def shout(a, tag):
    i = ab.index()
    if i == 3:
        print(tag, a[i])


@pytest.fixture(autouse=True)
def context(request):
    with ab.Context(needs.device(getattr(request, "param", "cpu"))) as context:
        yield context
    context.close()


def on(*devices):
    return pytest.mark.parametrize("context", devices, indirect=True)


@pytest.fixture
def queued():
    """The reports of queued work."""
    reports = []

    class Log(spi.Observer):
        def observe(self, report):
            reports.extend([report] * isinstance(report, spi.WorkQueued))

    plugins.discover()
    ObserverSet([Log()]).install()
    yield reports
    ObserverSet(()).install()
    reporting.deliver()


def sums(x, y, z, **options):
    """A flow of one kernel three times over, and its result."""
    with ab.flow(run=False, **options) as flow:
        first, second, out = (ab.empty(N, ab.int32) for _ in range(3))
        add[N](x, x, first)
        add[N](first, y, second)
        add[N](second, z, out)
    return flow, out


def error_of(read):
    with pytest.raises(ab.KernelError) as caught:
        read()
    return caught.value


@on("cpu", "sim")
def test_a_fault_taints_what_depends_on_it_through_an_array_that_is_dropped():
    def outcome(fuse):
        table, keys, out, apart = numbers(N), numbers(N), ab.zeros(N, ab.int32), ab.zeros(N, ab.int32)
        keys[5] = 99
        with ab.flow(run=False, fuse=fuse) as flow:
            found = ab.empty(N, ab.int32)
            look_up[N](table, keys, found)
            add[N](found, table, out)
            add[N](table, table, apart)
        del found
        with ab.Stream():  # So that only a taint brings the fault to a read.
            flow.replay()
        assert apart[1].item() == 2
        error = error_of(out.numpy)
        keys[5] = 5
        flow.replay()
        return str(error), error.item, out.numpy().tolist()

    assert outcome(True) == outcome(False)


def test_a_taint_is_carried_through_as_many_runs_as_there_are():
    keys, line = numbers(N), [ab.zeros(N, ab.int32) for _ in range(5)]
    keys[5] = 99
    with ab.flow(run=False) as flow:
        for later, earlier in itertools.pairwise(reversed(line)):
            ab.copy(later, earlier)
    with ab.Stream():
        look_up[N](keys, keys, line[0])
        flow.replay(3)
    assert line[4][0].item() == 0
    assert error_of(line[3].numpy).item == 5


@on("sim")
@pytest.mark.parametrize("stage", range(3))
def test_a_finding_in_a_merged_kernel_names_its_own_launch(stage):
    def outcome(fuse):
        inputs = [numbers(N) for _ in range(3)]
        inputs[stage] = ab.empty(N, ab.int32)
        inputs[stage][:7], inputs[stage][8:] = 1, 1
        flow, out = sums(*inputs, fuse=fuse)
        flow.replay()
        assert ("Replayed: 1 step," in flow.explain()) == fuse
        error = error_of(out.numpy)
        return error.message, error.location, error.related, error.item, error.code

    assert outcome(True) == outcome(False)
    assert outcome(True)[3:] == (7, "unset-read")


@on("cpu", "sim")
def test_prints_keep_their_order(capsys):
    a = numbers(N)
    with ab.flow(run=False) as flow:
        for tag in range(2):
            increment[N](a)
            shout[N](a, tag)
    flow.replay(2)
    ab.synchronize()
    assert capsys.readouterr().out == "0 4\n1 5\n0 6\n1 7\n"


def test_records_are_neither_cleared_nor_fetched_if_nothing_can_fault():
    driver = PlainDriver()
    with make_device(driver) as device:
        flow, out = sums(*(numbers(N) for _ in range(3)))
        driver.calls.clear()
        flow.replay()
        assert [driver.calls[name] for name in ("write", "launch", "read")] == [0, 1, 0]
        assert out[1].item() == 4
    device.context.close()


def test_a_merged_step_is_reported_once_with_each_kernel_and_line(queued):
    flow, _ = sums(*(numbers(N) for _ in range(3)))
    queued.clear()
    flow.replay()
    step, replay = queued
    assert (step.kind, step.name, step.grid, step.part_of) == ("launch", "3 x add", (N,), replay.id)
    lines = ["add[N](x, x, first)", "add[N](first, y, second)", "add[N](second, z, out)"]
    assert [(name, place.text) for name, place in step.merged] == [("add", line) for line in lines]
    assert (step.origin.location.text, replay.runs, replay.merged) == (lines[0], 1, ())


def test_a_trace_shows_the_kernels_and_lines_of_a_merged_step(tmp_path, capsys):
    a = numbers(N)
    with ab.flow(run=False) as flow:
        increment[N](a)
        add[N](a, a, a)
    with trace(tmp_path / "trace.json"):
        flow.replay()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (event,) = (event for event in events if event.get("cat") == "launch")
    first = event["args"]["location"].rpartition(":")[2]
    assert event["args"]["merged"] == [f"increment at {__file__}:{first}", f"add at {__file__}:{int(first) + 1}"]
    assert re.search(r"\nincrement \+ add +cpu:0 +1 ", capsys.readouterr().out)


def test_an_explanation_has_the_kernels_their_lines_and_the_bytes():
    flow, _ = sums(*(numbers(N) for _ in range(3)))
    text = re.sub(r"line \d+", "here", flow.explain())
    assert "Recorded: 3 steps" in text
    assert "Steps:\n  add (here) + add (here) + add (here)\n" in text
    assert "Arrays dropped, which saves 512 bytes:\n  256 bytes, first used by add (here)\n" in text
    assert "fuse=False" in sums(*(numbers(N) for _ in range(3)), fuse=False)[0].explain()
    with pytest.raises(ab.FlowError, match="nothing to explain"):
        ab.flow().explain()


def test_an_explanation_names_algorithms_and_leaves_out_how_they_divide_their_work():
    a = numbers(1 << 18)
    with ab.flow(run=False) as flow:
        ab.algorithms.cumsum(a, out=a)
    text = flow.explain()
    assert "part of cumsum (line " in text
    assert not re.search(r"\b_[a-z]|not merged", text)


def test_an_explanation_of_a_long_loop_is_short():
    table, keys = numbers(N), numbers(N)
    with ab.flow(run=False) as flow:
        for _ in range(300):
            look_up[N](table, keys, other := ab.empty_like(table))
            look_up[N](other, keys, table)
    assert len(flow.explain()) < 2000
