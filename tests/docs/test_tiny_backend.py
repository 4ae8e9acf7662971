"""The backend of "Write a backend" installs as a package of its own, and keeps the suite's rules.

By default this runs the rules that lean most on a backend. ANABRANCH_TEST_WHOLE_SUITE=1 runs them all, in minutes.
"""

import json
import os
import subprocess
import sys

import needs
import pytest
from manual_pages import DOCS, blocks_of

FOLDER = DOCS / "examples" / "tiny_backend"
RULES = (
    *("test_device", "test_memory", "test_queues", "test_first_kernels", "test_capabilities"),
    *("test_control_flow", "test_groups", "test_atomics", "test_faults", "test_state_machine"),
)


def test_the_page_shows_every_file():
    shown = {DOCS / block.detail for block in blocks_of("writing-a-backend.md") if block.mark == "listing"}
    assert shown == {path for path in FOLDER.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.skipif(sys.platform != "linux", reason="the example is for Linux")
def test_it_installs_and_passes_the_suite(tmp_path):
    needs.program("cc", "gcc")
    site, is_whole = tmp_path / "site", bool(os.environ.get("ANABRANCH_TEST_WHOLE_SUITE"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", site, FOLDER], check=True)

    options = ["--device", "tiny", "--examples", "1", "--workers", "1", "--json", "report.json"]
    done = subprocess.run(
        [sys.executable, "-m", "anabranch", "conformance", *options, *(() if is_whole else RULES)],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (device,) = json.loads((tmp_path / "report.json").read_text())["devices"]
    assert (device["backend"], device["conforms"]) == ("tiny", is_whole)
    assert {rule["name"].partition("::")[0] for rule in device["rules"] if rule["outcome"] == "passed"} >= set(RULES)
