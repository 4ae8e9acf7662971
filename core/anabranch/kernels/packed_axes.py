"""Indexes arrays by the folded axis of a grid itself, where their leading axes are packed just as the grid's are.

`x[ab.index()]` then costs what it does on three axes: its leading indices are neither worked out nor checked.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from anabranch import ir
from anabranch.codegen.rewriter import Rewriter
from anabranch.frontend import Path, Translation
from anabranch.ir.folding import KEPT_AXES
from anabranch.kernels.grids import Grid

_FEWEST_WORTH_COMPILING = 1 << 15, 32
"""The fewest items for which it is worth another compilation: as a rule, and with low thresholds."""


def packed(translation: Translation, grid: Grid, arrays: Mapping[Path, Any]) -> frozenset[Path]:
    """The arrays whose leading axes this launch is to take as one. Their strides may count elements or bytes."""
    kernel = translation.kernel
    if kernel.group or not kernel.optimise or math.prod(grid) < kernel.threshold(*_FEWEST_WORTH_COMPILING):
        return frozenset()
    leading = grid[:-KEPT_AXES]
    return frozenset([path for path, array in arrays.items() if _is_packed(array.shape, array.strides, leading)])


def _is_packed(shape: Grid, strides: Grid, leading: Grid) -> bool:
    if shape[: len(leading)] != leading:
        return False
    step = strides[len(leading) - 1]
    for axis in range(len(leading) - 1, 0, -1):
        step *= leading[axis]
        if strides[axis - 1] != step and leading[axis - 1] > 1:
            return False
    return True


def merge_axes(translation: Translation, paths: frozenset[Path]) -> Translation:
    """The translation for launches in which these arrays are packed."""
    kernel = translation.kernel
    return translation._replace(kernel=dataclasses.replace(kernel, body=_Merger(translation, paths).body()))


class _Sum(NamedTuple):
    """An integer that adds up some `index * stride`, each of a leading axis of a packed array, and the `rest`."""

    terms: tuple[tuple[Path, int], ...]
    rest: ir.Value


class _Merger(Rewriter):
    """Copies a body. Where a sum has the terms of all the leading axes of an array, one term replaces them."""

    def __init__(self, translation: Translation, paths: frozenset[Path]) -> None:
        super().__init__(kernel := translation.kernel)
        self._count = len(translation.axes) - KEPT_AXES
        own = kernel.fields[kernel.ndim + len(translation.fields) :]
        self._extents, lasts = own[: self._count], own[self._count : 2 * self._count]
        self._last_fields = dict[ir.Value, int]((field, axis) for axis, field in enumerate(lasts))
        self._axis_of: dict[ir.Value, int] = {}
        """The old values that are the item's index on a folded axis."""
        self._strides: dict[ir.Value, tuple[Path, int]] = {}
        self._sums: dict[ir.Value, _Sum] = {}
        for (path, part, axis), field in zip(translation.fields, kernel.fields[kernel.ndim :], strict=False):
            if path in paths and axis < self._count and part == "extent":
                self.new[field] = self._extents[axis]
            elif path in paths and axis < self._count and part == "stride":
                self._strides[field] = path, axis

    def body(self) -> ir.Region:
        with self.inside() as body:
            for field, axis in self._last_fields.items():
                self.new[field] = self.sub(self._extents[axis], 1)
            self.splice(self.kernel.body)
        return body

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        first, last = old.args[0], old.args[-1]
        if old.opcode is ir.Opcode.MIN and last in self._last_fields:
            self._axis_of[old] = self._last_fields[last]
        elif old.opcode is ir.Opcode.WRAP and first in self._axis_of:
            self._axis_of[old] = self._axis_of[first]
        elif old.opcode is ir.Opcode.MUL and last in self._strides:
            if self._axis_of.get(first) == self._strides[last][1]:
                self._sums[old] = _Sum((self._strides[last],), ir.Const(0, old.type))
        elif old.opcode is ir.Opcode.ADD and (first in self._sums or last in self._sums):
            return self._added(old)
        return super().rewrite_op(old)

    def _added(self, old: ir.Op) -> ir.Value:
        a, b = (self._sums.get(arg) or _Sum((), self.get(arg)) for arg in old.args)
        terms, rest = tuple(sorted(a.terms + b.terms)), self.add(a.rest, b.rest)
        path = terms[0][0]
        if terms != tuple((path, axis) for axis in range(self._count)):
            if len(terms) < self._count:
                self._sums[old] = _Sum(terms, rest)
            return super().rewrite_op(old)
        stride = next(field for field, term in self._strides.items() if term == terms[-1])
        return self.add(rest, self.mul(self.kernel.index[0], stride))
