"""The compiled forms of one kernel: one for each target, shape of grid and set of argument types."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable
from typing import TypeVar

from anabranch import compiler, ir
from anabranch.compiler import Source, Translation
from anabranch.errors import UnsupportedError, user_location
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.grids import Grid
from anabranch.kernels.launcher import Launcher
from anabranch.kernels.options import KernelOptions
from anabranch.runtime import layouts
from anabranch.runtime.operations import Program
from anabranch.runtime.programs import compile_kernel
from anabranch.spi import Backend, Binary, Driver, Target

RECOMPILES_BEFORE_WARNING = 4
_KEPT = 256

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V) -> V:
    """Keep a value, or return the one that a racing thread kept. A full cache starts again, from the disk's."""
    if len(cache) >= _KEPT:
        cache.clear()
    return cache.setdefault(key, value)


def grid_kind(grid: Grid) -> tuple[int, bool, int]:
    """All about a grid that compiled code may depend on: its dimensions, whether it is wide, and its short row."""
    short_row = layouts.short_row(grid)
    if short_row and short_row * grid[-2] > ir.NARROW_LIMIT:
        short_row = 0
    return len(grid), max(grid) > ir.NARROW_LIMIT, short_row


class Specialisation:
    def __init__(self, translation: Translation, binary: Binary, recompiles: Counter[str]) -> None:
        self.translation = translation
        self.binary = binary
        self.recompiles = recompiles
        """How often each global's change has made a new one of these."""
        self.launchers: dict[Hashable, Launcher] = {}
        self._programs: dict[Driver, Program] = {}

    def program(self, driver: Driver) -> Program:
        kernel = self.translation.kernel
        return self._programs.get(driver) or remember(
            self._programs, driver, Program(driver, self.binary, kernel.abi, kernel.sites)
        )


class Specialisations:
    """It has no lock for a fork or an interrupt to leave held: racing threads meet in `compile_kernel`."""

    def __init__(self, source: Source, options: KernelOptions) -> None:
        self._source = source
        self._options = options
        self._known: dict[Hashable, Specialisation] = {}
        self._warned: set[str] = set()

    def get(self, grid: Grid, arguments: Arguments, backend: Backend, target: Target) -> Specialisation:
        """The one that fits, compiled against the present values of the kernel's globals."""
        ndim, wide, short_row = grid_kind(grid)
        wide = wide or arguments.wide
        key = (backend, target, ndim, wide, short_row, arguments.types)
        recompiles: Counter[str] = Counter()
        if known := self._known.get(key):
            changed = known.translation.changed()
            if changed is None:
                return known
            recompiles = known.recompiles + Counter([changed])
            self._warn_if_frequent(changed, recompiles[changed])
        translation = self._translate(ndim, wide, short_row, arguments, target)
        made = Specialisation(translation, compile_kernel(translation.kernel, backend, target), recompiles)
        self._known.pop(key, None)
        return remember(self._known, key, made)

    def _translate(self, ndim: int, wide: bool, short_row: int, arguments: Arguments, target: Target) -> Translation:
        if self._source.is_stub:
            raise UnsupportedError(
                f"the kernel {self._source.name} has no code for {target.backend}, since its body is `...`",
                code="no-body",
                hint="write the body in Python; one that does nothing is `pass`",
            )
        if wide and "int64" not in target.capabilities:
            raise UnsupportedError(
                f"without 64-bit integers, no grid or array may reach past {ir.NARROW_LIMIT} elements",
                code="launch-too-large",
                hint="split the work into several launches",
            )
        chosen = self._options
        options = compiler.Options(chosen.group, chosen.math, chosen.float_type, chosen.checked, wide, short_row)
        return compiler.translate(self._source, arguments.types, ndim, options, target)

    def _warn_if_frequent(self, name: str, count: int) -> None:
        if count < RECOMPILES_BEFORE_WARNING or name in self._warned:
            return
        self._warned.add(name)
        place = user_location() or self._source.location
        message = (
            f"the kernel {self._source.name} has been recompiled {count} times because {name} changed; "
            "pass it as an argument instead"
        )
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)
