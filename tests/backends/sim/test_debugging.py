"""`print` and `breakpoint()` in kernels."""

import bdb
import io
import linecache
import pdb
import re
import sys
import threading

import numpy as np
import pytest

import anabranch as ab


@pytest.fixture(autouse=True)
def on_sim():
    tracer = sys.gettrace()
    with ab.device("sim"):
        yield
    sys.settrace(tracer)


@pytest.fixture
def debug(monkeypatch):
    """Types commands at pdb's prompt during a wait, and returns what it showed."""

    def session(*commands):
        screen = io.StringIO()
        debugger = pdb.Pdb(stdin=io.StringIO("\n".join(commands) + "\n"), stdout=screen, nosigint=True, readrc=False)
        monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
        ab.synchronize()
        return screen.getvalue()

    return session


@ab.kernel
def doubling(x):
    i = ab.index()
    total = 1
    if i == 1:
        breakpoint()
    for _ in range(2):
        total *= 2
    x[i] = total + i


def test_print_formats_as_python_does(capsys):
    def body(x, k):
        print("item", 0, x[0], k / 3, k > 1, (k, 2.0), sep="|", end="")
        print(f" {{{x[1]:6.2f}}} {k:03d} {x[0]}")
        print(1e22 * k, x[2])

    x = np.array([0.1, 2.5, np.inf], np.float32)
    body(x, 7)
    expected = capsys.readouterr().out
    ab.kernel(body)[1](x, 7)
    assert capsys.readouterr().out == expected


def test_items_print_in_a_shuffled_order_and_keep_their_lines_whole(capsys):
    @ab.kernel
    def chatter():
        print(ab.index(), end=" ")
        print(-ab.index())

    chatter[50]()
    ab.synchronize()
    lines, in_order = capsys.readouterr().out.splitlines(), [f"{i} {-i}" for i in range(50)]
    assert lines != in_order
    assert sorted(lines) == sorted(in_order)


def test_the_hook_sees_the_kernels_frame_on_the_waiting_thread(monkeypatch):
    @ab.kernel(group=2)
    def stops(x, pair):
        i = ab.index()
        tile = ab.shared(2, ab.int32)
        tile[ab.local_index()] = i
        ab.barrier()
        value = x[i]
        breakpoint()
        x[i] = value + pair[0]

    seen = {}

    def hook():
        frame = sys._getframe(1)
        names = frame.f_locals
        assert threading.current_thread() is threading.main_thread()
        assert (frame.f_code.co_filename, frame.f_code.co_name) == (__file__, "stops")
        assert linecache.getline(__file__, frame.f_lineno).strip() == "breakpoint()"
        assert set(names) == {"x", "pair", "i", "tile", "value"}
        assert (type(names["i"]), type(names["value"]), names["pair"]) == (int, np.float32, (10, 0.5))
        seen[names["i"]] = names["x"][names["i"]], names["tile"].tolist()

    monkeypatch.setattr(sys, "breakpointhook", hook)
    x = ab.arange(8, dtype=ab.float32)[::-2]
    stops[4](x, (10, 0.5))
    assert x.numpy().tolist() == [17, 15, 13, 11]
    assert seen == {0: (7, [0, 1]), 1: (5, [0, 1]), 2: (3, [2, 3]), 3: (1, [2, 3])}


@pytest.mark.parametrize("command", ["next", "step"])
def test_stepping_follows_the_items_lines_and_variables(debug, command):
    x = ab.zeros(3, ab.int64)
    doubling[3](x)
    screen = debug(*[command, "p f'<{total}>'"] * 5, "continue")
    assert re.findall(r"^-> (.*)", screen, re.MULTILINE) == [
        "breakpoint()",
        "for _ in range(2):",
        "total *= 2",
        "for _ in range(2):",
        "total *= 2",
        "x[i] = total + i",
    ]
    assert re.findall(r"<(\d)>", screen) == ["1", "1", "2", "2", "4"]
    assert x.numpy().tolist() == [4, 5, 6]


def test_stepping_past_the_end_shows_nothing_of_the_simulator(debug):
    doubling[3](ab.zeros(3, ab.int64))
    assert "anabranch_sim" not in debug(*["step"] * 6)


def test_a_write_at_the_prompt_reaches_the_device_and_a_wait_is_refused(debug):
    x = ab.zeros(4, ab.int64)
    doubling[3](x)
    assert "sim-stopped" in debug("x[3] = 9", "ab.synchronize()", "continue")
    assert x.numpy().tolist() == [4, 5, 6, 9]


def test_quitting_ends_the_wait_but_not_the_launch(debug):
    @ab.kernel
    def always(x):
        breakpoint()
        x[ab.index()] = 1

    x = ab.zeros(3)
    always[3](x)
    with pytest.raises(bdb.BdbQuit):
        debug("quit")
    assert x.numpy().tolist() == [1, 1, 1]


def test_pythonbreakpoint_turns_it_off(monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    x = np.zeros(3)
    doubling[3](x)
    assert x.tolist() == [4, 5, 6]
