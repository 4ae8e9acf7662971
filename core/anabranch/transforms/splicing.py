"""Writes one kernel whose items run the bodies of several in turn, with some of their arrays no longer in memory."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.codegen.checks.lowering import lower_checks
from anabranch.codegen.optimise.scalar_replacement import promote_private_arrays
from anabranch.codegen.optimise.simplifier import simplify
from anabranch.codegen.rewriter import Rewriter
from anabranch.errors import Location
from anabranch.ir.kernel import slots
from anabranch.transforms.addresses import Address, Shape, row_major_strides, splits, unravelled
from anabranch.transforms.specialising import is_watched, within
from anabranch.transforms.summaries import Access, Summary

Mark: TypeAlias = Callable[[Location | None, int], Location | None]
"""Gives a place in the source as one of the launch with some number, so that a debug target can tell whose it is."""

_SHORT_ROW = 16
_PASSING_ON = frozenset({ir.Opcode.NEG, ir.Opcode.SELECT})


# As tuples, places of different kinds could be equal, and one outline would get the kernel of another.
@dataclasses.dataclass(frozen=True)
class InBuffer:
    """Elements that stay in a buffer: its slot, and the position among the parameters of their base."""

    slot: int
    base: int


@dataclasses.dataclass(frozen=True)
class InRegisters:
    """Elements that each item keeps to itself: a number for their array, and their base in it."""

    array: int
    base: int


@dataclasses.dataclass(frozen=True)
class Recomputed:
    """Elements that are computed wherever they are read, by a piece that has one store. `base` is an item of that."""

    piece: Piece
    base: int


Place: TypeAlias = InBuffer | InRegisters | Recomputed | None
"""Where some elements are. Those that are nowhere are never read, and their stores are dropped."""


class Piece(NamedTuple):
    """One body, and what stands for each thing that it names."""

    summary: Summary
    places: tuple[Place, ...]
    """One for each of its bases."""
    parameters: tuple[int, ...]
    """The position among the parameters of each of its used fields."""
    record: int | None = None
    """That of its fault offset, if it may fault and a later piece may too."""


class Outline(NamedTuple):
    """All that a spliced kernel depends on. Its fields are the grid, the parameters and then any fault offset."""

    pieces: tuple[Piece, ...]
    grid: tuple[int, ...]
    elements: tuple[ir.Type, ...]
    parameters: tuple[tuple[ir.Type, ir.Bounds | None], ...]


def splice(outline: Outline, mark: Mark) -> ir.Kernel:
    """The kernel of an outline. The last piece that may fault gives it its sites and its fault offset."""
    summaries = [each for piece in outline.pieces for each in _summaries(piece)]
    last, is_flat = outline.pieces[-1].summary.kernel, all(piece.summary.is_flat for piece in outline.pieces)
    b = ir.KernelBuilder(
        last.name,
        len(outline.grid),
        group=last.group,
        math=next((each.math for each in summaries if each.math), "default"),
        wide=any(each.kernel.wide for each in summaries),
        short_row=0 if is_flat else _short_row(outline.grid),
        index_type=last.index[0].type,
    )
    if not is_flat:  # A flat kernel serves for every size.
        b.index = within(b.index, outline.grid)
    for number, element in enumerate(outline.elements):
        b.buffer(f"array{number}", element)
    for number, (type, bounds) in enumerate(outline.parameters):
        b.field(f"parameter{number}", type, bounds)
    b.sites += next((piece.summary.kernel.sites for piece in outline.pieces[::-1] if piece.summary.may_fault), ())
    skeleton = dataclasses.replace(b.finish(), low_thresholds=any(each.kernel.low_thresholds for each in summaries))
    kernel = _Splicer(skeleton, outline, mark).run()
    if not is_watched(kernel):
        kernel = simplify(promote_private_arrays(kernel))
        _drop_overwritten_stores(kernel.body)
    return dataclasses.replace(
        kernel, abi=kernel.abi._replace(slots=slots(kernel.body, kernel.memories, kernel.faults))
    )


def _short_row(grid: tuple[int, ...]) -> int:
    is_short = len(grid) > 1 and 1 < grid[-1] <= _SHORT_ROW and grid[-1] * grid[-2] <= ir.NARROW_LIMIT
    return grid[-1] if is_short else 0


def _summaries(piece: Piece) -> list[Summary]:
    return [piece.summary, *(place.piece.summary for place in piece.places if isinstance(place, Recomputed))]


def _drop_overwritten_stores(body: ir.Region) -> None:
    """Remove each store of the outermost region whose element is stored again before anything could see it."""
    stored_later: set[tuple[ir.Memory, ir.Value]] = set()
    kept = []
    for statement in reversed(body.statements):
        if isinstance(statement, ir.Store):
            if (statement.memory, statement.index) in stored_later:
                continue
            stored_later.add((statement.memory, statement.index))
        elif not isinstance(statement, ir.Op):
            effects = ir.Region([statement]).effects()
            is_seen = effects.stops or effects.synchronises
            stored_later = {each for each in stored_later if not (is_seen or effects.may_read(each[0]))}
        kept.append(statement)
    body.statements = kept[::-1]


class _Splicer(Rewriter):
    """Fills an empty kernel with the bodies of an outline's pieces."""

    def __init__(self, kernel: ir.Kernel, outline: Outline, mark: Mark) -> None:
        super().__init__(kernel)
        self._outline, self._mark = outline, mark
        self._parameters = kernel.fields[kernel.ndim :]
        self._registers: dict[Hashable, ir.Memory] = {}
        self.stored: dict[int, dict[tuple[int, Shape, int], ir.Value]] = {}
        """For each slot, the values that elements are sure to hold by now: by their base, factors and start."""

    def run(self) -> ir.Kernel:
        grid, kernel, pieces = self._outline.grid, self.kernel, self._outline.pieces
        coordinates = [each for each in kernel.index if grid[each.axis] > 1]
        shape = tuple(grid[each.axis] for each in coordinates)
        for number, piece in enumerate(pieces):
            with self.inside() as body:
                _Body(self, piece, shape, coordinates).copy()
            for statement in body.walk() if is_watched(kernel) else ():
                statement.where = self._mark(statement.where, number)
            if piece.summary.has_checks and number < len(pieces) - 1:
                body = self._going_on_after_faults(body, piece)
            self.current.statements += body.statements
        return dataclasses.replace(kernel, body=self.current, memories=tuple(self.memories))

    def _going_on_after_faults(self, body: ir.Region, piece: Piece) -> ir.Region:
        """The body with its checks as branches, since an item that faults in one launch still runs in the next."""
        record = self.kernel.fault_offset if piece.record is None else self._parameters[piece.record]
        lowered = lower_checks(
            dataclasses.replace(self.kernel, body=body, memories=tuple(self.memories), fault_offset=record)
        )
        self.memories[:] = lowered.memories
        return lowered.body

    def parameter(self, position: int) -> ir.Value:
        return self._parameters[position]

    def register(self, key: Hashable, type: ir.Type) -> ir.Memory:
        if key not in self._registers:
            self._registers[key] = self.allocate(ir.Space.PRIVATE, type, 1, "element")
        return self._registers[key]


class _Body(Rewriter):
    """Copies one piece's body into the spliced kernel, for the item at some coordinates on a grid of some shape."""

    def __init__(self, splicer: _Splicer, piece: Piece, shape: Shape, coordinates: Sequence[ir.Value]) -> None:
        super().__init__(splicer.kernel)
        self.memories, self.current = splicer.memories, splicer.current
        self._splicer, self._piece, self._shape, self._coordinates = splicer, piece, shape, coordinates
        self._outermost = self.current
        self._own_memories: dict[ir.Memory, ir.Memory] = {}
        self._reader: ir.Load | None = None
        """The load whose value the body computes, if it is run for that alone."""
        self._result: ir.Value | None = None

    def copy(self) -> None:
        summary, kernel, left = self._piece.summary, self.kernel, list(self._coordinates)
        old = summary.kernel
        self.bind([old.fields[at] for at in summary.used_fields], map(self._splicer.parameter, self._piece.parameters))
        if old.group:
            self.bind((*old.local_index, *old.group_index), (*kernel.local_index, *kernel.group_index))
        parts = () if summary.is_flat else splits(summary.shape, self._shape) or ()
        for coordinate, extents in zip(summary.coordinates, parts, strict=False):
            self.new[coordinate] = self._sum(None, [(left.pop(0), stride) for stride in row_major_strides(extents)], 0)
        self.splice(old.body)

    def rewrite(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Op) or old in self._piece.summary.needed:
            super().rewrite(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Access):
            super().rewrite_effect(old)
        elif (access := self._piece.summary.accesses.get(old)) is None:
            self._access(old, self._own_memory(old.memory), self.get(old.index))
        else:
            self._rewrite_global(old, access)

    def _rewrite_global(self, old: ir.Access, access: Access) -> None:
        place = self._piece.places[access.base]
        address = access.address.over(self._piece.summary.shape, self._shape)
        if isinstance(old, ir.Store):
            _keep_rounding(self.get(old.value))
        match place:
            case InBuffer():
                self._in_buffer(old, place, address, access)
            case InRegisters(array, base):
                register = self._splicer.register((array, base + address.start), old.memory.element.loaded)
                if isinstance(old, ir.Store):
                    self.store(register, 0, self._as_stored(old))
                elif isinstance(old, ir.Load):
                    self.new[old] = self.load(register, 0)
            case Recomputed(piece, base) if isinstance(old, ir.Load):
                self.new[old] = self._recomputed(old, piece, address._replace(start=address.start + base), access)
            case None if self._reader is not None and isinstance(old, ir.Store):
                self._result = self._as_stored(old)

    def _in_buffer(self, old: ir.Access, place: InBuffer, address: Address, access: Access) -> None:
        """Copy an access to a buffer, unless it loads what this item is sure to have stored."""
        stored, summary = self._splicer.stored.setdefault(place.slot, {}), self._piece.summary
        key = None if address.others or access.trips else (place.base, address.factors, address.start)
        if isinstance(old, ir.Load) and key is not None and key in stored:
            self.new[old] = stored[key]
            return
        index = self._index(address, access, self._splicer.parameter(place.base))
        self._access(old, self.kernel.buffers[place.slot], index)
        if not isinstance(old, ir.Load):
            for other in [each for each in stored if key is None or each == key or each[:2] != key[:2]]:
                del stored[other]
            if isinstance(old, ir.Store) and key and self.current is self._outermost and not summary.may_fault:
                stored[key] = self._as_stored(old)

    def _recomputed(self, old: ir.Load, piece: Piece, item: Address, access: Access) -> ir.Value:
        shape = piece.summary.shape
        if (linear := unravelled(item, shape)) is not None:
            coordinates = [self._index(each, access) for each in linear]
        else:
            number, coordinates = self.max(self._index(item, access), 0), []
            for extent in shape[:0:-1]:
                coordinates.insert(0, self.op(ir.Opcode.MOD, number, extent))
                number = self.op(ir.Opcode.FLOORDIV, number, extent)
            coordinates.insert(0, number)
        body = _Body(self._splicer, piece, shape, coordinates)
        body.current, body._reader = self.current, self._named(old)
        body.copy()
        assert body._result is not None
        return body._result

    def _named(self, old: ir.Load) -> ir.Load:
        """A load that stands nowhere, with the place and the name that a debug target would give to an old one."""
        named = ir.Load(old.memory, old.index)
        named.where = old.where
        named.subscript = old.subscript and old.subscript._replace(indices=self.get_all(old.subscript.indices))
        return named

    def _access(self, old: ir.Access, memory: ir.Memory, index: ir.Value) -> None:
        self.clone(old, (index, *self.get_all(old.args[1:])))
        new = self.current.statements[-1]
        assert isinstance(new, ir.Access)
        new.memory = memory
        if self._reader is not None and self._reader.subscript:  # An input that is unset leaves that element unset.
            new.where, new.subscript = self._reader.where, self._reader.subscript

    def _own_memory(self, old: ir.Memory) -> ir.Memory:
        if old.space is ir.Space.CONSTANT:
            return self.table(old.element, old.data, old.name)
        if old not in self._own_memories:
            self._own_memories[old] = self.allocate(old.space, old.element, old.size, old.name)
        return self._own_memories[old]

    def _index(self, address: Address, access: Access, base: ir.Value | None = None) -> ir.Value:
        values = (*self._coordinates, *self.get_all(access.values))
        terms = zip(values, (term.factor for term in (*address.axes, *address.others)), strict=True)
        return self._sum(base, sorted(terms, key=lambda term: -abs(term[1])), address.start)

    def _sum(self, first: ir.Value | None, terms: Sequence[tuple[ir.Value, int]], constant: int) -> ir.Value:
        type = self.index_type
        parts = [self.mul(self.convert(value, type), factor) for value, factor in terms if factor]
        return functools.reduce(self.add, [*([first] if first else []), *parts, ir.Const(constant, type)])

    def _as_stored(self, old: ir.Store) -> ir.Value:
        """What a load would give after a store: a small integer keeps only its low bits."""
        value, element = self.get(old.value), old.memory.element
        if element is element.loaded:
            return value
        return self.add(self.and_(self.sub(value, element.lowest), (1 << element.bits) - 1), element.lowest)


def _keep_rounding(value: ir.Value) -> None:
    """Keep a stored float from being fused into the sums of whoever now gets it straight from a register."""
    if isinstance(value, ir.Op) and value.type.is_float:
        value.exact |= value.opcode is ir.Opcode.MUL
        for arg in value.args if value.opcode in _PASSING_ON else ():
            _keep_rounding(arg)
