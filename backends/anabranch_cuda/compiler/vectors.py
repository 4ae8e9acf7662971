"""The pass "join-accesses", which turns a thread's accesses to adjacent elements into vectors of up to 128 bits.

It follows coarsening with adjacent items, so a thread's first item is a multiple of their number. A vector must be
aligned to its size. The rest of what that takes, such as an aligned pointer and whole vectors in a row's stride, is
left for the host to test at each launch.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from anabranch.spi import codegen, ir

_VECTOR_BYTES = 16
_MOST_ITEMS = 8
_SHORTEST_STENCIL_ROW = 512
"""A stencil's thread at either end of a row runs its items one by one, and holds up its warp. Few warps should."""
_DEEPEST = 12

Terms: TypeAlias = Counter[ir.Value | None]
"""A sum, as the factor of each value in it. That of None is the constant."""


class VectorAccess(ir.Access):
    """A copy between adjacent elements of a buffer, from `index` on, and all of a private array."""

    def __init__(self, memory: ir.Memory, index: ir.Value, cells: ir.Memory, is_store: bool) -> None:
        self.memory, self.args, self.cells, self.is_store = memory, (index,), cells, is_store

    @property
    def effects(self) -> ir.Effects:  # type: ignore[override]
        source, target = (self.cells, self.memory) if self.is_store else (self.memory, self.cells)
        return ir.Effects((source,), (target,))


class _Vector(NamedTuple):
    """The accesses that become one, each with its place in the vector, in the order in which they were made."""

    lanes: dict[ir.Access, int]
    width: int


class Joiner:
    """The pass for one kernel. It changes nothing unless neighbouring threads still make neighbouring accesses."""

    def __init__(self, items: int) -> None:
        self._items = items
        self._vectors: dict[ir.Statement, _Vector] = {}
        self.multiples: dict[ir.Field, int] = {}
        """The number of which each field must be a multiple."""
        self.alignments: dict[ir.Memory, int] = {}
        """The bytes to which each buffer's pointer must be aligned."""
        self.shortest_row = 0

    def as_pass(self) -> codegen.Pass:
        multiples = self.multiples

        class Vectors(codegen.Interpreter):
            """Runs vector accesses, and refutes a misaligned one in a launch whose fields the host would accept."""

            def execute(self, statement: ir.Statement) -> None:
                if not isinstance(statement, VectorAccess):
                    return super().execute(statement)
                index, cells = self.get(statement.index), statement.cells
                is_accepted = not any(self.get(field) % multiple for field, multiple in multiples.items())
                if is_accepted and any(place % cells.size for place in self.active(index)):
                    self.refute("a vector access is not aligned")
                for lane in range(cells.size):
                    place, number = ir.Variable(statement.index.type), ir.Const(lane, ir.Type.I32)
                    self.define(place, index + lane)
                    pair = (cells, number), (statement.memory, place)
                    source, target = pair if statement.is_store else pair[::-1]
                    self.execute(value := ir.Load(*source))
                    self.execute(ir.Store(target[0], target[1], value))
                return None

        return codegen.Pass("join-accesses", lambda kernel, _: self._join(kernel), optional=True, interpreter=Vectors)

    def _join(self, kernel: ir.Kernel) -> ir.Kernel:
        first, regions = kernel.index[-1], list(_outside_loops(kernel.body))
        # Pointers to different types that may overlap keep their order only through scalar, volatile accesses.
        has_mixed_types = len({memory.element for memory in kernel.buffers if memory.may_alias}) > 1
        for run in (run for region in regions for run in _runs(region, first)):
            if not (has_mixed_types and next(iter(run)).memory.may_alias):
                self._choose(run, first)
        along_row = _along_row(kernel)
        loaded = {each.memory for each in self._vectors if isinstance(each, ir.Load)}
        for access in (each for region in regions for each in region.statements if isinstance(each, ir.Access)):
            if access.index in along_row and access not in self._vectors:
                if not isinstance(access, ir.Load) or access.memory not in loaded:
                    return kernel
                self.shortest_row = _SHORTEST_STENCIL_ROW if kernel.ndim > 1 else 0  # Its neighbour's vector has it.
        return _Emitter(kernel, self._vectors).run() if self._vectors else kernel

    def _choose(self, run: dict[ir.Access, int], first: ir.Value) -> None:
        """Cut a run into the widest vectors that can be aligned. Elements that fill none stay as they are."""
        some = next(iter(run))
        terms = {term: factor for term, factor in _terms_of(some.index).items() if term is not None and factor}
        terms[first] *= self._items
        fields = {term: _field_in(term) for term in terms}
        width = math.gcd(_VECTOR_BYTES // some.memory.element.nbytes, *(terms[t] for t in terms if not fields[t]))
        for start in sorted({place - place % width for place in run.values()}) if width > 1 else ():
            lanes = {access: place - start for access, place in run.items() if 0 <= place - start < width}
            if len(set(lanes.values())) == width:
                self._vectors.update(dict.fromkeys(lanes, _Vector(lanes, width)))
                nbytes = width * some.memory.element.nbytes
                self.alignments[some.memory] = max(self.alignments.get(some.memory, 1), nbytes)
                for term, field in fields.items():
                    if field and terms[term] % width:
                        self.multiples[field] = max(self.multiples.get(field, 1), width // math.gcd(width, terms[term]))


def items_for_vectors(kernel: ir.Kernel) -> int:
    """The adjacent items that fill a vector of the widest elements along a row, or 0 if no access runs along it."""
    along_row = _along_row(kernel)
    accesses = (each for each in kernel.body.walk() if isinstance(each, ir.Access) and each.index in along_row)
    widest = max((access.memory.element.nbytes for access in accesses), default=0)
    return widest and min(_VECTOR_BYTES // widest, _MOST_ITEMS)


def _along_row(kernel: ir.Kernel) -> set[ir.Value]:
    """The last coordinate, and what is computed from it with no load."""
    found: set[ir.Value] = {kernel.index[-1]}
    for op in kernel.body.walk():
        if isinstance(op, ir.Op) and not found.isdisjoint(op.args):
            found.add(op)
    return found


def _terms_of(value: ir.Value, depth: int = _DEEPEST) -> Terms:
    """An integer as a sum, which is exact in the wrapping arithmetic of its type."""
    if isinstance(value, ir.Const):
        return Counter({None: int(value.value)})
    terms: Terms = Counter()
    for part, factor in _parts(value) if depth else ():
        terms.update({term: weight * factor for term, weight in _terms_of(part, depth - 1).items()})
    return terms or Counter({value: 1})


def _parts(value: ir.Value) -> list[tuple[ir.Value, int]]:
    """The operands and their factors, if the value is a sum, a difference or a constant multiple."""
    match (value.opcode, *value.args) if isinstance(value, ir.Op) else ():
        case (ir.Opcode.ADD | ir.Opcode.SUB as opcode, ir.Value() as one, ir.Value() as other):
            return [(one, 1), (other, 1 if opcode is ir.Opcode.ADD else -1)]
        case (ir.Opcode.MUL, ir.Value() as one, ir.Const(value=factor)):
            return [(one, int(factor))]
    return []


def _field_in(term: ir.Value) -> ir.Field | None:
    """A field of which the term is a multiple, such as the stride in a row's offset."""
    factors = term.args[::-1] if isinstance(term, ir.Op) and term.opcode is ir.Opcode.MUL else (term,)
    return next((factor for factor in factors if isinstance(factor, ir.Field)), None)


def _outside_loops(region: ir.Region) -> Iterator[ir.Region]:
    """The regions of the hot path. The only loop is that in which a thread runs its items one by one."""
    yield region
    for branch in region.statements:
        for side in branch.regions if isinstance(branch, ir.If) else ():
            yield from _outside_loops(side)


def _runs(region: ir.Region, first: ir.Value) -> list[dict[ir.Access, int]]:
    """The sets of loads, or of stores, that may be made at once, and whose indices differ only by their constants.

    Each access comes with its constant.
    """
    runs: list[dict[ir.Access, int]] = []
    unfinished: dict[tuple[ir.Memory, bool, object], dict[ir.Access, int]] = {}
    for statement in region.statements:
        if isinstance(statement, ir.Op):
            continue
        key, place, effects = None, 0, ir.Region([statement]).effects()
        if isinstance(statement, ir.Load | ir.Store) and statement.memory.space is ir.Space.GLOBAL:
            terms = _terms_of(statement.index)
            place = terms.pop(None, 0)
            key = (
                (statement.memory, isinstance(statement, ir.Store), frozenset(terms.items())) if terms[first] else None
            )
        for other in list(unfinished):
            memory, is_store, _ = other
            if other != key and (effects.may_change(memory) or (is_store and effects.may_read(memory))):
                del unfinished[other]
        if key is not None and isinstance(statement, ir.Access):
            if key not in unfinished:
                runs.append(unfinished.setdefault(key, {}))
            unfinished[key][statement] = place
    return runs


class _Emitter(codegen.Rewriter):
    """Loads each vector in place of its first load, and stores each in place of its last store."""

    def __init__(self, kernel: ir.Kernel, vectors: dict[ir.Statement, _Vector]) -> None:
        super().__init__(kernel)
        self._vectors = vectors
        self._cells: dict[ir.Statement, ir.Memory] = {}

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Access) or old not in self._vectors:
            return super().rewrite_effect(old)
        lanes, width = self._vectors[old]
        head, *_, tail = lanes
        if old is head:
            self._cells[head] = self.allocate(ir.Space.PRIVATE, old.memory.element, width, "vector")
        cells, is_store = self._cells[head], isinstance(old, ir.Store)
        if is_store:
            self.store(cells, lanes[old], self.get(old.args[1]))
        if old is (tail if is_store else head):
            self.emit(VectorAccess(old.memory, self.sub(self.get(old.index), lanes[old]), cells, is_store))
        if isinstance(old, ir.Load):
            self.new[old] = self.load(cells, lanes[old])
        return None
