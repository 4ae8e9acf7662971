"""When trials run, and what is remembered of them."""

import io
import subprocess
import sys
import threading

import numpy as np
import pytest

import anabranch as ab
from anabranch.kernels import launch
from anabranch.kernels.tuning import progress, trials, tuner
from anabranch.runtime.cache import disk_cache

SLOW, QUICK = 300_000, 1
SOURCE = """
def spin(out, TURNS: ab.Const[int], mark=0):
    x = 0.5
    for _ in range(TURNS):
        x = 3.9 * x * (1 - x)
    out[ab.index()] = TURNS + mark + (x > 2)
"""


def spinner(*turns, source=SOURCE, **options):
    return ab.kernel_from_source(source, tune=[{"TURNS": each} for each in turns or (SLOW, QUICK)], **options)


@pytest.fixture(autouse=True)
def races(monkeypatch, tmp_path):
    """The grid of each race that is run."""
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    seen, fastest = [], trials.fastest
    monkeypatch.setattr(trials, "fastest", lambda found, *rest: seen.append(found[0].grid) or fastest(found, *rest))
    with ab.device("cpu"):
        yield seen


def test_it_tunes_once_for_each_signature_and_size_class(races):
    kernel, out = spinner(), ab.zeros(16)
    for items in (8, 5, 0, 8, 9, 16):
        kernel[items](out)
    assert out.numpy().tolist() == [QUICK] * 16
    kernel[8](ab.zeros(8, np.int32))
    assert races == [(8,), (9,), (8,)]


@pytest.mark.parametrize("timer", ["absent", "stopped"])
def test_without_a_working_timer_the_hosts_clock_decides(monkeypatch, timer):
    device = ab.current_device()
    if timer == "absent":
        monkeypatch.setattr(device, "capabilities", device.capabilities - {"timing"})
    monkeypatch.setattr(ab.Event, "elapsed_since", lambda self, start: 0.0)
    spinner(10 * SLOW, QUICK)[8](out := ab.zeros(8))
    assert out.numpy().tolist() == [QUICK] * 8


def test_a_tuned_launch_takes_the_quick_path(monkeypatch):
    kernel, out = spinner(), ab.zeros(8)
    kernel[8](out)
    kernel.cover(8)(out)
    monkeypatch.setattr(tuner.Tuner, "launch", None)
    monkeypatch.setattr(launch.Dispatcher, "launch_admitted", None)
    kernel[7](out, 10)
    kernel.cover(6)(out, mark=20)
    assert out.numpy().tolist() == [21] * 6 + [11, 1]


def test_a_second_process_does_not_tune_again(races):
    spinner()[8](ab.zeros(8))
    script = f"""
import anabranch as ab
from anabranch.kernels.tuning import trials
trials.fastest = None
out = ab.zeros(8, device="cpu")
ab.kernel_from_source({SOURCE!r}, tune=[{{"TURNS": {SLOW}}}, {{"TURNS": {QUICK}}}])[8](out)
print(out[0].item())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("1.0\n", "")


def test_other_code_other_configurations_or_a_lost_entry_bring_new_trials(races):
    out = ab.zeros(8)
    for kernel in (spinner(), spinner(), spinner(QUICK, SLOW), spinner(source=SOURCE.replace("3.9", "3.8"))):
        kernel[8](out)
        assert out[0].item() == QUICK
    assert len(races) == 3
    disk_cache.clear()
    spinner()[8](out)
    assert len(races) == 4


def test_a_flow_takes_a_known_winner_and_otherwise_the_first_without_keeping_it(races):
    out, seen = ab.zeros(8), []
    for kernel in (first := spinner(), first, spinner(flow_only=True)):
        with ab.flow():
            kernel[8](out)
        seen.append(out[0].item())
        first[8](out)
    assert (seen, races) == ([SLOW, QUICK, QUICK], [(8,)])
    with pytest.raises(ab.OutsideFlowError):
        spinner(flow_only=True)[8](out)


def test_compile_times_nothing_and_gives_the_winner_once_there_is_one(races):
    kernel, out = spinner(), ab.zeros(8)
    slow, quick = (kernel.with_options(tune=None)[8].compile(out, turns).source for turns in (SLOW, QUICK))
    assert (kernel[8].compile(out).source, races) == (slow, [])
    kernel[8](out)
    assert kernel[8].compile(out).source == quick != slow


def test_a_configuration_that_faults_does_not_win():
    out = ab.zeros(8)
    spinner(QUICK, 1000, source=SOURCE + "    assert TURNS > 1")[8](out)
    assert out[0].item() == 1000


def test_a_debugger_runs_the_kernel_once(races, capsys):
    with ab.device("sim"):
        spinner(2, 1, source=SOURCE + "    print(TURNS)")[1](np.zeros(1))
    assert (capsys.readouterr().out.split(), races) == (["2"], [])


def test_threads_share_one_race(races):
    kernel, gate, out = spinner(), threading.Barrier(4), ab.zeros(8)
    threads = [threading.Thread(target=lambda: (gate.wait(60), kernel[8](out))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert races == [(8,)]


def test_an_interrupted_race_leaves_the_arrays_and_the_kernel_as_they_were(monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    kernel, out = spinner(), ab.zeros(8)
    with monkeypatch.context() as patch:
        patch.setattr(progress.ProgressBar, "advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            kernel[8](out)
    assert not out.numpy().any()
    kernel[8](out)
    assert out[0].item() == QUICK


@pytest.mark.parametrize(
    ("tune", "words"),
    [
        ([], "one or more dicts"),
        ({"TURNS": 1}, "one or more dicts"),
        ([{"TURNS": 1, "group": 0}], "group in tune"),
        ([{"TURNS": 1, "mark": 1}], "'mark', which is not an ab.Const"),
        ([{"TURNS": 1}, {"group": 4}], "no value for TURNS"),
    ],
)
def test_a_bad_list_is_refused_when_the_kernel_is_defined(tune, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        ab.kernel_from_source(SOURCE, tune=tune)
    assert caught.value.location.filename == __file__


def test_bad_launches_are_refused_before_any_trial(races):
    out = np.zeros(8)
    with pytest.raises(ab.LaunchError, match="tune= supplies TURNS"):
        spinner()[8](out, TURNS=1)
    with pytest.raises(ab.LaunchError, match="constant int"):
        spinner(1, "many")[8](out)
    with pytest.raises(ab.LaunchError, match="cover"):
        spinner(group=3)[8]
    out.flags.writeable = False
    with pytest.raises(ab.LaunchError, match="read-only"):
        spinner()[8](out)
    assert races == []


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.shown = threading.Event()

    def write(self, text):
        if "tuning spin on cpu:0" in text:
            self.shown.set()
        return super().write(text)


@pytest.mark.parametrize(("is_terminal", "quiet", "shows"), [(True, 0, True), (True, 600, False), (False, 0, False)])
def test_progress_shows_only_on_a_terminal_and_after_a_while(monkeypatch, is_terminal, quiet, shows):
    screen, advance = Screen(is_terminal), progress.ProgressBar.advance
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(progress.ProgressBar, "advance", lambda self: (screen.shown.wait(30 * shows), advance(self)))
    spinner()[8](ab.zeros(8))
    assert (screen.shown.is_set(), bool(screen.getvalue())) == (shows, shows)
