"""`np.linalg` on small matrices, against NumPy, with repeated, zero and badly scaled values."""

import numpy as np
import pytest

from anabranch_conformance.support.capabilities import require_dtypes
from anabranch_conformance.support.maths import matrices

COUNT = 40


def require_floats(device, dtype):
    require_dtypes(device, np.finfo(dtype).dtype, f"int{np.finfo(dtype).bits}")


def over(bound, errors):
    return {name: error for name, error in errors.items() if not error <= bound}


@pytest.mark.parametrize(("size", "dtype"), [(3, "float32"), (2, "float64")])
def test_svd_and_eigh(device, size, dtype):
    require_floats(device, dtype)
    assert not over(16, matrices.decomposition_errors(size, dtype, COUNT))
    if "ieee-specials" in device.capabilities:
        places = [(i, j, value) for i in range(size) for j in range(i + 1) for value in (np.nan, np.inf, -np.inf)]
        a = np.tile(np.eye(size, dtype=dtype), (len(places), 1, 1))
        for matrix, (i, j, value) in zip(a, places, strict=True):
            matrix[i, j] = value
        assert all(np.isnan(result).all() for result in matrices.decomposed(a, a.copy()))


@pytest.mark.parametrize(("size", "dtype"), [(3, "float32")])
def test_det_inv_and_solve(device, size, dtype):
    require_floats(device, dtype)
    assert not over(16, matrices.elimination_errors(size, dtype, COUNT))
    if "ieee-specials" in device.capabilities:
        a = np.random.default_rng(0).normal(size=(7, size, size)).astype(dtype)
        a[0], a[1], a[2, 0], a[3, :, -1], a[4, 0], a[5, -1] = 0, 1, 0, 0, a[4, 1], 2 * a[5, 0]
        a[6].flat = range(1, size * size + 1)
        det, inv, x = matrices.eliminated(a, np.ones((7, size), dtype))
        assert not det.any()
        assert not np.isfinite(inv).any()
        assert not np.isfinite(x).any()
