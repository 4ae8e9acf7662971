"""The suite's options and fixture, as an installed package sees them."""

import os
import subprocess
import sys

import pytest

RULES = """
import os

import pytest

import anabranch as ab

@ab.kernel
def overrun(out):
    out[5] = 1

def test_current(device):
    assert ab.current_device() == device
    assert "anabranch-conformance-" in os.environ["ANABRANCH_CACHE_DIR"]

@pytest.mark.needs("native-source")
def test_skipped(device):
    pass

def test_fault_left_behind(device):
    overrun[1](ab.zeros(1))
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(*arguments):
        environment = {name: value for name, value in os.environ.items() if name != "ANABRANCH_CACHE_DIR"}
        command = [sys.executable, "-m", "pytest", "-q", "-rA", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return run


def test_a_named_device_runs_the_rules_and_a_missing_one_fails_them(run_pytest):
    rule = "anabranch_conformance.test_indexing::test_three_dimensions"
    result = run_pytest("--pyargs", rule, "--device", "sim", "--device", "nonesuch")
    assert result.returncode == 1
    assert "1 passed, 1 error" in result.stdout
    assert "BackendUnavailableError" in result.stdout


def test_the_fixture_is_current_skips_by_capability_and_finds_a_fault_left_behind(run_pytest, tmp_path):
    (tmp_path / "test_rules.py").write_text(RULES)
    output = run_pytest("-p", "anabranch_conformance.plugin", "--device", "sim").stdout
    assert "PASSED test_rules.py::test_current[sim]" in output
    assert "sim:0 lacks the capability native-source" in output
    assert "ERROR test_rules.py::test_fault_left_behind[sim]" in output


def test_other_projects_keep_their_own_options(run_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser):\n    parser.addoption('--device')\n")
    (tmp_path / "test_theirs.py").write_text(
        "def test_it(request):\n    assert request.config.option.device == 'tpu'\n"
    )
    assert run_pytest("--device=tpu").returncode == 0


def test_the_seed_decides_the_cases_even_when_it_is_the_default(tmp_path, run_pytest):
    (tmp_path / "test_draws.py").write_text("""
from hypothesis import given, strategies as st
@given(st.integers(0, 2**64))
def test_draws(number):
    print("drew", number)
""")

    def draws(*options):
        run = run_pytest("-s", "-p", "anabranch_conformance.plugin", *options)
        return [line for line in run.stdout.splitlines() if "drew" in line]

    assert draws() == draws("--seed=0") != draws("--seed=1")
