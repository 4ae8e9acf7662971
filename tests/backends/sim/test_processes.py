"""Whole scripts on sim: its seed, a real debugger, fork and exit."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os
import anabranch as ab

@ab.kernel
def number(x):
    x[ab.index()] = ab.index()
"""


@pytest.fixture
def run(tmp_path):
    def script(text, typed="", **variables):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(text))
        environment = {**os.environ, "ANABRANCH_DEVICE": "sim", "PYTHONBREAKPOINT": "", **variables}
        command = [sys.executable, path]
        done = subprocess.run(command, input=typed, env=environment, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return script


def test_the_seed_repeats_a_run_and_queued_work_finishes_at_exit(run):
    text = """
    @ab.kernel
    def say(name):
        print(name, ab.index())

    for name in range(4):
        with ab.Stream():
            say[5](name)
    """
    first, again, other = (run(text, ANABRANCH_SIM_SEED=seed) for seed in ("7", " 7 ", "8"))
    assert first == again != other
    assert sorted(first.splitlines()) == [f"{name} {item}" for name in range(4) for item in range(5)]


def test_pdb_stops_at_the_kernels_line(run):
    text = """
    @ab.kernel
    def halt(x):
        i = ab.index()
        if i == 2:
            breakpoint()
        x[i] += 40

    x = ab.empty(4, ab.int32)
    number[4](x)
    halt[4](x)
    print(x.numpy())
    """
    screen = run(text, typed="p f'<{i} {x[i]} {x.shape}>'\nwhere\ncontinue\n")
    for shown in ("script.py(13)halt()", "-> breakpoint()", "<2 2 (4,)>", "-> print(x.numpy())", "[40 41 42 43]"):
        assert shown in screen


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_afresh_and_runs_none_of_its_parents_work(run):
    text = """
    @ab.kernel
    def greet():
        print("parent's kernel")

    greet[1]()
    if os.fork() == 0:
        x = ab.empty(3, ab.int32)
        number[3](x)
        print(x.numpy())
    else:
        os.wait()
    """
    assert run(text) == "[0 1 2]\nparent's kernel\n"
