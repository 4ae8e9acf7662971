"""An outside check of the generated code: Oclgrind simulates a device, and reports what OpenCL leaves undefined."""

import subprocess
import sys
from pathlib import Path

import needs
import pytest


def complaints(name):
    needs.program("oclgrind")
    script = Path(__file__).with_name("oclgrind_kernels.py")
    command = ["oclgrind", "--data-races", "--uniform-writes", sys.executable, script, name]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_generated_code_draws_no_complaint():
    assert complaints("sound") == ""


@pytest.mark.parametrize(("name", "complaint"), [("racing", "data race"), ("straying", "Invalid write")])
def test_oclgrind_does_complain_of_a_wrong_kernel(name, complaint):
    assert complaint in complaints(name)
