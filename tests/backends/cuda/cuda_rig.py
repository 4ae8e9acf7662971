"""Runs Python in a process whose CuPy is the stand-in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import needs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]


def require_nvrtc():
    needs.installed("cupy", "anabranch[cuda13]")


class StandIn:
    """Its folder lasts for a pytest worker's session, so that what g++ builds is built once."""

    def __init__(self, folder):
        require_nvrtc()
        needs.that(shutil.which("g++") and sys.platform == "linux", "the stand-in needs Linux and g++")
        self.folder = folder
        folder.mkdir(exist_ok=True)
        for name in ("violations", "compiled"):
            (folder / name).write_text("")

    @property
    def violations(self):
        return (self.folder / "violations").read_text()

    @property
    def compiled(self):
        """The name of each generated kernel that NVRTC has compiled."""
        return (self.folder / "compiled").read_text().split()

    def python(self, *args, **variables):
        """The output of a run that must succeed, and break no rule."""
        path = [HERE / "site", HERE, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | variables
        environment |= {"CUPY_STAND_IN": str(self.folder), "PYTHONPATH": os.pathsep.join(map(str, path))}
        result = subprocess.run(
            [sys.executable, *args], env=environment, cwd=ROOT, capture_output=True, text=True, timeout=1500
        )
        assert result.returncode == 0, result.stdout + result.stderr + self.violations
        assert self.violations == ""
        return result.stdout

    def pytest(self, *args, **variables):
        options = "-q -rfEs --tb=short -p no:cacheprovider -p no:xdist --device cuda".split()  # noqa: SIM905
        return self.python("-m", "pytest", *options, *args, **variables)
