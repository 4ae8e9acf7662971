"""Reductions that leave NaNs out, against NumPy."""

import numpy as np
import pytest

import anabranch as ab

ALL = (np.nansum, np.nanprod, np.nanmean, np.nanmin, np.nanmax)


def reduce_each_way(a, n, out, functions: ab.Const):
    for k, function in enumerate(functions):
        out[k, :4] = function(a, axis=1)
        out[k, 4] = function(a[:, :n])
        out[k, 5] = function(a[1:2, :3] * a[1, 2], 1, keepdims=True)[0, 0]
        out[k, 6] = function(a[0, :3]).dtype == function(a[0, :n]).dtype == np.float64


@pytest.mark.filterwarnings("ignore:(All-NaN|Mean of empty)")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.int32])
def test_nans_are_left_out(dtype):
    a = (np.random.default_rng(0).uniform(1, 2.2, (4, 9)) * (1 + 0.5j if dtype is np.complex64 else 1)).astype(dtype)
    if dtype is not np.int32:
        a[0, 0] = a[1, 1] = a[2, -1] = a[3] = np.nan
    functions = ALL[:3] if dtype is np.complex64 else ALL
    found, expected = np.zeros((2, len(functions), 7), complex)
    ab.kernel(reduce_each_way)[1](a, 5, found, functions)
    reduce_each_way(a, 5, expected, functions)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_no_elements_give_the_neutral_number_or_nan():
    @ab.kernel
    def of_nothing(a, n, out):
        out[:] = np.nansum(a[:n]), np.nanprod(a[:n]), np.nanmean(a[:n])

    of_nothing[1](np.ones(3), 0, out := np.empty(3))
    np.testing.assert_array_equal(out, [0, 1, np.nan])
