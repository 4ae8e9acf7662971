"""Runs the suite as a user does, in another process, with the faulty backends installed."""

import functools
import importlib
import os
import subprocess
import sys
from pathlib import Path

from anabranch_conformance.runner.collection import rule_files


def run_python(folder, *arguments, **variables):
    info = folder / "site" / "faulty-1.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[anabranch]\nfaulty = faulty_backends\n")
    path = os.pathsep.join(
        [str(info.parent), str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    )
    environment = {**os.environ, "PYTHONPATH": path, "COLUMNS": "200", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def conformance(folder, *arguments, **variables):
    return run_python(folder, "-m", "anabranch", "conformance", *arguments, **variables)


@functools.cache
def rules_of_the_suite():
    """Returns the name of each rule, without its parameters."""
    return {
        f"{file}::{name}"
        for file, path in rule_files().items()
        for name in vars(importlib.import_module(f"anabranch_conformance.rules.{path.parent.name}.{file}"))
        if name.startswith("test_")
    }
