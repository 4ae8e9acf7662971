"""Summaries: what a specialised kernel does, as far as that decides what it can be fused with."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.analysis.linear_facts import LinearSum
from anabranch.codegen.optimise.simplifier import Simplifier, code_size
from anabranch.transforms import boxes
from anabranch.transforms.addresses import Address, Shape, Term, row_major_strides
from anabranch.transforms.boxes import Box
from anabranch.transforms.certain_stores import certain_stores
from anabranch.transforms.specialising import is_watched, tidied, without_last_axis

_EXACT = frozenset({ir.Opcode.SELECT, ir.Opcode.BITCAST, ir.Opcode.CONVERT, ir.Opcode.SATURATE})
"""The operations on floats that no math mode changes."""
_UNKNOWN_TRIPS = 1 << 30
_MOST_CHANNELS = 4
_MOST_UNROLLED = 300


class Base(NamedTuple):
    """The part of an index that the launch's parameters give, such as an array's offset."""

    slot: int
    fields: tuple[tuple[int, int], ...]
    """The position of each field in the sum, with its factor."""


class Access(NamedTuple):
    """An access to one of the launch's buffers."""

    base: int
    """The position in `Summary.bases` of what is added to the address."""
    address: Address
    values: tuple[ir.Value, ...]
    """The value in each of the address's other terms."""
    trips: tuple[int, ...]
    """The most iterations of each loop around it."""


class Footprint(NamedTuple):
    """The bytes that are used from one base, counted from that base."""

    reads: Sequence[Box]
    writes: Sequence[Box]
    overwrites: Sequence[Box]
    """Those that are sure to be written."""


class Summary:
    """A kernel that has been specialised for a grid, with the addresses of its accesses."""

    def __init__(self, kernel: ir.Kernel, grid: tuple[int, ...]) -> None:
        recorder = _Recorder(kernel)
        self.kernel = kernel = tidied(recorder.run())
        self.grid = grid
        self.statements = statements = list(kernel.body.walk())
        self.has_checks = any(
            isinstance(each, ir.Check) or (isinstance(each, ir.Atomic) and each.memory is kernel.faults)
            for each in statements
        )
        self.may_fault = self.has_checks or is_watched(kernel)
        self.coordinates = tuple(each for each in kernel.index if grid[each.axis] > 1)
        self.shape: Shape = tuple(grid[each.axis] for each in self.coordinates)
        """The axes of its addresses: those of the grid, or just one if it `is_flat`."""
        self.bases: list[Base] = []
        self._facts = recorder.facts
        self.accesses = {
            each: self._access(each, *recorder.found[each])
            for each in statements
            if isinstance(each, ir.Access) and each.memory.space is ir.Space.GLOBAL and each.memory is not kernel.faults
        }
        self.needed = self._needed_values()
        """The values that it needs for anything but the linear parts of its addresses."""
        self.footprints = self._footprints()
        self.is_flat = self._can_flatten()
        """Whether only the row-major number of an item matters, so that any grid of that size will do."""
        if self.is_flat and len(self.shape) > 1:
            self.shape = (math.prod(grid),)
            for statement, access in self.accesses.items():
                axes = (Term(access.address.axes[-1].factor, 0, self.shape[0] - 1),)
                self.accesses[statement] = access._replace(address=access.address._replace(axes=axes))

    @functools.cached_property
    def size(self) -> int:
        """About how many statements it adds to a kernel that already has its addresses."""
        return sum(code_size(each) for each in self.statements if not isinstance(each, ir.Op) or each in self.needed)

    @functools.cached_property
    def kinds(self) -> frozenset[type[ir.Statement]]:
        return frozenset(map(type, self.statements))

    @functools.cached_property
    def opcodes(self) -> Counter[ir.Opcode]:
        return Counter(each.opcode for each in self.statements if isinstance(each, ir.Op))

    @functools.cached_property
    def private_bytes(self) -> int:
        return sum(memory.nbytes for memory in self.kernel.memories if memory.space is ir.Space.PRIVATE)

    @functools.cached_property
    def math(self) -> ir.MathMode | None:
        """Its math mode, or None if that makes no difference to it."""
        computing = (each for each in self.statements if isinstance(each, ir.Op | ir.Atomic | ir.Collective))
        inexact = (each for each in computing if getattr(each, "opcode", None) not in _EXACT)
        return self.kernel.math if any(each.args[-1].type.is_float for each in inexact) else None

    @functools.cached_property
    def used_fields(self) -> tuple[int, ...]:
        """The positions of the fields among the `needed` values."""
        return tuple(at for at, field in enumerate(self.kernel.fields) if field in self.needed)

    @functools.cached_property
    def by_pixel(self) -> Summary | None:
        """The same launch with each item doing a whole last axis, if that is as short as a pixel's channels."""
        *grid, channels = self.grid
        is_short = 1 < channels <= _MOST_CHANNELS and channels * len(self.statements) <= _MOST_UNROLLED
        if not (grid and is_short) or self.may_fault or self.kernel.group:
            return None
        return Summary(without_last_axis(self.kernel, channels), tuple(grid))

    @functools.cached_property
    def ungrouped(self) -> Summary:
        """The same launch without groups, if it has them and no item can tell; and otherwise itself."""
        kernel = self.kernel
        if not kernel.group or self.may_fault or kernel.body.effects().synchronises:
            return self
        used = {value for statement in self.statements for value in statement.uses()}
        is_shared = any(memory.space is ir.Space.SHARED for memory in kernel.memories)
        if is_shared or not used.isdisjoint((*kernel.local_index, *kernel.group_index)):
            return self
        return Summary(dataclasses.replace(kernel, group=None, local_index=(), group_index=()), self.grid)

    def _access(
        self, statement: ir.Access, index: LinearSum, bounds: Mapping[ir.Value, ir.Bounds], trips: tuple[int, ...]
    ) -> Access:
        terms, kernel = dict(index.terms), self.kernel
        fields = tuple((at, terms.pop(field)) for at, field in enumerate(kernel.fields) if field in terms)
        base = Base(kernel.buffers.index(statement.memory), fields)
        if base not in self.bases:
            self.bases.append(base)
        axes = tuple(Term(terms.pop(each, 0), *bounds[each]) for each in self.coordinates)
        others = tuple(Term(factor, *bounds[value]) for value, factor in terms.items())
        return Access(self.bases.index(base), Address(index.constant, axes, others), tuple(terms), trips)

    def _needed_values(self) -> set[ir.Value]:
        pending: list[ir.Value] = []
        for statement in self.statements:
            if isinstance(statement, ir.Access) and statement in self.accesses:
                pending += (*statement.args[1:], *self.accesses[statement].values)
                pending += statement.subscript.indices if statement.subscript else ()
            elif not isinstance(statement, ir.Op):
                pending += (*statement.uses(), *getattr(getattr(statement, "subscript", None), "indices", ()))
        needed = set()
        while pending:
            if (value := pending.pop()) not in needed:
                needed.add(value)
                pending += value.args if isinstance(value, ir.Op) else ()
        return needed

    def _footprints(self) -> list[Footprint]:
        found: defaultdict[tuple[int, str], list[Box]] = defaultdict(list)
        for statement, access in self.accesses.items():
            box = access.address.box(statement.memory.element.nbytes)
            found[access.base, "reads"] += [box] * (not isinstance(statement, ir.Store))
            found[access.base, "writes"] += [box] * (not isinstance(statement, ir.Load))
        for store, bounds in () if self.has_checks else certain_stores(self.kernel, self._facts):
            access = self._access(store, self._facts.sum(store.index), bounds, ())
            found[access.base, "overwrites"].append(access.address.box(store.memory.element.nbytes))
        bases = range(len(self.bases))
        return [Footprint(*(boxes.joined(found[base, use]) for use in Footprint._fields)) for base in bases]

    def _can_flatten(self) -> bool:
        kernel, strides = self.kernel, row_major_strides(self.shape)
        if kernel.group or self.may_fault or not self.needed.isdisjoint(self.coordinates):
            return False
        factors = (access.address.factors for access in self.accesses.values())
        is_packed = all(each == tuple(stride * each[-1] for stride in strides) for each in factors)
        return is_packed and (kernel.wide or math.prod(self.grid) <= ir.NARROW_LIMIT)


class _Recorder(Simplifier):
    """Simplifies a kernel, and notes what is known at each access."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.found: dict[ir.Statement, tuple[LinearSum, dict[ir.Value, ir.Bounds], tuple[int, ...]]] = {}
        self._trips: list[int] = []

    def clone(self, old: ir.Statement, args: tuple[ir.Value, ...]) -> None:
        super().clone(old, args)
        if isinstance(old, ir.Access):
            index = self.facts.sum(args[0])
            # Where the facts contradict one another, the access is never reached, and any bounds will do.
            bounds = {value: self.facts.bounds(value) for value in (*index.terms, *self.kernel.index)}
            bounds = {value: (low, max(low, high)) for value, (low, high) in bounds.items()}
            self.found[self.current.statements[-1]] = index, bounds, tuple(self._trips)

    def rewrite(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Loop):
            return super().rewrite(old)
        trips = _UNKNOWN_TRIPS
        if isinstance(old, ir.For):
            start, stop = self.get(old.start), self.get(old.stop)
            most = self.facts.sum_bounds(self.facts.difference(stop, start))[1]
            trips = min(trips, most, self.facts.bounds(stop)[1] - self.facts.bounds(start)[0])
        self._trips.append(max(trips, 0))
        super().rewrite(old)
        self._trips.pop()
        return None
