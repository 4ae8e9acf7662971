"""A generated program, which is a Python script, and the names that both the model and the device give it."""

from __future__ import annotations

import functools
import linecache
import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

FILE_PREFIX = "<program "


@dataclass(frozen=True)
class Script:
    """A program in the public API.

    Besides `ab`, `np` and the stages, it may use `data` and `permutation`; `flow` and `fuse`, which fuse or do not;
    and `look()`, which reads back every array that its global variables hold.
    """

    source: str
    optimiser: str = ""
    """Words to add to `ANABRANCH_OPTIMISER`."""

    @functools.cached_property
    def code(self) -> CodeType:
        return compile(self.source, f"{FILE_PREFIX}{zlib.crc32(self.source.encode()):08x}>", "exec")

    def execute(self, names: dict[str, Any]) -> None:
        """Runs it in `names`, with its lines where an error can find them."""
        file = self.code.co_filename
        linecache.cache[file] = (len(self.source), None, self.source.splitlines(keepends=True), file)
        try:
            exec(self.code, names)
        finally:
            del linecache.cache[file]
            names.clear()  # Its functions and its globals are a cycle, which would keep its arrays.


def held_in(names: Mapping[str, Any], kinds: tuple[type, ...]) -> Iterator[tuple[str, Any]]:
    """Yields each array among a script's globals, or in a dict there, with its name."""
    for name, value in names.items():
        if isinstance(value, kinds):
            yield name, value
        elif isinstance(value, dict) and name != "__builtins__":
            yield from ((f"{name}[{key!r}]", each) for key, each in value.items())


def data(seed: int, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Returns seeded host data. Floats use every bit of their fractions, so that a missed rounding shows."""
    rng, count = np.random.default_rng(seed), math.prod(shape)
    kind = np.dtype(dtype).kind
    values: NDArray[Any] = rng.uniform(-90, 90, count) if kind in "fc" else rng.integers(-200, 1000, count)
    if kind == "c":
        values = values + 1j * rng.uniform(-90, 90, count)
    return np.array((values & 1 if kind == "b" else values).astype(dtype).reshape(shape))


def permutation(count: int) -> NDArray[np.int32]:
    return np.random.default_rng(count).permutation(count).astype(np.int32)
