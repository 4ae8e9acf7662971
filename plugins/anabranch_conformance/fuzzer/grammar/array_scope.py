"""The arrays that a generated statement may use, and views of them in a wanted shape."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.oracle.numbers import Numbers

Extent = int | str
"""A length, or the name of a variable that holds one: a key of `LONGEST`."""
Shape = tuple[Extent, ...]

LONGEST = {"n": 3, "m": 5, "m_or_1": 5}
"""The greatest value of each run-time length, whose least is 0. `n` is an argument, and the others are data."""
SHORT = 9
"""The greatest length of all but one axis of an array."""
LONG = 70
"""A length at which an array no longer fits in registers."""
HELPERS = {
    "bumped": "def bumped(x):\n    x += 1\n    return x",
    "combined": "def combined(x, y):\n    z = x - y\n    z *= 2\n    return z",
    "either": "def either(test, x, y):\n    if test:\n        return x\n    return y",
    "stashed": "def stashed(x):\n    z = ab.private(x.shape, x.dtype)\n    z[...] = x\n    return z",
    "flipped": "def flipped(x):\n    z = np.empty_like(x)\n    z[::-1] = x\n    return z",
    "add_to": "def add_to(x, y):\n    x += y",
}
"""The source of each helper that a kernel may call."""
JITTED = """\
class Jitted:
    def __init__(self, function):
        self.py_func = function

    def __call__(self, *arguments):
        raise NotImplementedError
"""
"""The source of a decorator whose result, like that of `numba.njit`, must be seen through."""
STORAGE = ("int8", "uint8", "int16", "uint16", "float16", "bfloat16")


@dataclass(frozen=True)
class NamedArray:
    """An expression for an array, which gives the same elements each time unless a variable is rebound."""

    text: str
    shape: tuple[int, ...]
    dtype: str
    is_writable: bool = True


def kind_of(dtype: str) -> str:
    """Returns "bool", "int", "float", "complex" or "storage"."""
    return "storage" if dtype in STORAGE else dtype.lstrip("u").rstrip("0123456789")


def spelled(dtype: str) -> str:
    return {"bool": "np.bool_", "bfloat16": "ab.bfloat16"}.get(dtype, f"np.{dtype}")


def longest(extent: Extent) -> int:
    return LONGEST[extent] if isinstance(extent, str) else extent


def depends_on_data(shape: Shape) -> bool:
    """Returns whether an array of this shape can only be viewed, reduced or stored."""
    return "m" in shape or "m_or_1" in shape


@dataclass
class ArrayScope:
    """What is in reach at one place in a kernel. `i` is its item, and `key` an int from 0 to 23 that is data."""

    rng: KernelRandom
    numbers: Numbers
    dtypes: list[str]
    arrays: list[NamedArray] = field(default_factory=list)
    variables: list[NamedArray] = field(default_factory=list)
    """Those of the arrays that may be rebound, and variables that hold numbers."""
    sorted_tables: dict[str, str] = field(default_factory=dict)
    """The name of a sorted array of `LONG` elements, for each real dtype."""
    counters: list[str] = field(default_factory=list)
    helpers: set[str] = field(default_factory=set)
    """The helpers that the kernel calls."""
    is_lazy: bool = False
    """Whether the expression being written has a length that is data, so that no part of it can be kept."""

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Forgets, at the end of the block, what was added or changed in it."""
        before = list(self.arrays), list(self.variables), list(self.counters), self.is_lazy
        yield
        self.arrays, self.variables, self.counters, self.is_lazy = before

    def omits_guard(self) -> bool:
        return self.rng.may_fault and self.rng.chance(0.08)

    def view(self, shape: Shape, sources: list[NamedArray]) -> tuple[str, NamedArray] | None:
        """Returns a view of that shape of one of the sources, and the source, or None if each is too small."""
        rng = self.rng
        whole = [each for each in sources if each.shape == shape]
        if whole and rng.chance(0.6):
            source = rng.choice(whole)
            return source.text, source
        for source in sorted(sources, key=lambda each: rng.random() + 0.5 * (not each.is_writable)):
            for is_transposed in sorted((False, True), key=lambda each: rng.random() + 0.4 * each):
                parts = self._index(shape[::-1] if is_transposed else shape, source.shape)
                if parts is not None:
                    return self._spell(source.text, parts, bool(shape)) + ".T" * (
                        is_transposed and len(shape) > 1
                    ), source
        return None

    def _index(self, shape: Shape, lengths: tuple[int, ...]) -> list[str] | None:
        """Returns the parts of an index that takes that shape out of those lengths, or None if there is none."""
        rng = self.rng
        is_new = [extent == 1 and bool(lengths) and rng.chance(0.5) for extent in shape]
        taken = [extent for extent, new in zip(shape, is_new, strict=True) if not new]
        ways = [
            axes
            for axes in itertools.combinations(range(len(lengths)), len(taken))
            if all(longest(extent) <= lengths[axis] for extent, axis in zip(taken, axes, strict=True))
        ]
        if not ways:
            return None
        extents = dict(zip(rng.choice(ways), taken, strict=True))
        parts = [
            self._slice(extents[axis], length) if axis in extents else self.position(length)
            for axis, length in enumerate(lengths)
        ]
        for axis in itertools.compress(range(len(shape)), is_new):
            kept = [at for at, part in enumerate(parts) if ":" in part or part == "None"]
            parts.insert(kept[axis - 1] + 1 if axis else 0, "None")
        return parts

    def _spell(self, array: str, parts: list[str], is_array: bool) -> str:
        if not parts:
            return array
        rng = self.rng
        if is_array and parts[0] == ":" and rng.chance(0.3):
            parts = ["...", *parts[1:]]
        while parts[1:] and parts[-1] == ":" and parts[0] != "..." and rng.chance(0.7):
            parts = parts[:-1]
        if array.endswith("[i]") and rng.chance(0.7):
            return f"{array[:-1]}, {', '.join(parts)}]"
        return f"{array}[{', '.join(parts)}]"

    def position(self, length: int) -> str:
        """Returns an index on an axis: mostly a constant, since any other moves a small array to memory."""
        rng = self.rng
        if self.omits_guard():
            return f"key % {length + 1}"
        if rng.chance(0.7):
            return str(rng.randrange(-length, length))
        return f"{rng.choice(['key', 'i', 'n', *self.counters * 3])} % {length}" + f" - {length}" * rng.chance(0.2)

    def _slice(self, extent: Extent, length: int) -> str:
        rng = self.rng
        if isinstance(extent, str):
            spare = length - LONGEST[extent]
            start = rng.randint(0, spare)
            forms = [f":{extent}", f"{start}:{start} + {extent}", f"{length} - {extent}:", f"{length} - {extent}:99"]
            forms += [f"-1:-1 - {extent}:-1", *[f":2 * {extent}:2"] * (spare >= LONGEST[extent])]
            if depends_on_data((extent,)):
                forms += [f"key % {spare + 1}:key % {spare + 1} + {extent}"]
            return rng.choice(forms)
        if extent == length and rng.chance(0.7):
            return ":"
        step = rng.choice([each for each in (1, 1, 1, 1, -1, -1, 2, -2, 3) if (extent - 1) * abs(each) < length])
        span = max((extent - 1) * abs(step) + 1, 0)
        first = rng.randint(0, length - span) + (span - 1) * (step < 0)
        wanted, end = range(first, first + extent * step, step), first + extent * step
        starts = (first, first - length, None, 99, -99)
        stops = (end, end - length, end - step + (1 if step > 0 else -1), None, 99, -99)
        ways = [pair for pair in itertools.product(starts, stops) if range(length)[slice(*pair, step)] == wanted]
        bounds = ["" if bound is None else str(bound) for bound in rng.choice(ways)]
        return ":".join(bounds + [str(step)] * (step != 1))
