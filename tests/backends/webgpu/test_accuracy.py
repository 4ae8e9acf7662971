"""The maths functions on Mesa's software adapter. As a script, it prints the table in docs/webgpu.md."""

import sys

import pytest

import anabranch as ab
from anabranch_conformance.maths import decimals, measuring, points


def worst_error(name, dtype, count):
    """In ULP, over the whole range and the special values."""
    samples = (points.spread(name, dtype, count), points.special(name, dtype))
    return max(
        measuring.ulp_errors(measuring.run(name, args), *measuring.reference(name, args)).max() for args in samples
    )


@pytest.mark.usefixtures("webgpu")
@pytest.mark.parametrize("name", decimals.NAMES)
def test_each_function_is_within_4_ulp(name):
    assert worst_error(name, "float32", 20_000) <= 4
    assert worst_error(name, "float64", 100) <= 4


if __name__ == "__main__":
    count = int(sys.argv[1])
    with ab.device("webgpu"):
        for name in decimals.NAMES:
            print(name, f"{worst_error(name, 'float32', count):.2f} {worst_error(name, 'float64', count // 100):.2f}")
