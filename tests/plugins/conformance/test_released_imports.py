"""Code that was written against commit 3cddb61 still finds what it imports from the package."""

import pkgutil
import runpy
from pathlib import Path

import pytest

NAMES = {
    "autoload": "ab_device",
    "commands": "anabranch_commands",
    "long_run": "main",
    "oracle": "Fault Outcome UnspecifiedError run",
    "plugin": "device",
    "probing": "ROW check_expressions check_like_python check_values faulting_line refusal result_arrays usable",
    "sameness": "assert_same",
}


@pytest.mark.parametrize("module", NAMES)
def test_a_module_keeps_its_names(module):
    for name in NAMES[module].split():
        assert pkgutil.resolve_name(f"anabranch_conformance.{module}:{name}")


def test_a_script_that_the_fuzzer_printed_still_runs():
    runpy.run_path(str(Path(__file__).with_name("released_reproducer.txt")))
