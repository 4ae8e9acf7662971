"""Finds or makes the specialisation of a kernel for each target, shape of grid and set of argument types."""

from __future__ import annotations

import functools
import math
import warnings
from collections import Counter
from collections.abc import Callable, Hashable

from anabranch import frontend, ir
from anabranch.codegen import settings
from anabranch.errors import UnsupportedError, user_location
from anabranch.frontend import FieldSource, Guard, Source, Translation
from anabranch.ir import folding
from anabranch.kernels import grids, guards, reductions
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.grids import Grid
from anabranch.kernels.native.variants import Native
from anabranch.kernels.options import KernelOptions
from anabranch.kernels.specialisation import PythonSpecialisation, Specialisation, remember
from anabranch.runtime.base import layouts
from anabranch.spi import Backend, Target

RECOMPILES_BEFORE_WARNING = 4
_LOW_NARROW_LIMIT = 300
"""The stand-in for `ir.NARROW_LIMIT` under low thresholds, as a number of items."""


def grid_signature(grid: Grid) -> tuple[int, bool, bool, int, int]:
    """All about a grid that compiled code may depend on.

    That is its dimensions, whether it is wide, whether it is one item, and its short row: with the usual thresholds,
    and with low ones.
    """
    usual, low = (layouts.short_row(grid, low_threshold=is_low) for is_low in (False, True))
    if low and low * grid[-2] > ir.NARROW_LIMIT:
        usual = low = 0
    return len(grid), max(folding.fold(grid)) > ir.NARROW_LIMIT, max(grid) == 1, usual, low


class SpecialisationCache:
    """The specialisations of one kernel.

    It has no lock for a fork or an interrupt to leave held: racing threads meet in `compile_kernel`.
    """

    def __init__(self, source: Source, options: KernelOptions) -> None:
        self._source = source
        self._options = options
        self._native = dict(options.native)
        self._known: dict[Hashable, Specialisation] = {}
        self._guarded: dict[Hashable, dict[tuple[FieldSource, ...], tuple[int, ...]]] = {}
        """For each set of types, the sets of fields that have been compiled in, each with its latest values."""
        self._reshaped: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._has_updates = False
        """Whether a grid of one item needs a specialisation of its own, in which reductions are plain updates."""

    def get(self, grid: Grid, arguments: Arguments, backend: Backend, target: Target) -> Specialisation:
        """The specialisation that fits, made from the present values of globals, or the present native source."""
        if native := self._native.get(backend.name):
            return self._get_native(native, len(grid), arguments, backend, target)
        if self._source.is_stub:
            others = f", and its native source is for {' and '.join(self._native)}" if self._native else ""
            raise UnsupportedError(
                f"the kernel {self._source.name} has no code for {target.backend}, since its body is `...`{others}",
                code="no-body",
                hint="write the body in Python; one that does nothing is `pass`",
            )
        grids.require_whole(grid, self._options.group)
        chosen = settings.current()
        ndim, wide, one_item, *short_rows = grid_signature(grid)
        wide, short_row = wide or arguments.wide, short_rows[chosen.low_thresholds]
        if chosen.low_thresholds and "int64" in target.capabilities:
            wide = wide or math.prod(grid) > _LOW_NARROW_LIMIT
        key = (backend, target, ndim, wide, short_row, arguments.types, chosen)
        recompiles: Counter[str] = Counter()
        sample = functools.partial(guards.sample, arguments)
        if known := self._find((key, one_item and self._has_updates), sample):
            changed = known.changed()
            if changed is None:
                return known
            recompiles = known.recompiles + Counter([changed])
            self._warn_if_frequent(changed, recompiles[changed], "pass it as an argument instead")
        translation = self._translate(ndim, wide, short_row, arguments, target)
        translation.kernel.optimise, translation.kernel.low_thresholds = chosen.optimise, chosen.low_thresholds
        updates = reductions.count_every_item(translation, target, one_item)
        self._has_updates |= bool(updates)
        kind = PythonSpecialisation
        if chosen.check and not target.debug:
            from anabranch.kernels.checking_mode import CheckingModeSpecialisation

            kind = CheckingModeSpecialisation
        made = kind(self._source, translation, backend, target)
        made.recompiles, made.updates = recompiles, updates
        return self._keep(self._guarded_key((key, one_item and self._has_updates), translation.guards), made, known)

    def _find(self, key: Hashable, sample: Callable[[FieldSource], int]) -> Specialisation | None:
        """A known specialisation whose guards a launch passes. It is stale only if all such are."""
        keys = [(key, fields, tuple(map(sample, fields))) for fields in list(self._guarded.get(key, ()))]
        found = [known for each in keys if (known := self._known.get(each))]
        return next((known for known in found if known is found[-1] or known.changed() is None), None)

    def _guarded_key(self, key: Hashable, compiled_in: tuple[Guard, ...]) -> Hashable:
        """The key of a new specialisation. This counts the values that each guard has had, and warns of many."""
        fields, values = tuple(guard.source for guard in compiled_in), tuple(guard.value for guard in compiled_in)
        forms = remember(self._guarded, key, {})
        changed = [
            guard.name
            for guard, last in zip(compiled_in, forms.get(fields, values), strict=True)
            if guard.value != last
        ]
        forms[fields] = values
        for name in changed[:1]:
            self._reshaped[name] += 1
            advice = "an array in it needs that for its shape, so slice a larger one, or reduce or store the expression"
            self._warn_if_frequent(name, self._reshaped[name], advice)
        return key, fields, values

    def _keep(self, key: Hashable, made: Specialisation, stale: Specialisation | None) -> Specialisation:
        """Keep a new specialisation, unless a racing thread has kept one meanwhile, which may be compiled already."""
        if stale is not None and self._known.get(key) is stale:
            self._known.pop(key, None)
        return remember(self._known, key, made)

    def _get_native(
        self, native: Native, ndim: int, arguments: Arguments, backend: Backend, target: Target
    ) -> Specialisation:
        from anabranch.kernels.native.specialisation import NativeSpecialisation

        key = (backend, target, ndim, arguments.types)
        known = self._known.get(key)
        if known is None or known.changed():
            made = NativeSpecialisation(self._source, self._options, native, ndim, arguments, backend, target)
            known = self._keep(key, made, known)
        known.check(arguments)
        return known

    def _translate(self, ndim: int, wide: bool, short_row: int, arguments: Arguments, target: Target) -> Translation:
        if wide and "int64" not in target.capabilities:
            raise UnsupportedError(
                f"without 64-bit integers, no grid or array may reach past {ir.NARROW_LIMIT} elements",
                code="launch-too-large",
                hint="split the work into several launches",
            )
        chosen = self._options
        options = frontend.Options(chosen.group, chosen.math, chosen.float_type, chosen.checked, wide, short_row)
        return frontend.translate(
            self._source, arguments.types, ndim, options, target, functools.partial(guards.sample, arguments)
        )

    def _warn_if_frequent(self, name: str, count: int, advice: str) -> None:
        if count < RECOMPILES_BEFORE_WARNING or name in self._warned:
            return
        self._warned.add(name)
        place = user_location() or self._source.location
        message = f"the kernel {self._source.name} has been recompiled {count} times because {name} changed; {advice}"
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)
