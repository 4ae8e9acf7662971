"""Small matrices of the kinds on which methods tend to fail, and the errors of what a device makes of them."""

from __future__ import annotations

import itertools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import anabranch as ab

Stack: TypeAlias = NDArray[Any]
"""Matrices or vectors, along the first axis."""


def transposed(a: Stack) -> Stack:
    return a.swapaxes(1, 2)


def _orthogonal(random: np.random.Generator, count: int, size: int) -> Stack:
    return np.asarray(np.linalg.qr(random.normal(size=(count, size, size)))[0])


def _with_values(random: np.random.Generator, values: Stack, symmetric: bool) -> Stack:
    """Returns matrices that have these singular values. Symmetric ones have them, with any signs, as eigenvalues."""
    u, v = (_orthogonal(random, *values.shape) for _ in range(2))
    signs = random.choice([-1, 1], values.shape)
    return np.asarray((u * (values * signs)[:, None]) @ transposed(u if symmetric else v))


def to_decompose(size: int, dtype: str, count: int, symmetric: bool = False) -> Stack:
    """Returns `count` matrices of each kind: random, with repeated or zero values, graded, and very large or small."""
    random, info, shape = np.random.default_rng(size), np.finfo(dtype), (count, size, size)
    patterns = list(itertools.combinations_with_replacement([0, float(info.eps), 1e-4, 1, 1 + 1e-5], size))
    spectra = np.array(patterns)[np.arange(count) % len(patterns)]
    grades = np.exp2(random.uniform(-info.maxexp / 5, info.maxexp / 5, (2, count, size, 1)))
    kinds = [
        random.normal(size=shape),
        random.integers(-1, 2, shape) * (np.arange(count) > 0)[:, None, None],
        _with_values(random, spectra, symmetric),
        np.eye(size) * random.permuted(spectra, axis=1)[:, None],
        np.eye(size) + random.normal(size=shape) * np.exp2(random.uniform(-info.nmant - 3, 0, (count, 1, 1))),
        random.normal(size=shape) * grades[0] * transposed(grades[0 if symmetric else 1]),
        random.uniform(-1, 1, shape) * np.exp2(np.linspace(info.minexp + 30, info.maxexp - 3, count))[:, None, None],
    ]
    a = np.concatenate(kinds).astype(dtype)
    return np.tril(a) + transposed(np.tril(a, -1)) if symmetric else a


def to_invert(size: int, dtype: str, count: int) -> tuple[Stack, Stack, Stack]:
    """Returns matrices `m`, and powers of two for their rows and their columns. The test is on `rows * m * columns`.

    Some need pivots, some have repeated or tiny singular values, and some are scaled over most of the range.
    """
    random, info, shape = np.random.default_rng(size), np.finfo(dtype), (count, size, size)
    smallest = np.exp2(random.uniform(8 - info.nmant, 0, (count, 1)))
    kinds = [
        random.normal(size=shape),
        np.eye(size)[random.permuted(np.tile(np.arange(size), (count, 1)), axis=1)]
        + random.normal(size=shape) * float(info.eps),
        _with_values(random, np.where(random.random((count, size)) * np.arange(size) < 0.5, 1, smallest), False),
        *(random.normal(size=shape) for _ in range(3)),
    ]
    m = np.concatenate(kinds)
    if np.dtype(dtype).kind == "c":
        m = m * np.exp(1j * random.uniform(0, 7, (len(m), size, 1)) + 1j * random.uniform(0, 7, (len(m), 1, size)))
    rows, columns, reach = np.zeros((len(m), size, 1), int), np.zeros((len(m), 1, size), int), info.maxexp - 28
    rows[3 * count : 4 * count] = random.integers(-reach, reach, (count, 1, 1))
    rows[4 * count : 5 * count] = random.integers(-reach, reach, (count, size, 1))
    columns[5 * count :] = random.integers(-reach, reach, (count, 1, size))
    return m.astype(dtype), np.exp2(rows), np.exp2(columns)


def _largest(a: Stack) -> Stack:
    """Returns the largest magnitude in each matrix or vector."""
    return np.asarray(abs(a).reshape(len(a), -1).max(axis=1))


def _widened(a: Stack) -> Stack:
    return a.astype(np.result_type(a.dtype, np.longdouble))


def _in_epsilons(errors: dict[str, Stack], dtype: str) -> dict[str, float]:
    return {name: float(error.max() / np.finfo(dtype).eps) for name, error in errors.items()}


def decomposition_errors(size: int, dtype: str, count: int) -> dict[str, float]:
    """Returns the worst errors of `svd` and `eigh` on the current device, in epsilons.

    Those of the values and of the product are relative to the matrix's norm. Values in the wrong order are an error.
    """
    a, b = to_decompose(size, dtype, count), to_decompose(size, dtype, count, symmetric=True)
    u, s, vt, w, q = decomposed(a, b)
    assert (np.diff(s, append=0) <= 0).all(), "singular values must descend to no less than zero"
    assert (np.diff(w) >= 0).all(), "eigenvalues must ascend"
    errors = {}
    for name, matrix, left, values, right, expected in (
        ("svd", a, _widened(u), s, _widened(vt), np.linalg.svdvals(a.astype(float))),
        ("eigh", b, _widened(q), w, transposed(_widened(q)), np.linalg.eigvalsh(b.astype(float))),
    ):
        norm = np.maximum(_largest(expected), np.finfo(dtype).tiny)
        squares = np.stack([transposed(left) @ left, right @ transposed(right)], axis=1)
        errors[f"{name} values"] = _largest(values - expected) / norm
        errors[f"{name} product"] = _largest((left * values[:, None]) @ right - matrix) / norm
        errors[f"{name} orthogonality"] = _largest(squares - np.eye(size))
    return _in_epsilons(errors, dtype)


def elimination_errors(size: int, dtype: str, count: int) -> dict[str, float]:
    """Returns the worst relative errors of `det`, `inv` and `solve` on the current device, in epsilons.

    The scaling of rows and columns is undone first. All but the residual are divided by the condition number.
    """
    m, rows, columns = to_invert(size, dtype, count)
    b, info = np.random.default_rng(0).normal(size=m.shape[:2]).astype(dtype), np.finfo(dtype)
    det, inv, x = eliminated((m * rows * columns).astype(dtype), (b * rows[..., 0]).astype(dtype))
    inv, x = inv * transposed(columns) * transposed(rows), x * columns[:, 0]
    m = m.astype(np.result_type(dtype, float))
    condition, inverse, solution = np.linalg.cond(m), np.linalg.inv(m), np.linalg.solve(m, b[..., None])[..., 0]
    exponent = (np.log2(rows).sum(axis=(1, 2)) + np.log2(columns).sum(axis=(1, 2))).astype(int)
    power = exponent + np.linalg.slogdet(m).logabsdet / np.log(2)
    is_normal = (power > info.minexp + 2) & (power < info.maxexp - 2)
    det, exponent = det[is_normal], exponent[is_normal]
    det = np.ldexp(det.real.astype(float), -exponent) + 1j * np.ldexp(det.imag.astype(float), -exponent)
    errors = {
        "det": abs(det / np.linalg.det(m[is_normal]) - 1) / condition[is_normal],
        "inv": _largest(inv - inverse) / _largest(inverse) / condition,
        "solve": _largest(x - solution) / _largest(solution) / condition,
        "residual": _largest((_widened(m) @ x[..., None])[..., 0] - b) / _largest(abs(m).sum(axis=2)) / _largest(x),
    }
    return _in_epsilons(errors, dtype)


def _svd_and_eigh(a: Any, b: Any, u: Any, s: Any, vt: Any, w: Any, q: Any) -> None:
    i = ab.index()
    u[i], s[i], vt[i] = np.linalg.svd(a[i])
    w[i], q[i] = np.linalg.eigh(b[i])


def _det_inv_and_solve(a: Any, b: Any, det: Any, inv: Any, x: Any) -> None:
    i = ab.index()
    det[i], inv[i], x[i] = np.linalg.det(a[i]), np.linalg.inv(a[i]), np.linalg.solve(a[i], b[i])


def decomposed(a: Stack, b: Stack) -> list[Stack]:
    """Returns the three parts of the `svd` of `a`, and the two of the `eigh` of `b`, from the current device."""
    results = [np.zeros(a.shape[:rank], a.dtype) for rank in (3, 2, 3, 2, 3)]
    ab.kernel(_svd_and_eigh)[len(a)](a, b, *results)
    return results


def eliminated(a: Stack, b: Stack) -> list[Stack]:
    """Returns the determinants, the inverses and the solutions, from the current device."""
    results = [np.zeros(a.shape[:rank], a.dtype) for rank in (1, 3, 2)]
    ab.kernel(_det_inv_and_solve)[len(a)](a, b, *results)
    return results
