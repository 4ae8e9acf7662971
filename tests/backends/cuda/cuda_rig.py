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

    def python(self, *args, status=0, **variables):
        """The output of a run that must end with that status, and break no rule."""
        return self._run([sys.executable, *args], status, variables)

    def rehearse(self, folder, *args, **variables):
        """The output of a packed folder's `run`, on a machine that lacks all that it may not count on."""
        variables |= {"PYTHON": sys.executable, "CUPY_STAND_IN_WITHOUT": "cuda-headers hatchling pip platformdirs"}
        return self._run(["bash", folder / "run", "--tiny", "--seconds", "1400", *args], 0, variables)

    def _run(self, command, status, variables):
        path = [HERE / "site", HERE, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | variables
        environment |= {"CUPY_STAND_IN": str(self.folder), "PYTHONPATH": os.pathsep.join(map(str, path))}
        result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=1500)
        assert result.returncode == status, result.stdout + result.stderr + self.violations
        assert self.violations == ""
        return result.stdout

    def pytest(self, *args, **variables):
        options = "-q -rfEs --tb=short -p no:cacheprovider -p no:xdist --device cuda".split()  # noqa: SIM905
        return self.python("-m", "pytest", *options, *args, **variables)
