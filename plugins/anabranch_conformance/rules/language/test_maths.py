"""Each maths function in both widths: its error over the whole range, its special values and its exact results."""

import numpy as np
import pytest

from anabranch_conformance.support.capabilities import FLOATS, require_dtypes
from anabranch_conformance.support.maths import points
from anabranch_conformance.support.maths.decimals import NAMES
from anabranch_conformance.support.maths.measuring import assert_within, on_host, reference, run

every_function = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(params=FLOATS)
def dtype(request, device):
    require_dtypes(device, request.param)
    return request.param


def bound(device, name):
    if name == "fmod":
        return 0
    return 4 if device.backend == "cpu" else 16


@every_function
@pytest.mark.needs("ieee-specials")
def test_error_over_the_whole_range(device, name, dtype):
    # The float64 reference is slow, and so is a device that interprets its kernels.
    count = 500 if dtype == "float64" or device.backend == "sim" else 20_000
    args = points.spread(name, dtype, count)
    assert_within(bound(device, name), name, args, run(name, args), reference(name, args))


@every_function
@pytest.mark.needs("ieee-specials")
def test_special_values(device, name, dtype):
    args = points.special(name, dtype)
    got, want = run(name, args), reference(name, args)
    assert_within(bound(device, name), name, args, got, want)
    # C99 fixes these to the bit: what zeros, infinities and NaN give, if that is a whole number.
    fixed = np.any([~np.isfinite(arg) | (arg == 0) for arg in args], axis=0) & np.isin(abs(want[0]), [0, 1, 2])
    np.testing.assert_array_equal(got[fixed], want[0][fixed])


@every_function
def test_ordinary_arguments_are_roughly_right_on_any_device_in_fast_mode(name, dtype):
    x = np.linspace(0.05, 0.95, 37, dtype=dtype) + (name == "acosh")
    args = [x, np.full_like(x, 0.37)] if name in points.BINARY else [x]
    np.testing.assert_allclose(run(name, args, "fast"), on_host(name, args), rtol=2e-3, atol=1e-3)
