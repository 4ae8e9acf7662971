"""Imports the programs in docs/examples, which find `common` beside them."""

import importlib
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "docs" / "examples"


def load(name):
    sys.path.insert(0, str(FOLDER))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(str(FOLDER))


def skip_if_simulated(device):
    if device.backend == "sim":
        pytest.skip("too many steps for the simulator")
