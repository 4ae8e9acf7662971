"""Code that uses the library, kernels included, passes a type checker."""

import subprocess
import sys

import typed_program


def test_the_program_runs(tmp_path):
    typed_program.main(tmp_path)


def test_the_program_passes_mypy_and_its_mistakes_do_not(tmp_path):
    # With none of our settings, mypy sees the library as a user's would: installed, and marked by `py.typed`.
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", typed_program.__file__]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
