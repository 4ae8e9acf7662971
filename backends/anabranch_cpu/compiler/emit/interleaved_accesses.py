"""Emits the loads or stores of an `InterleavedAccess`, as one wide access and shuffles."""

from __future__ import annotations

import itertools

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.lanes import Vector

_TRANSPOSED = (8, 16)
"""Records of these lengths are transposed in rounds of shuffles of two vectors. LLVM would take a field at a time."""


def load_interleaved(at: Addresses, stride: int) -> list[Vector]:
    """Loads whole records, and returns the vector of each field. `at` is the first field."""
    f, count = at.f, at.lanes.count
    wide, narrow = f"<{count * stride} x {at.element}>", f"<{count} x {at.element}>"
    fields: list[Vector] = [[] for _ in range(stride)]
    for address in _addresses(at, stride):
        if stride in _TRANSPOSED:
            vectors = _unzipped(at, [f.load(narrow, each, at.kind.nbytes) for each in _vectors(at, address, stride)])
        else:
            whole = f.load(wide, address, at.kind.nbytes)
            orders = (list(range(field, count * stride, stride)) for field in range(stride))
            vectors = [_shuffled(at, wide, whole, "poison", order) for order in orders]
        for parts, vector in zip(fields, vectors, strict=True):
            parts.append(vector)
    return fields


def store_interleaved(at: Addresses, fields: list[Vector]) -> None:
    """Stores whole records. `at` is the first field."""
    count, stride = at.lanes.count, len(fields)
    order = [field * count + lane for lane in range(count) for field in range(stride)]
    for address, parts in zip(_addresses(at, stride), zip(*fields, strict=True), strict=True):
        if stride in _TRANSPOSED:
            for vector, place in zip(_zipped(at, list(parts)), _vectors(at, address, stride), strict=True):
                at.f.store(f"<{count} x {at.element}>", vector, place, at.kind.nbytes)
            continue
        pieces, length = list(parts), count
        while len(pieces) > 2:  # A shuffle takes only two vectors.
            pairs = itertools.zip_longest(pieces[::2], pieces[1::2], fillvalue="poison")
            pieces = [_shuffled(at, f"<{length} x {at.element}>", *pair, list(range(2 * length))) for pair in pairs]
            length *= 2
        whole = _shuffled(at, f"<{length} x {at.element}>", pieces[0], pieces[1], order)
        at.f.store(f"<{count * stride} x {at.element}>", whole, address, at.kind.nbytes)


def _unzipped(at: Addresses, vectors: list[str]) -> list[str]:
    """Returns the fields of consecutive vectors of records. Each round parts the even elements from the odd."""
    count = at.lanes.count
    kind, orders = f"<{count} x {at.element}>", [list(range(first, 2 * count, 2)) for first in (0, 1)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [_shuffled(at, kind, *pair, order) for order in orders for pair in pairs]
    return vectors


def _zipped(at: Addresses, vectors: list[str]) -> list[str]:
    """The inverse of `_unzipped`."""
    count, half = at.lanes.count, len(vectors) // 2
    kind, order = f"<{count} x {at.element}>", [side + lane for lane in range(count) for side in (0, count)]
    for _ in range(half.bit_length()):
        pairs = list(zip(vectors[:half], vectors[half:], strict=True))
        vectors = [_shuffled(at, kind, *pair, part) for pair in pairs for part in (order[:count], order[count:])]
    return vectors


def _vectors(at: Addresses, address: str, stride: int) -> list[str]:
    return [at.f.offset(at.element, address, number * at.lanes.count) for number in range(stride)]


def _addresses(at: Addresses, stride: int) -> list[str]:
    first = at.first()
    return [at.f.offset(at.element, first, part * at.lanes.count * stride) for part in range(at.lanes.parts)]


def _shuffled(at: Addresses, vector: str, one: str, other: str, order: list[int]) -> str:
    indices = ", ".join(f"i32 {position}" for position in order)
    return at.f.value(f"shufflevector {vector} {one}, {vector} {other}, <{len(order)} x i32> <{indices}>")
