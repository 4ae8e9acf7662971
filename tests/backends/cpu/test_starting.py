"""A JIT that cannot start gives an error of ours, and leaves the other devices to work."""

import subprocess
import sys

import pytest

_OPENING = """
import anabranch as ab
try:
    with ab.device("cpu"):
        ab.zeros(3).numpy()
except ab.BackendUnavailableError as error:
    print(error)
with ab.device("sim"):
    assert ab.ones(3).numpy().tolist() == [1, 1, 1]
"""
_BROKEN = """
from llvmlite import binding
def broken(*args, **options):
    raise RuntimeError("out of order")
binding.{} = broken
"""


def run_cleanly(script, folder=None):
    run = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.strip()


@pytest.mark.parametrize(
    ("function", "way_out"),
    [
        ("get_host_cpu_features", "pip install"),
        ("initialize_all_targets", "another device"),
        ("create_lljit_compiler", "another device"),
        ("JITLibraryBuilder.link", "another device"),
    ],
)
def test_a_failure_inside_llvmlite(function, way_out):
    said = run_cleanly(_BROKEN.format(function) + _OPENING)
    assert way_out in said
    assert "out of order" in said


@pytest.mark.parametrize("error", ["ImportError", "OSError", "AttributeError"])
def test_an_llvmlite_that_cannot_be_imported(tmp_path, error):
    (tmp_path / "llvmlite.py").write_text(f"raise {error}('out of order')")
    said = run_cleanly(_OPENING, tmp_path)
    assert "pip install" in said
    assert "out of order" in said


@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
def test_a_process_that_may_not_make_memory_executable():
    said = run_cleanly(f"""
import ctypes, sys
PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0):
    print("too old")
    sys.exit()
{_OPENING}""")
    if said == "too old":
        pytest.skip("the ban needs Linux 6.3")
    assert "MemoryDenyWriteExecute" in said
