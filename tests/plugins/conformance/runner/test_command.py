"""`anabranch conformance` and `pytest --pyargs`, run from a folder that is not ours."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner
from conformance_rig import conformance, run_python

from anabranch.cli import main
from anabranch_conformance.fuzzer import FAMILIES

ROUNDING = "test_arithmetic::test_division_floors_where_c_would_truncate"


def reported(folder):
    report = json.loads((folder / "report.json").read_text())
    return report, {rule["name"]: rule for rule in report["devices"][0]["rules"]}


def test_it_reports_by_area_and_ignores_the_folders_configuration(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    rules = ["test_capabilities::test_a_claimed_capability_is_there", "test_device"]
    run = conformance(tmp_path, "--device", " SIM", "--seed=4", "--json=report.json", *rules, PYTEST_ADDOPTS="--nope")
    assert run.returncode == 0, run.stdout + run.stderr
    report, _ = reported(tmp_path)
    (device,) = report["devices"]
    assert (report["seed"], report["whole_suite"], report["conforms"], device["device"]) == (4, False, False, "sim:0")
    assert [area["name"] for area in device["areas"]] == ["the device", "capabilities"]
    assert (device["capabilities"]["timing"], device["capabilities"]["graphs"]) == ("passed", "absent")
    assert "1 skipped: sim:0 lacks the capability graphs" in run.stdout
    assert "only a part of the suite" in run.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"pytest.ini", "conftest.py", "report.json", "site"}


def test_a_failed_basic_rule_skips_what_depends_on_it_and_says_so(tmp_path):
    run = conformance(tmp_path, "--device=wait-dropped", "--json=report.json", "--workers=2")
    report, rules = reported(tmp_path)
    assert (run.returncode, report["whole_suite"], report["conforms"]) == (1, True, False)
    assert {rule["outcome"] for rule in rules.values() if rule["area"] == "memory and copies"} == {"passed"}
    assert rules[ROUNDING]["outcome"] == "blocked"
    assert "not run: it depends on queues and marks, where test_queues::" in run.stdout
    assert "wait-dropped:0 does not conform" in run.stdout


def test_a_crash_fails_its_rule_and_the_run_goes_on(tmp_path):
    names = ["test_a_compare_and_swap_loop", "test_no_update_is_lost_under_contention"]
    rules = [f"anabranch_conformance.test_atomics::{name}" for name in names]
    run = run_python(tmp_path, "-m", "pytest", "--device=crashing", "--pyargs", *rules)
    assert run.returncode == 1
    for text in ("1 failed, 1 passed", "crashed", "the driver's last words", "fatal.py"):
        assert text in run.stdout


def test_a_hang_fails_its_rule_and_shows_where(tmp_path):
    run = conformance(tmp_path, "--device=hanging", "--timeout=12", "--workers=1", "--json=report.json", "test_memory")
    first, *others = reported(tmp_path)[1].values()
    assert (run.returncode, first["outcome"]) == (1, "hung")
    assert "The process hung" in run.stdout
    assert "fatal.py" in first["message"]
    assert {rule["outcome"] for rule in others} == {"blocked"}


def test_known_failures_are_excused_and_others_are_not(tmp_path):
    (tmp_path / "known.txt").write_text(f"# Ours\n\n{ROUNDING[:30]}*  # rounds as C does\n")
    options = ["--device=c-rounding", "--known-failures=known.txt", "--json=report.json", ROUNDING]
    run = conformance(tmp_path, *options)
    assert (run.returncode, reported(tmp_path)[0]["conforms"]) == (0, False)
    assert "1 known to fail: rounds as C does" in run.stdout
    assert conformance(tmp_path, *options, "test_arithmetic::test_integer_operators", "-k", "int32").returncode == 1


def test_x_stops_at_the_first_failure_and_the_printed_command_runs_just_that(tmp_path):
    options = ["--device=c-rounding", "--examples=1", "--workers=1", "--json=report.json"]
    run = conformance(tmp_path, *options, "-x", "test_arithmetic::test_integer_operators[int*]", "on", "c-rounding")
    (failed, first), *others = reported(tmp_path)[1].items()
    assert (run.returncode, first["outcome"], {rule["outcome"] for _, rule in others}) == (1, "failed", {"not run"})
    command = run.stdout.partition("To run it again: anabranch conformance ")[2].splitlines()[0]
    assert command.endswith(("]'", ']"'))
    assert conformance(tmp_path, *shlex.split(command), "--json=report.json").returncode == 1
    assert list(reported(tmp_path)[1]) == [failed]


def test_a_misspelt_parameter_is_refused_with_the_nearest_name(tmp_path):
    run = conformance(tmp_path, "--device=sim", "test_arithmetic::test_integer_operators[int33]")
    assert run.returncode == 2
    assert "the nearest is 'test_arithmetic::test_integer_operators[int32]'" in run.stderr


@pytest.mark.parametrize(
    ("device", "rules", "symptom"),
    [
        ("barrier-does-nothing", "group_kernels and faulting", "wrong values"),
        ("c-rounding", "stencils and sound", "raised sim-failed"),
    ],
    ids=["shrunk", "device-lost"],
)
def test_a_generated_failure_prints_a_script_that_reproduces_it(tmp_path, device, rules, symptom):
    """Only the first example is the same in every version of Hypothesis. On a lost device nothing can be shrunk."""
    run = conformance(
        tmp_path, f"--device={device}", "--examples=1", "--json=report.json", "test_generated", "-k", rules
    )
    (failure,) = reported(tmp_path)[1].values()
    script = failure["message"].partition("This script reproduces it:")[2]
    assert script.strip() in run.stdout
    assert symptom in failure["message"]
    assert symptom != "wrong values" or script.split('"""')[1].count("\n") <= 10
    assert symptom in run_python(tmp_path, "-c", script).stderr


def test_a_missing_device_is_one_failure_that_gives_the_reason(tmp_path):
    run = conformance(tmp_path, "--device=nonesuch", "test_device", "test_memory")
    assert run.returncode == 1
    assert run.stdout.count("there is no backend named 'nonesuch'") == 1
    assert "1 failed, 9 not run" in run.stdout


def test_ctrl_c_gives_the_report_so_far_and_no_verdict(tmp_path):
    command = [sys.executable, "-u", "-m", "anabranch", "conformance", "--device=sim", "--workers=1", "--examples=9999"]
    with subprocess.Popen(
        [*command, "test_device", "test_generated"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert "the device" in child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert f"the run was stopped with {2 * len(FAMILIES)} to go" in child.stdout.read()
    assert child.returncode == 2


def test_a_worker_ends_in_the_middle_of_a_rule_when_the_run_is_killed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "test_long.py").write_text("""
import time
from anabranch_conformance.support.heartbeat import extended_timeout
def test_long(device):
    with open("pipe", "w") as pipe, extended_timeout(60):
        time.sleep(60)
        pipe.write("it went on")
""")
    options = ["-p", "anabranch_conformance.plugin", "--device=sim", "--rule-workers=1", "--rule-timeout=30"]
    command = [sys.executable, "-m", "pytest", *options, "test_long.py"]
    with subprocess.Popen(command, cwd=tmp_path) as child, (tmp_path / "pipe").open() as pipe:
        child.kill()
        assert pipe.read() == ""


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--examples=0"], "--examples"),
        (["--json=no/such/folder/report.json"], "cannot write in the folder"),
        (["--known-failures=nonesuch"], "does not exist"),
        (["test_nothing"], "there is no file of rules named 'test_nothing'"),
    ],
)
def test_bad_options_are_refused_before_the_run(arguments, text):
    result = CliRunner().invoke(main, ["conformance", *arguments])
    assert result.exit_code == 2
    assert text in result.output


def test_without_hypothesis_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    result = CliRunner().invoke(main, ["conformance"])
    assert result.output == "Error: the suite needs hypothesis: pip install 'anabranch[conformance]'\n"


def test_loading_the_plugin_imports_nothing_heavy(tmp_path):
    check = "import sys, anabranch_conformance.commands; print({'pytest', 'hypothesis', 'click'} & set(sys.modules))"
    assert run_python(tmp_path, "-c", check).stdout == "set()\n"
