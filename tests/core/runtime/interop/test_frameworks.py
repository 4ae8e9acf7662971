"""Runs the tests with PyTorch and JAX, each in a process of its own: both start threads, and object to later forks."""

import subprocess
import sys
from pathlib import Path

import needs
import pytest
from runtime_rig import PATIENCE, python

INSIDE = Path(__file__).with_name("inside")


def run_with(library, *arguments):
    needs.installed(library)
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=10 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_with(library):
    run_with(library, "-m", "pytest", "-q", "-p", "no:cacheprovider", INSIDE / f"with_{library}.py")


def test_with_pytorchs_compiler_loaded_first():
    run_with("torch", INSIDE / "with_dynamo_first.py")


def test_neither_is_imported_for_other_arrays():
    result = python("""
        class Theirs:
            def __init__(self, array):
                self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        ab.kernel_from_source("def fill(a):\\n    a[0] = 1")[1](Theirs(np.zeros(1)))
        print(ab.asarray([np.ones(1)]).item(), {"jax", "numpy.ma", "pandas", "torch"} & set(sys.modules))
    """)
    assert result.stdout == "1.0 set()\n"
