"""Arguments that cover a function's whole range, and crowd the places where methods tend to fail."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]

BINARY = ("pow", "atan2", "hypot", "fmod")

_NEAR_QUARTER_TURNS = {
    "float32": [252.89820861816406, 52516.43359375, 2709675.5, math.ldexp(16367173, 72)],
    "float64": [45.553093477052, 321307.9594422229, 14461176.67027838, math.ldexp(6381956970095103, 797)],
}
"""Floats that lie unusually close to a multiple of pi / 2, so that nearly all their bits cancel."""


def special(name: str, dtype: str) -> list[Floats]:
    """Returns zeros, infinities, NaN, the ends of the type and small exact numbers, in every combination."""
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.tiny, info.max, 1 - info.epsneg, 1 + info.eps, 1 / info.eps + 1, 2 / info.eps]
    sizes = np.array([0, math.inf, 0.5, 1, 1.5, 2, 3, *ends], dtype)
    values = [math.nan, *sizes, *-sizes]
    rows = itertools.product(values, repeat=2 if name in BINARY else 1)
    return [np.array(column, dtype) for column in zip(*rows, strict=True)]


def spread(name: str, dtype: str, count: int, seed: int = 0) -> list[Floats]:
    """Returns about `count` seeded arguments, shuffled so that ordinary and rare ones share a vector."""
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        columns = [_mixture(random, dtype, count) for _ in range(2 if name in BINARY else 1)]
        if name == "pow":
            columns = [np.concatenate(parts) for parts in zip(columns, _powers(random, dtype, count), strict=True)]
        if name in ("sin", "cos", "tan"):
            turns = np.rint(np.exp2(random.uniform(0, 42, count // 8)))
            columns = [np.concatenate([*columns, turns * (math.pi / 2), _NEAR_QUARTER_TURNS[dtype]])]
        order = random.permutation(len(columns[0]))
        return [column[order].astype(dtype) for column in columns]


def _mixture(random: np.random.Generator, dtype: str, count: int) -> Floats:
    """Returns numbers of both signs: from the whole range, near 1, and from the ranges that reductions end in."""
    info, each = np.finfo(dtype), count // 10
    parts = [
        np.exp2(random.uniform(info.minexp - info.nmant, info.maxexp, 2 * each)),
        np.exp2(random.uniform(-40, 40, each)),
        np.exp2(random.uniform(-8, 8, each)),
        1 + np.exp2(random.uniform(-info.nmant, 0, each)) * random.choice([-1, 1], each),
        *(random.uniform(0, top, each) for top in (1, 2, 7, 30, 1.2 * info.maxexp)),
    ]
    mixture: Floats = np.concatenate(parts) * random.choice([-1, 1, 1], 10 * each)
    return mixture


def _powers(random: np.random.Generator, dtype: str, count: int) -> tuple[Floats, Floats]:
    """Returns bases, and exponents that take the result all over the range. A negative base gets a whole exponent."""
    info = np.finfo(dtype)
    bases = np.concatenate([_mixture(random, dtype, count // 2), random.uniform(0.6, 1.5, count // 2)]).astype(dtype)
    exponents = random.uniform(info.minexp - info.nmant - 5, info.maxexp + 5, len(bases)) / np.log2(abs(bases))
    return bases, np.where(bases < 0, np.rint(exponents), exponents)
