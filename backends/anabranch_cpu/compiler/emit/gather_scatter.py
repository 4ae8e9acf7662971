"""Emits loads and stores of elements that lie anywhere: gathers and scatters, or loops over the lanes."""

from __future__ import annotations

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.lanes import Vector, mangled


def gather(at: Addresses) -> Vector:
    if at.values.processor.has_gather and at.kind.bits < 32:
        return _gather_within_words(at, at.indices())
    return _gather_as(at, at.element, at.kind.bits)


def gather_words(at: Addresses, bits: int) -> Vector:
    """Gathers an integer of so many bits from each lane's address, which may hold several elements."""
    return _gather_as(at, f"i{bits}", bits)


def _gather_as(at: Addresses, result: str, bits: int) -> Vector:
    if at.values.processor.has_gather and bits >= 32:
        return _gather(at, at.element, at.base, at.indices(), at.values.mask, result)
    return _gather(at, at.element, at.base, harmless_indices(at), None, result)


def harmless_indices(at: Addresses) -> Vector:
    """Returns the indices, with 0 in the inactive lanes. Reading there spares a branch for each lane."""
    lanes, indices, mask = at.lanes, at.indices(), at.values.mask
    zeros = ["zeroinitializer"] * lanes.parts
    return indices if mask is None else lanes.blend(lanes.of(at.index_type), mask, indices, zeros)


def scatter(at: Addresses, parts: Vector) -> None:
    if not (at.values.processor.has_mask_registers and at.kind.bits >= 32):
        store_scalarised(at, parts)
        return
    name = f"llvm.masked.scatter.{mangled(at.vector)}.v{at.lanes.count}p0"
    for part, indices, on in zip(parts, at.indices(), at.lanes.predicates(at.values.mask), strict=True):
        pointers = _pointers(at, at.element, at.base, indices)
        at.f.call("void", name, (at.vector, part), pointers, ("i32", "1"), (at.lanes.predicate_type, on))


def load_scalarised(at: Addresses) -> Vector:
    """Loads the element of one active lane after another."""
    f, lanes = at.f, at.lanes
    indices, results = at.spilled(), lanes.spill(at.element, ["zeroinitializer"] * lanes.parts)
    with lanes.each_active(at.values.mask) as lane:
        f.store(at.element, f.load(at.element, at.in_lane(indices, lane)), f.offset(at.element, results, lane))
    return lanes.unspill(at.element, results)


def store_scalarised(at: Addresses, parts: Vector) -> None:
    """Stores the element of one active lane after another, so the last of those that share one wins."""
    indices, spilled = at.spilled(), at.lanes.spill(at.element, parts)
    with at.lanes.each_active(at.values.mask) as lane:
        at.f.store(at.element, at.lanes.pick(at.element, spilled, lane), at.in_lane(indices, lane))


def _pointers(at: Addresses, element: str, base: str, indices: str) -> tuple[str, str]:
    pointers = at.f.value(f"getelementptr {element}, ptr {base}, {at.lanes.of(at.index_type)} {indices}")
    return at.lanes.of("ptr"), pointers


def _gather(at: Addresses, element: str, base: str, indices: Vector, mask: Vector | None, result: str) -> Vector:
    vector, parts = at.lanes.of(result), []
    name = f"llvm.masked.gather.{mangled(vector)}.v{at.lanes.count}p0"
    for part, on in zip(indices, at.lanes.predicates(mask), strict=True):
        args = _pointers(at, element, base, part), ("i32", "1"), (at.lanes.predicate_type, on)
        parts.append(at.f.call(vector, name, *args, (vector, "zeroinitializer")))
    return parts


def _gather_within_words(at: Addresses, indices: Vector) -> Vector:
    """Gathers the aligned 32-bit word around each small element, which cannot reach into another page."""
    f, lanes, index = at.f, at.lanes, at.index_type
    type, words, per_word = lanes.of(index), lanes.of("i32"), 4 // at.kind.nbytes
    stray_bytes = f.value(f"and {index} {f.value(f'ptrtoint ptr {at.base} to {index}')}, 3")
    base = f.offset("i8", at.base, f.value(f"sub {index} 0, {stray_bytes}"), index)
    stray = lanes.broadcast(index, f.value(f"udiv {index} {stray_bytes}, {at.kind.nbytes}"))
    places = [f.value(f"add {type} {part}, {stray}") for part in indices]
    word_numbers = [f.value(f"lshr {type} {place}, splat ({index} {per_word // 2})") for place in places]
    parts = []
    for place, word in zip(places, _gather(at, "i32", base, word_numbers, at.values.mask, "i32"), strict=True):
        low = place if index == "i32" else f.value(f"trunc {type} {place} to {words}")
        within = f.value(f"and {words} {low}, splat (i32 {per_word - 1})")
        shift = f.value(f"mul {words} {within}, splat (i32 {at.kind.bits})")
        parts.append(f.value(f"trunc {words} {f.value(f'lshr {words} {word}, {shift}')} to {at.vector}"))
    return parts
