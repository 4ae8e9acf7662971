"""Small matrices of the kinds on which methods tend to fail, and the errors of what a device makes of them."""

from __future__ import annotations

import itertools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
        _with_values(random, np.where(random.random((count, size)) < 0.5, 1, smallest), False),
        *(random.normal(size=shape) for _ in range(3)),
    ]
    m = np.concatenate(kinds)
    if np.dtype(dtype).kind == "c":
        m = m * np.exp(1j * random.uniform(0, 7, (len(m), size, 1)) + 1j * random.uniform(0, 7, (len(m), 1, size)))
    rows, columns, reach = np.zeros((len(m), size, 1), int), np.zeros((len(m), 1, size), int), info.maxexp - 28
    rows[3 * count : 4 * count] = random.integers(-reach, reach, (count, 1, 1))
    rows[4 * count : 5 * count] = random.integers(-reach, reach, (count, size, 1))
    columns[5 * count :] = random.integers(-reach // 2, reach // 2, (count, 1, size))
    return m.astype(dtype), np.exp2(rows), np.exp2(columns)


def largest(a: Stack) -> Stack:
    """Returns the largest magnitude in each matrix or vector."""
    return np.asarray(abs(a).reshape(len(a), -1).max(axis=1))


def _widened(a: Stack) -> Stack:
    return a.astype(np.result_type(a.dtype, np.longdouble))


def decomposition_errors(a: Stack, u: Stack, values: Stack, vt: Stack, expected: Stack) -> dict[str, float]:
    """Returns the worst errors of `a = u @ diag(values) @ vt`, in epsilons. The first two are relative to the norm."""
    norm, identity = np.maximum(largest(expected), np.finfo(a.dtype).tiny), np.eye(a.shape[1])
    u, vt = _widened(u), _widened(vt)
    errors = {
        "values": largest(values - expected) / norm,
        "product": largest((u * values[:, None]) @ vt - a) / norm,
        "orthogonality": np.maximum(largest(transposed(u) @ u - identity), largest(vt @ transposed(vt) - identity)),
    }
    return {name: float(error.max() / np.finfo(a.dtype).eps) for name, error in errors.items()}


def elimination_errors(m: Stack, b: Stack, det: Stack, inv: Stack, x: Stack) -> dict[str, float]:
    """Returns the worst relative errors of a determinant, an inverse and a solution, once their scaling is undone.

    They are in epsilons, and all but the residual are divided by the condition number. A `det` of NaN is left out.
    """
    eps = np.finfo(m.dtype).eps
    m = m.astype(np.result_type(m.dtype, np.float64))
    condition, inverse, solution = np.linalg.cond(m), np.linalg.inv(m), np.linalg.solve(m, b[..., None])[..., 0]
    residual = (_widened(m) @ x[..., None])[..., 0] - b
    errors = {
        "det": (abs(det / np.linalg.det(m) - 1) / condition),
        "inv": largest(inv - inverse) / largest(inverse) / condition,
        "solve": largest(x - solution) / largest(solution) / condition,
        "residual": largest(residual) / (largest(abs(m).sum(axis=2)) * largest(x)),
    }
    return {name: float(error.max() / eps) for name, error in errors.items()}
