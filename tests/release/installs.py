"""The wheel, the sdist and a git URL each install a working library. It needs a package index, so run it by hand:

    pytest tests/release/installs.py

The git URL installs the last commit, and the others the working tree.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE_FOLDERS = ("core/anabranch", "backends/anabranch_", "plugins/anabranch_")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANABRANCH_", "PYTHON"))}
    environment["ANABRANCH_CACHE_DIR"] = str(Path(cwd, "cache"))
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The wheels are made from the sdists, as they are for a release."""
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, ROOT / "backends" / "webgpu"):
        run(sys.executable, "-m", "build", "--outdir", folder, project, cwd=folder)
    return lambda pattern: next(folder.glob(pattern))


@pytest.fixture(scope="module")
def sources():
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return {path for path in listed.split("\0") if (ROOT / path).is_file()}


def test_the_sdist_holds_the_whole_project_and_nothing_else(built, sources):
    with tarfile.open(built("anabranch-*.tar.gz")) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == sources | {"PKG-INFO"}


def test_the_wheel_holds_the_packages_and_nothing_else(built, sources):
    with zipfile.ZipFile(built("anabranch-*.whl")) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {path.partition("/")[2] for path in sources if path.startswith(PACKAGE_FOLDERS)}
    assert {name.partition("/")[0] + "/py.typed" for name in names} <= names


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_it_installs_and_runs_the_demo(built, form, tmp_path):
    requirements = {
        "wheel": [built("anabranch-*.whl"), built("anabranch_webgpu-*.whl")],
        "sdist": [built("anabranch-*.tar.gz")],
        "git": [f"git+{ROOT.as_uri()}"],
    }[form]
    home = tmp_path / "environment"
    venv.create(home, with_pip=True)
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=programs)
    run(python, "-m", "pip", "install", "--no-compile", *requirements, cwd=tmp_path)
    anabranch = shutil.which("anabranch", path=programs)

    assert run(python, "-c", "import anabranch; print(anabranch.__file__)", cwd=tmp_path).startswith(str(home))
    listed = json.loads(run(anabranch, "devices", "--json", cwd=tmp_path))
    backends = {backend["name"]: backend["reason"] or "" for backend in listed["backends"]}
    assert set(backends) == {"cpu", "cuda", "opencl", "sim"} | ({"webgpu"} if form == "wheel" else set())
    assert not any("broken" in reason for reason in backends.values())
    assert "cpu:0" in run(anabranch, "demo", cwd=tmp_path)
