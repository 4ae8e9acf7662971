"""Prints each maths function's worst error in ULP on a device, in float32 and float64.

    python tests/backends/worst_errors.py DEVICE COUNT

COUNT arguments are spread over the whole float32 range. Float64, whose reference is slow, gets a hundredth as many.
"""

import sys

import anabranch as ab
from anabranch_conformance.support.maths import decimals, measuring, points


def worst_error(name, dtype, count):
    """On the current device, over the whole range and the special values."""
    samples = (points.spread(name, dtype, count), points.special(name, dtype))
    return max(
        measuring.ulp_errors(measuring.run(name, args), *measuring.reference(name, args)).max() for args in samples
    )


if __name__ == "__main__":
    device, count = sys.argv[1], int(sys.argv[2])
    with ab.device(device):
        for name in decimals.NAMES:
            print(name, f"{worst_error(name, 'float32', count):.2f} {worst_error(name, 'float64', count // 100):.2f}")
