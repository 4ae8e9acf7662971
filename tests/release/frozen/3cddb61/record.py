"""Writes this folder's artefacts, and `expected.json`. It is run once, by the release, from the repository's root:

mkdir old && git archive 3cddb61 | tar -x -C old
PYTHONPATH=old/core:old/backends:old/backends/webgpu:old/plugins python tests/release/frozen/3cddb61/record.py

It needs every backend, with NVRTC for `cuda`, and a C compiler.
"""

import importlib
import json
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anabranch as ab

HERE = Path(__file__).resolve().parent
RELEASE = Path(ab.__file__).resolve().parents[2]
PAGES = (
    *("algorithms", "arrays", "debugging", "devices", "flows", "index", "interop", "kernels", "launching"),
    *("migrating", "modules", "native", "scopes", "streams", "testing", "tracing", "tuning", "tutorial"),
)
PUBLIC_MODULES = (
    *("anabranch", "anabranch.algorithms", "anabranch.random"),
    *("anabranch.spi", "anabranch.spi.ir", "anabranch.spi.codegen"),
    *("anabranch_conformance", "anabranch_dask", "anabranch_trace"),
)


def write_pickles(name, *makers):
    """Writes a dictionary of pickles, so that one that fails to load hides no other."""
    pickles = {key: pickle.dumps(value, 4) for make in makers for key, value in make().items()}
    (HERE / name).write_bytes(pickle.dumps(pickles, 4))


def public_functions_and_classes():
    from observe import find

    found = {f"{path}.{name}": find(f"{path}.{name}") for path in PUBLIC_MODULES for name in find(path).__all__}
    is_ours = re.compile("anabranch").match
    return {
        name: value
        for name, value in found.items()
        if callable(value) and is_ours(value.__module__) and name.endswith(f".{value.__name__}")
    }


def write_programs():
    """The examples of each page of the manual, as one script. They are no modules of ours, so they are kept as text."""
    sys.path.append(str(RELEASE / "tests" / "docs"))
    blocks_of = importlib.import_module("manual_pages").blocks_of
    (HERE / "programs").mkdir(exist_ok=True)
    for page in PAGES:
        blocks = [block.text for block in blocks_of(f"{page}.md") if block.language == "python" and not block.mark]
        (HERE / "programs" / f"{page}.txt").write_text("\n\n".join(blocks), "utf-8")


def observed(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, HERE / "observe.py", *arguments]
        environment = {**os.environ, "ANABRANCH_CACHE_DIR": folder}
        done = subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    assert "Traceback" not in done.stdout, done.stdout
    return json.loads(done.stdout)


def main():
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
    os.chdir(HERE)
    samples = runpy.run_path("samples.py", run_name="samples")  # By a relative path, since kernels store theirs.
    write_pickles("values.pickle", samples["values"], samples["dask_values"])
    write_pickles("references.pickle", public_functions_and_classes)
    (HERE / "modules").mkdir(exist_ok=True)
    samples["export_modules"](HERE / "modules")
    write_programs()
    tiny = RELEASE / "docs" / "examples" / "tiny_backend" / "anabranch_tiny"
    shutil.copytree(tiny, HERE / "site" / tiny.name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(RELEASE / "tests" / "release" / "public_names.txt", HERE)

    subjects = ["values", "references", "plugin"]
    subjects += [f"modules {backend}" for backend in samples["TARGETS"]]
    subjects += [f"program {page}" for page in PAGES]
    lines = []
    for subject in subjects:
        items = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in observed(*subject.split()).items()]
        lines.append(f' "{subject}": {{\n' + ",\n".join(items) + "\n }")
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
