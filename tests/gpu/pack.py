"""Makes a folder that runs the steps for a GPU on a machine with no network and no build tools.

    python tests/gpu/pack.py FOLDER
    bash FOLDER/run [--list] [--out DIR] [STEP...]

That machine needs Python 3.12 with numpy, ml_dtypes, llvmlite, pluggy, click, rich, pytest, hypothesis and cupy.
`run` uses the one that PYTHON names, or else python3. It installs every wheel in FOLDER/wheels, so others may be put
there.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECTS = ROOT, ROOT / "backends/webgpu"
SOURCES = "tests/gpu", "tests/benchmarks"
RUN = """\
#!/usr/bin/env bash
exec "${PYTHON:-$(command -v python3 || echo python)}" "$(dirname "${BASH_SOURCE[0]}")/tests/gpu/run.py" "$@"
"""


def pack(folder):
    """It may be an earlier pack, whose wheels of other projects stay."""
    if folder.exists() and not (folder.is_dir() and (_is_pack(folder) or not any(folder.iterdir()))):
        raise SystemExit(f"{folder} holds something else: name a new or an empty folder")
    with tempfile.TemporaryDirectory() as built:
        _build_wheels(built)
        for old in folder.glob("wheels/anabranch*.whl"):
            old.unlink()
        (folder / "wheels").mkdir(parents=True, exist_ok=True)
        for wheel in Path(built).glob("*.whl"):
            shutil.copy(wheel, folder / "wheels")
    shutil.rmtree(folder / "tests", ignore_errors=True)
    for source in SOURCES:
        shutil.copytree(ROOT / source, folder / source, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "commit.txt").write_text(f"anabranch at {_commit()}\n")
    (folder / "run").write_text(RUN, newline="\n")
    (folder / "run").chmod(0o755)


def _is_pack(folder):
    return (folder / "commit.txt").is_file() and (folder / "wheels").is_dir() and (folder / "run").is_file()


def _build_wheels(into):
    for project in PROJECTS:
        if importlib.util.find_spec("hatchling"):
            command = ["hatchling", "build", "--target", "wheel", "--directory", into]
        else:
            command = ["pip", "wheel", "--no-deps", "--wheel-dir", into, "."]
        built = subprocess.run([sys.executable, "-m", *command], cwd=project, capture_output=True, text=True)
        if built.returncode:
            raise SystemExit(f"{built.stdout}{built.stderr}could not build {project}; it needs: pip install hatchling")


def _commit():
    try:
        found = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    except OSError:
        return "an unknown commit"
    return found.stdout.strip() or "an unknown commit"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder.resolve()
    if any(folder.is_relative_to(ROOT / source) for source in SOURCES):
        parser.error(f"{folder} is inside what is packed: name a folder elsewhere")
    try:
        pack(folder)
    except OSError as error:
        parser.error(f"cannot make {folder}: {error.strerror}")
    nbytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"{folder} has {nbytes / 1e6:.1f} MB. On the machine with the GPU: bash {folder.name}/run")


if __name__ == "__main__":
    main()
