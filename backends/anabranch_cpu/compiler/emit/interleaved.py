"""Loads or stores that between them cover whole records, such as `rgb[i, 0]`, `rgb[i, 1]` and `rgb[i, 2]`.

They become one wide access and shuffles, where each alone would move every byte of the records.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.schedule import Transfer, is_run

_MOST_TERMS = 32


class Record(NamedTuple):
    fields: list[ir.Access]
    """In the order of their addresses."""
    moment: ir.Access
    """The first of the loads, or the last of the stores: when all are made."""


class _Place(NamedTuple):
    family: Hashable
    offset: int
    stride: int


def find_records(region: ir.Region, lanes: codegen.Uniformity) -> dict[ir.Statement, Record]:
    places: dict[ir.Statement, _Place] = {}
    families: dict[Hashable, dict[int, ir.Access]] = {}
    for access in region.statements:
        if isinstance(access, ir.Load | ir.Store):
            stride = lanes.stride(access.index) or 0
            if stride > 1 and is_run(access, stride):
                terms, offset = _as_sum(access.index)
                places[access] = _Place((access.memory, terms), offset, stride)
                families.setdefault((isinstance(access, ir.Load), access.memory, terms), {}).setdefault(offset, access)
    records: dict[ir.Statement, Record] = {}
    for members in families.values():
        for offset in sorted(members):
            stride = places[members[offset]].stride
            fields = [members[at] for at in range(offset, offset + stride) if at in members]
            if len(fields) < stride or any(field in records for field in fields):
                continue
            positions = [region.statements.index(field) for field in fields]
            between = region.statements[min(positions) : max(positions) + 1]
            # An access that has joined a record is no longer where it stands.
            if _may_gather(fields, between, places) and not _may_cross(fields, between, records):
                moment = between[0 if isinstance(fields[0], ir.Load) else -1]
                assert isinstance(moment, ir.Access)
                records.update(dict.fromkeys(fields, Record(fields, moment)))
    return records


def _as_sum(index: ir.Value) -> tuple[Hashable, int]:
    terms: Counter[ir.Value] = Counter()
    constant, pending = 0, [(index, 1)]
    for _ in range(_MOST_TERMS):
        if not pending:
            return frozenset(terms.items()), constant
        match pending.pop():
            case ir.Const(value=number), factor:
                constant += factor * int(number)
            case ir.Op(opcode=ir.Opcode.ADD, args=addends), factor:
                pending += [(addend, factor) for addend in addends]
            case ir.Op(opcode=ir.Opcode.MUL, args=(value, ir.Const(value=number))), factor:
                pending.append((value, factor * int(number)))
            case value, factor:
                terms[value] += factor
    return index, 0


def _may_gather(fields: list[ir.Access], between: list[ir.Statement], places: dict[ir.Statement, _Place]) -> bool:
    """Whether the loads can move up to the first of them, or the stores down to the last."""
    loads, memory = isinstance(fields[0], ir.Load), fields[0].memory
    passing: list[ir.Access] = []
    for statement in reversed(between) if loads else between:
        if isinstance(statement, ir.Access) and statement in fields:
            passing.append(statement)
            continue
        for other in ir.Region([statement]).walk():
            if isinstance(other, ir.Check | Transfer):
                return False
            if not isinstance(other, ir.Access) or (loads and isinstance(other, ir.Load)):
                continue
            overlaps = other.memory is memory or (other.memory.may_alias and memory.may_alias)
            if overlaps and not all(_apart(places[field], places.get(other)) for field in passing):
                return False
    return True


def _may_cross(fields: list[ir.Access], between: list[ir.Statement], records: dict[ir.Statement, Record]) -> bool:
    memory = fields[0].memory
    moved = (records[statement].moment for statement in between if statement in records)
    return any(
        not (isinstance(other, ir.Load) and isinstance(fields[0], ir.Load))
        and (other.memory is memory or (other.memory.may_alias and memory.may_alias))
        for other in moved
    )


def _apart(one: _Place, other: _Place | None) -> bool:
    return other is not None and other.family == one.family and (other.offset - one.offset) % one.stride != 0


def load_record(at: Addresses, record: Record) -> list[Vector]:
    """Each field's lanes. `at` is the record's moment."""
    f, count, stride = at.f, at.lanes.count, len(record.fields)
    wide = f"<{count * stride} x {at.element}>"
    fields: list[Vector] = [[] for _ in record.fields]
    for address in _addresses(at, record):
        whole = f.load(wide, address, at.kind.nbytes)
        for field, parts in enumerate(fields):
            parts.append(_shuffled(at, wide, whole, "poison", list(range(field, count * stride, stride))))
    return fields


def store_record(at: Addresses, record: Record, fields: list[Vector]) -> None:
    count, stride = at.lanes.count, len(fields)
    order = [field * count + lane for lane in range(count) for field in range(stride)]
    for address, parts in zip(_addresses(at, record), zip(*fields, strict=True), strict=True):
        four = [*parts, "poison", "poison"]
        low, high = (_shuffled(at, at.vector, four[k], four[k + 1], list(range(2 * count))) for k in (0, 2))
        whole = _shuffled(at, f"<{2 * count} x {at.element}>", low, high, order)
        at.f.store(f"<{count * stride} x {at.element}>", whole, address, at.kind.nbytes)


def _addresses(at: Addresses, record: Record) -> list[str]:
    first, size, field = at.first(), at.lanes.count * len(record.fields), record.fields.index(record.moment)
    return [at.f.offset(at.element, first, part * size - field) for part in range(at.lanes.parts)]


def _shuffled(at: Addresses, vector: str, one: str, other: str, order: list[int]) -> str:
    indices = ", ".join(f"i32 {position}" for position in order)
    return at.f.value(f"shufflevector {vector} {one}, {vector} {other}, <{len(order)} x i32> <{indices}>")
