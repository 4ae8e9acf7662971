"""ab.algorithms on halves and complex numbers. Each line is longer than a chunk on any device."""

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

LENGTH = 4200


@pytest.mark.needs("small-ints")
def test_halves_are_summed_in_float32():
    """In float16 the total would stop at 2048."""
    total = ab.algorithms.sum(ab.asarray(np.ones(LENGTH, np.float16)))
    np.testing.assert_array_equal(total.numpy(), np.float16(LENGTH), strict=True)


def test_the_running_sums_of_complex_numbers():
    numbers = np.random.default_rng(0).integers(-9, 9, 2 * LENGTH).astype(np.float32).view(np.complex64)
    np.testing.assert_array_equal(ab.algorithms.cumsum(ab.asarray(numbers)).numpy(), np.cumsum(numbers), strict=True)
