"""The maths functions on Mesa's software adapter, which the suite's rules skip since it lacks `ieee-specials`."""

import runpy
from pathlib import Path

import pytest

from anabranch_conformance.support.maths import decimals

worst_error = runpy.run_path(str(Path(__file__).parents[1] / "worst_errors.py"))["worst_error"]


@pytest.mark.usefixtures("webgpu")
@pytest.mark.parametrize("name", decimals.NAMES)
def test_each_function_is_within_4_ulp(name):
    assert worst_error(name, "float32", 20_000) <= 4
    assert worst_error(name, "float64", 100) <= 4
