"""Emits the loads or stores of an `InterleavedAccess`, as one wide access and shuffles."""

from __future__ import annotations

import itertools

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.lanes import Vector


def load_interleaved(at: Addresses, stride: int) -> list[Vector]:
    """Loads whole records, and returns the vector of each field. `at` is the first field."""
    f, count = at.f, at.lanes.count
    wide = f"<{count * stride} x {at.element}>"
    fields: list[Vector] = [[] for _ in range(stride)]
    for address in _addresses(at, stride):
        whole = f.load(wide, address, at.kind.nbytes)
        for field, parts in enumerate(fields):
            parts.append(_shuffled(at, wide, whole, "poison", list(range(field, count * stride, stride))))
    return fields


def store_interleaved(at: Addresses, fields: list[Vector]) -> None:
    """Stores whole records. `at` is the first field."""
    count, stride = at.lanes.count, len(fields)
    order = [field * count + lane for lane in range(count) for field in range(stride)]
    for address, parts in zip(_addresses(at, stride), zip(*fields, strict=True), strict=True):
        pieces, length = list(parts), count
        while len(pieces) > 2:  # A shuffle takes only two vectors.
            pairs = itertools.zip_longest(pieces[::2], pieces[1::2], fillvalue="poison")
            pieces = [_shuffled(at, f"<{length} x {at.element}>", *pair, list(range(2 * length))) for pair in pairs]
            length *= 2
        whole = _shuffled(at, f"<{length} x {at.element}>", pieces[0], pieces[1], order)
        at.f.store(f"<{count * stride} x {at.element}>", whole, address, at.kind.nbytes)


def _addresses(at: Addresses, stride: int) -> list[str]:
    first = at.first()
    return [at.f.offset(at.element, first, part * at.lanes.count * stride) for part in range(at.lanes.parts)]


def _shuffled(at: Addresses, vector: str, one: str, other: str, order: list[int]) -> str:
    indices = ", ".join(f"i32 {position}" for position in order)
    return at.f.value(f"shufflevector {vector} {one}, {vector} {other}, <{len(order)} x i32> <{indices}>")
