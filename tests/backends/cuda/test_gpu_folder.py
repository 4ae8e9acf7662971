"""The folder for a machine with a GPU, and how its `run` treats steps that fail, crash or hang."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import needs
import pytest
from cuda_rig import ROOT

needs.that(os.name == "posix" and shutil.which("bash"), "the folder for a GPU is run by bash")

ENVIRONMENT = os.environ | {"PYTHON": sys.executable}


@pytest.fixture
def folder(packed, tmp_path):
    return Path(shutil.copytree(packed, tmp_path / "a copy"))


def run(folder, *args, **variables):
    command = ["bash", folder / "run", *args]
    return subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=300)


def replace_steps(folder, seconds=60, **scripts):
    steps = ", ".join(f"Step({name!r}, {seconds}, '', [['-c', {script!r}]])" for name, script in scripts.items())
    with (folder / "tests/gpu/steps.py").open("a") as file:
        print(f"def steps(options): return [{steps}]", file=file)


def test_it_is_small_and_its_steps_fit_the_time(packed):
    assert sum(path.stat().st_size for path in packed.rglob("*")) < 20e6
    limits = [int(line.split()[1]) for line in run(packed, "--list").stdout.splitlines()]
    assert (len(limits) >= 7, max(limits) < 8 * 60, sum(limits) < 20 * 60) == (True, True, True)


def test_no_step_stops_the_next_and_few_files_hold_it_all(folder, tmp_path):
    replace_steps(
        folder,
        fails="print('FAILED badly'); raise SystemExit(3)",
        crashes="import os; os.kill(os.getpid(), 9)",
        lacks="print('no such card'); raise SystemExit(77)",
        **{f"more{k}": f"print('result {k}')" for k in range(5)},
        installed="import anabranch; print(anabranch.__file__)",
    )
    result, out = run(folder, "--out", tmp_path / "out"), tmp_path / "out"
    summary = re.sub(r", in \d+ s", "", (out / "summary.txt").read_text())
    assert "fails: failed with status 3\n    FAILED badly\ncrashes: failed with status -9\n" in summary
    assert "lacks: not run: no such card\nmore0: passed\n" in summary
    assert (result.returncode, len(os.listdir(out))) == (1, 8)
    assert re.fullmatch(r"result 3\nresult 4\n.*/site/anabranch/__init__.py\n", (out / "others.log").read_text())
    assert run(folder, "--out", out, "lacks", "more0").returncode == 0


def is_running(log):
    try:
        os.kill(int(log.read_text().split()[1]), 0)
    except ProcessLookupError:
        return False
    return True


def test_a_step_that_hangs_is_cut_off(folder, tmp_path):
    replace_steps(folder, seconds=2, hangs="import time; time.sleep(99)", next="pass")
    assert run(folder, "--out", tmp_path).returncode == 1
    assert re.search(r"hangs: cut off.*\nnext: ", (tmp_path / "summary.txt").read_text())


def test_results_are_written_as_they_come_and_outlive_the_run(folder, tmp_path):
    replace_steps(folder, first="pass", hangs="import os, time; print('process', os.getpid()); time.sleep(99)")
    command, log = ["bash", folder / "run", "--out", tmp_path], tmp_path / "hangs.log"
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as runner:
        assert any(line.startswith("process") for line in runner.stdout)
        assert ("first: passed" in (tmp_path / "summary.txt").read_text(), is_running(log)) == (True, True)
        runner.terminate()
        assert "hangs: interrupted" in runner.stdout.read()
    assert (runner.returncode, is_running(log)) == (1, False)


def test_a_failed_basic_rule_is_told_at_once_and_hides_no_other(folder, tmp_path):
    (folder / "tests/gpu/spoiler.py").write_text(
        "def pytest_runtest_call(item):\n    assert item.path.stem != 'test_device', 'spoiled'"
    )
    chosen = "-p spoiler -k 'test_device.py or test_a_read_follows_a_write'"
    run(folder, "--out", tmp_path, "--device", "cpu", "--workers", "0", "conformance", PYTEST_ADDOPTS=chosen)
    assert re.search(r"(?s)spoiled.*test_a_read_follows_a_write\S* PASSED", (tmp_path / "conformance.log").read_text())


def test_a_race_goes_on_after_a_mismatch_and_after_a_crash(stand_in, folder, tmp_path):
    rivals, race = folder / "tests/gpu/by_hand.cu", folder / "tests/gpu/race.py"
    text = rivals.read_text().replace("a * x[i] + y[i]", "a * x[i] - y[i]").replace("out[at] =", "out[at + 2048] =")
    rivals.write_text(text)
    output = stand_in.python(race, "--tiny", "saxpy", "stencil", "group_sums", status=1)
    assert re.search(r"(?s)FAILED  saxpy: ours and by hand.*FAILED  stencil: .*Illegal.*\ngroup_sums +ours", output)


def test_another_backend_runs_the_suite_or_says_why_not(packed, tmp_path):
    is_gpu = needs.device("opencl").kind == "gpu"
    for rehearses in (False, True):
        options = ["--out", tmp_path, "--workers", "0", *["--tiny"] * rehearses]
        output = run(packed, *options, "opencl", PYTEST_ADDOPTS="-k test_device.py").stdout
        assert re.search("== opencl: " + ("passed" if is_gpu or rehearses else "not run: .*is not a GPU"), output)


def test_a_mistake_is_refused_before_anything_is_done(packed, tmp_path):
    (tmp_path / "precious").touch()
    assert "no such step: races; there are demo, " in run(packed, "races").stderr
    assert "cannot write in" in run(packed, "--out", tmp_path / "precious").stderr
    refusal = subprocess.run([sys.executable, ROOT / "tests/gpu/pack.py", tmp_path], capture_output=True, text=True)
    assert ("holds something else" in refusal.stderr, os.listdir(tmp_path)) == (True, ["precious"])
