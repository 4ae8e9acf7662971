"""Rehearses a run on a GPU: packs the folder, and runs it in a bare environment, against the stand-in for CuPy.

    python3.12 tests/gpu/rehearse.py [--work FOLDER] [ARGUMENT...]

The arguments are those of `run`. It needs Linux, g++ and, to make the environment, a package index. After that nothing
is fetched. With --work the environment is kept for the next time.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from pack import ROOT, pack

BARE = "numpy ml-dtypes llvmlite pluggy click rich pytest hypothesis cupy-cuda13x nvidia-cuda-nvrtc>=13,<14"
STAND_IN = ROOT / "tests/backends/cuda"
LEFT_OUT = "billions_of_items or " + runpy.run_path(str(STAND_IN / "left_out_rules.py"))["WAITS_FOR_EVER"]
"""The stand-in takes minutes over the former, and waits for ever in the latter. PYTEST_ADDOPTS overrides this."""


def bare_python(folder):
    """Of an environment with nothing but what the folder may count on: not even pip."""
    python, is_ready = folder / "bin/python", folder / "ready"
    if not is_ready.exists():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-Im", "pip", "install", "--quiet", *BARE.split()], check=True)
        subprocess.run([python, "-Im", "pip", "uninstall", "--quiet", "--yes", "pip"], check=True)
        is_ready.touch()
    return python


def rehearse(work, arguments):
    pack(work / "folder")
    violations = work / "stand-in/violations"
    violations.parent.mkdir(exist_ok=True)
    violations.write_text("")
    environment = os.environ | {
        "PYTEST_ADDOPTS": os.environ.get("PYTEST_ADDOPTS", f"-k 'not ({LEFT_OUT})'"),
        "PYTHON": str(bare_python(work / "environment")),
        "PYTHONPATH": os.pathsep.join(map(str, [STAND_IN / "site", STAND_IN])),
        "CUPY_STAND_IN": str(violations.parent),
        "CUPY_STAND_IN_WITHOUT": "cuda-headers",
    }
    # The stand-in runs a grid on one core, so the limits for a GPU do not fit it.
    command = ["bash", work / "folder/run", "--tiny", "--seconds", "3600", *arguments]
    status = subprocess.run(command, env=environment).returncode
    if broken := violations.read_text():
        return f"these rules of CUDA were broken:\n{broken}"
    return status


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--work", type=Path, metavar="FOLDER")
    options, arguments = parser.parse_known_args()
    if sys.version_info[:2] != (3, 12):
        parser.error("the folder is for Python 3.12, so run this with python3.12")
    with tempfile.TemporaryDirectory(prefix="anabranch-rehearsal-") as scratch:
        return rehearse((options.work or Path(scratch)).resolve(), arguments)


if __name__ == "__main__":
    raise SystemExit(main())
