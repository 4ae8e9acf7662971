"""Runs the tests with PyTorch and JAX, each in a process of its own: both start threads, and object to later forks."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from runtime_rig import PATIENCE, python


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_with(name):
    if importlib.util.find_spec(name) is None and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    tests = Path(__file__).with_name("inside") / f"with_{name}.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    result = subprocess.run(command, capture_output=True, text=True, timeout=10 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def test_neither_is_imported_for_other_arrays():
    result = python("""
        class Theirs:
            def __init__(self, array):
                self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        ab.kernel_from_source("def fill(a):\\n    a[0] = 1")[1](Theirs(np.zeros(1)))
        print(ab.asarray([np.ones(1)]).item(), {"jax", "numpy.ma", "pandas", "torch"} & set(sys.modules))
    """)
    assert result.stdout == "1.0 set()\n"
