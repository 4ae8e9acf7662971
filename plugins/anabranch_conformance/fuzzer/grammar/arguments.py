"""The arguments of a generated kernel: arrays in any layout, cells that belong to one item, and scalars."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.scope import AtomicTarget, BlockScope, InputArray, OwnedCells
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, loaded_type
from anabranch_conformance.samples import Buffer, View
from anabranch_conformance.support.capabilities import INTEGERS

_FILLS = ("small", "small", "small", "runs", "ramp", "wide", "edges", "edges")


class ArgumentSet:
    """Adds arguments to a scope, and keeps their values. Scalars can be drawn again for another launch."""

    def __init__(self, scope: BlockScope, grid: tuple[int, ...]) -> None:
        self.scope = scope
        self.grid = grid
        self.arrays: dict[str, View] = {}
        self.scalars: dict[str, Callable[[], Any]] = {}
        self._rng = scope.rng
        self._dtypes = self._rng.sample(self._rng.dtypes, min(self._rng.choice((1, 2, 2, 3, 5)), len(self._rng.dtypes)))
        self._strided = self._rng.choice((0, 0, 0.3, 0.8))
        self._scattered = self._rng.choice((0, 0.3, 0.8))

    def some_dtype(self) -> str:
        return self._rng.choice(self._dtypes)

    def dtype_for(self, type_: type) -> str:
        """Returns a dtype of the device that holds every value of `type_`."""
        numbers = self._rng.numbers
        name = np.dtype({int: numbers.int_type, float: numbers.float_type}.get(type_, type_)).name
        return name if name in self._rng.dtypes else "int32"

    def has_atomics(self, dtype: str) -> bool:
        return dtype.endswith("32") or (dtype.endswith("64") and "atomics64" in self._rng.numbers.capabilities)

    def safe_fill(self, dtype: str, fill: str) -> str:
        """Returns `fill`, or another if it would give floats on which this device's results are open."""
        numbers = self._rng.numbers
        if "float" not in dtype or numbers.is_ieee or fill in ("ramp", "shuffled"):
            return fill
        return "quarters" if fill == "edges" or not numbers.rounds_exactly else fill

    def add_int(self, low: int, high: int) -> SourceNode:
        value = self.scope.fix("n", (low, high), uniform=True)
        self.scalars[str(value)] = lambda: self._rng.choice((low, high, *self._rng.choices(range(low, high + 1), k=4)))
        return value

    def add_huge_int(self) -> None:
        """Adds an int near a power of two.

        In some launches it is small, so one compiled kernel meets both sides of 32 bits.
        """
        value = self.scope.fix("n", self._rng.any_int, uniform=True)
        self.scalars[str(value)] = lambda: indices.near_boundary(self.scope) if self._rng.chance(0.75) else 5

    def add_scalar(self) -> None:
        rng = self._rng
        dtype = self.some_dtype()
        weak = dtype.startswith("float") and rng.chance(0.4)
        value = SourceNode(float if weak else loaded_type(dtype), rng.name("s"))
        self.scope.values.append(value)
        self.scope.uniform.append(value)

        def draw() -> Any:
            scalar = Buffer(dtype, (1,), self.safe_fill(dtype, "edges"), rng.getrandbits(30)).build()[0]
            return float(scalar) if weak else scalar

        self.scalars[str(value)] = draw

    def add_source(self, fill: str | None = None) -> None:
        """Adds an input array, mostly of about the grid's shape."""
        rng = self._rng
        if rng.chance(0.75):
            scale, halo = rng.choice((1, 1, 1, 1, 2, 3)), rng.choice((0, 0, 0, 1, 2, 9, -1))
            shape = (*(max(length + halo, 1) for length in self.grid[:-1]), max(self.grid[-1] * scale + halo, 1))
            shape = shape[-rng.choice((1, 2, 3, 3)) :]
        else:
            shape = tuple(rng.choice((1, 2, 5, 16, 37)) for _ in range(rng.choice((1, 1, 2))))
        dtype = self.some_dtype()
        self.scope.sources.append(InputArray(self._add_array("a", dtype, shape, fill), dtype, shape))

    def add_atomic_target(self) -> None:
        rng = self._rng
        dtype = rng.choice([each for each in ("int32", *rng.dtypes) if self.has_atomics(each)])
        shape = rng.choice(((1,), (4,), (19,), (3, 5), self.grid[-1:]))
        name = self._add_array("tally", dtype, shape, "ramp")
        self.scope.atomic_targets.append(AtomicTarget(InputArray(name, dtype, shape), self.some_atomic(dtype)))

    def some_atomic(self, dtype: str) -> str:
        return self._rng.choice(["add", "add", "min", "max"] + ["and", "or", "xor"] * ("int" in dtype))

    def add_cells(self, dtype: str, *, readable: bool) -> OwnedCells:
        """Adds an output, in which no two items share an element."""
        rng = self._rng
        *rows, column = map(str, self.scope.coordinates)
        mapping = rng.pick(_ROW_MAPPINGS) if rng.chance(self._scattered) else in_order
        last, length, slots = mapping(self, column, self.grid[-1])
        parts, shape = [*rows, last], [*self.grid[:-1], length]
        if slots == 1 and rng.chance(self._scattered / 3):
            slots, axis = rng.randint(2, 4), rng.choice((0, len(parts)))
            parts.insert(axis, "{0}")
            shape.insert(axis, slots)
        if parts[1:] == [column] and length == self.grid[-1] and slots == 1 and rng.chance(0.25):
            parts, shape = [f"{parts[0]} * {shape[1]} + {parts[1]}"], [math.prod(shape)]
        elif rng.chance(self._scattered / 4):
            parts, shape = parts[::-1], shape[::-1]
        name = self._add_array("out", dtype, tuple(shape))
        return OwnedCells(f"{name}[{', '.join(parts)}]", dtype, slots, readable)

    def add_alias(self, cells: OwnedCells) -> OwnedCells:
        """Adds a second name for the same cells."""
        name, _, index = cells.template.partition("[")
        alias = self._rng.name("alias")
        self.arrays[alias] = self.arrays[name]
        return replace(cells, template=f"{alias}[{index}")

    def add_interleaved(self) -> OwnedCells:
        """Adds an input and an output that are the even and the odd columns of one allocation."""
        dtype = self.some_dtype()
        buffer = Buffer(
            dtype, (*self.grid[:-1], 2 * self.grid[-1]), self.safe_fill(dtype, "small"), self._rng.getrandbits(30)
        )
        source, output = self._rng.name("a"), self._rng.name("out")
        for start, name in enumerate((source, output)):
            self.arrays[name] = View(buffer, (*[slice(None)] * (len(self.grid) - 1), slice(start, None, 2)))
        self.scope.sources.append(InputArray(source, dtype, self.grid))
        return OwnedCells(f"{output}[{', '.join(map(str, self.scope.coordinates))}]", dtype)

    def add_permutation(self, length: int) -> str:
        name = self._rng.name("order")
        dtype = self._rng.choice([each for each in self._rng.dtypes if each in INTEGERS and "8" not in each])
        self.arrays[name] = View(Buffer(dtype, (length,), "shuffled", self._rng.getrandbits(30)))
        return name

    def _add_array(self, prefix: str, dtype: str, shape: tuple[int, ...], fill: str | None = None) -> str:
        """Adds an array in a random layout, and returns its name. Padding around the view shows a store that strays."""
        rng = self._rng
        strided = rng.chance(self._strided)
        transposed = strided and len(shape) > 1 and rng.chance(0.3)
        lengths, slices = [], []
        for axis, length in enumerate(shape[::-1] if transposed else shape):
            step = rng.choice((1, 1, 2, 3, -1, -1, -2)) if strided else 1
            before, after = (rng.choice((0, 1, 3)), rng.choice((0, 5))) if axis == len(shape) - 1 else (0, 0)
            extent = (length - 1) * abs(step) + 1
            lengths.append(before + extent + after)
            ends = (before, before + extent) if step > 0 else (before + extent - 1, before - 1 if before else None)
            slices.append(slice(*ends, step))
        name = rng.name(prefix)
        buffer = Buffer(dtype, tuple(lengths), self.safe_fill(dtype, fill or rng.choice(_FILLS)), rng.getrandbits(30))
        self.arrays[name] = View(buffer, tuple(slices), transposed)
        return name


RowMapping = tuple[str, int, int]
"""The mapping of a row of items to an output's last axis: the index, the axis's length, and each item's slots."""


def in_order(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    too_short = arguments.scope.omits_guard()
    return column, max(width - arguments.scope.rng.randint(1, 9), 1) if too_short else width, 1


def backwards(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    return arguments.scope.rng.choice((f"{width - 1} - {column}", f"-1 - {column}", f"~{column}")), width, 1


def offset(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    """Shifts the row by a run-time int, so that the index may go from negative to positive inside it."""
    return f"{column} + {arguments.add_int(-width, 3)}", width + 3, 1


def interleaved(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    slots = arguments.scope.rng.randint(2, 4)
    return f"{slots} * {column} + {{0}}", slots * width, slots


def rotated(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    return f"({column} + {arguments.add_int(-width, 2 * width)}) % {arguments.add_int(width, width)}", width, 1


def permuted(arguments: ArgumentSet, column: str, width: int) -> RowMapping:
    return f"{arguments.add_permutation(width)}[{column}]", width, 1


_ROW_MAPPINGS = {backwards: 2.0, offset: 2.0, interleaved: 2.0, rotated: 1.5, permuted: 2.0}
