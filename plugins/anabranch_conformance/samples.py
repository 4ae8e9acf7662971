"""Data for rules: the edge values of each dtype, and seeded arrays that can be written down in a line."""

from __future__ import annotations

import importlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EDGE_INTEGERS = (0, 1, 2, 3, 7, 11, 31, 32, 33, 63, 64, 255, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1)
_EDGE_FLOATS = (0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 7.75, 255.9, 65536.5, 2.0**31, 2.0**32, 2.0**63, 2.0**64)


def edge_values(dtype: Any) -> NDArray[Any]:
    """Returns the values of `dtype` at which arithmetic and conversions tend to go wrong."""
    resolved = np.dtype(dtype)
    if resolved.kind == "b":
        return np.array([False, True])
    if resolved.kind == "f":
        info = np.finfo(resolved)
        sizes = np.array([*_EDGE_FLOATS, info.smallest_subnormal, info.smallest_normal, info.max, math.inf], resolved)
        return np.concatenate([sizes, -sizes, np.array([math.nan], resolved)])
    low, high = int(np.iinfo(resolved).min), int(np.iinfo(resolved).max)
    values = {low, low + 1, high // 2 + 1, high - 1, high, *_EDGE_INTEGERS, *(-value for value in _EDGE_INTEGERS)}
    return np.array(sorted(value for value in values if low <= value <= high), resolved)


@dataclass(frozen=True)
class Buffer:
    """The recipe for an allocation's seeded contents. `fill` names one of the cases in `_elements`."""

    dtype: str
    shape: tuple[int, ...]
    fill: str
    seed: int

    def build(self) -> NDArray[Any]:
        random = np.random.default_rng(self.seed)
        if self.dtype.startswith("complex"):
            part = replace(self, dtype=np.finfo(np.dtype(self.dtype)).dtype.name, shape=(*self.shape, 2))
            return part.build().view(self.dtype).reshape(self.shape).copy()
        if self.dtype.endswith("float16"):
            half = importlib.import_module("ml_dtypes").bfloat16 if self.dtype == "bfloat16" else np.float16
            with np.errstate(over="ignore"):
                return replace(self, dtype="float32").build().astype(half)
        return self._elements(random, math.prod(self.shape)).astype(self.dtype).reshape(self.shape).copy()

    def _elements(self, random: np.random.Generator, count: int) -> NDArray[Any]:
        match self.fill:
            case "zeros":
                return np.zeros(count)
            case "ramp":
                return np.arange(count)
            case "shuffled":
                return random.permutation(count)
            case "chains":  # Each element is an earlier place, or the end of a list: -1, or if unsigned 0.
                places = np.arange(count)
                earlier = np.maximum(places - random.integers(1, 12, count), 0)
                return np.where((places == 0) | (random.random(count) < 0.3), -("u" not in self.dtype), earlier)
            case "offsets":  # Where each row of a sparse matrix begins. The last is at most 8 * count + 150.
                lengths = random.integers(0, 9, count) + 150 * (np.arange(count) == random.integers(2 * count))
                return np.cumsum(lengths)
            case "small":
                return self._small(random, count)
            case "sorted":  # Some are equal.
                return np.sort(self._small(random, count).round())
            case "quarters":  # Their sums and products are exact.
                return random.integers(-40, 41, count) / 4
            case "runs":  # Whole vectors then agree on a condition, and some do not.
                return np.repeat(self._small(random, count), random.integers(1, 80, count))[:count]
            case "wide":
                return self._wide(random, count)
            case "edges":
                edges = random.choice(edge_values(self.dtype), count)
                return np.where(random.random(count) < 0.4, edges, self._small(random, count))
        raise ValueError(f"there is no fill named {self.fill!r}")

    def _small(self, random: np.random.Generator, count: int) -> NDArray[Any]:
        kind = np.dtype(self.dtype).kind
        low, high = {"b": (0, 2), "u": (0, 24), "i": (-12, 13), "f": (-120, 121)}[kind]
        values = random.integers(low, high, count)
        return np.array(values / 10 if kind == "f" else values, self.dtype)

    def _wide(self, random: np.random.Generator, count: int) -> NDArray[Any]:
        if np.dtype(self.dtype).kind == "f":
            return random.standard_normal(count) * 10.0 ** random.integers(-3, 11, count)
        return np.asarray(random.integers(-(2**63), 2**63, count) >> random.choice([0, 0, 30, 32, 63], count))


@dataclass(frozen=True)
class View:
    """An array argument: `buffer[slices]`, perhaps transposed. Views of equal buffers share one allocation."""

    buffer: Buffer
    slices: tuple[slice, ...] = ()
    transposed: bool = False

    def of(self, allocation: Any) -> Any:
        """Returns this view of a host or device array that holds the buffer."""
        view = allocation[self.slices] if self.slices else allocation
        return view.T if self.transposed else view
