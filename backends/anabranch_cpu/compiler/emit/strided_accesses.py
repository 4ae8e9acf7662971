"""Emits loads and stores of elements that lie a small constant stride apart, as whole vectors."""

from __future__ import annotations

from collections.abc import Iterator

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.gather_scatter import load_scalarised, store_scalarised
from anabranch_cpu.compiler.emit.lanes import Vector

PAGE = 4096


def load_strided(at: Addresses, stride: int) -> Vector:
    if at.values.mask is None or at.is_private:
        return _load(at, stride, None)
    if at.values.processor.masks_memory(at.kind.bits):
        return _load(at, stride, at.values.mask)
    # Some lane is active, so its page is mapped, and a plain load is safe unless it runs on to another page.
    f, reach = at.f, (at.lanes.count * at.lanes.parts - 1) * stride
    lowest = f.value(f"ptrtoint ptr {f.offset(at.element, at.first(), min(reach, 0))} to i64")
    last_safe_offset = PAGE - (abs(reach) + 1) * at.kind.nbytes
    stays = f.value(f"icmp sle i64 {f.value(f'and i64 {lowest}, {PAGE - 1}')}, {last_safe_offset}")
    result, crossing, done = at.lanes.spill(at.element), f.label("crossing"), f.label("loaded")
    f.leave_unless(stays, crossing, likely=True)
    at.lanes.fill(at.element, result, _load(at, stride, None))
    f.jump(done)
    f.place(crossing)
    at.lanes.fill(at.element, result, load_scalarised(at))
    f.enter(done)
    return at.lanes.unspill(at.element, result)


def store_strided(at: Addresses, stride: int, parts: Vector) -> None:
    f, mask = at.f, at.values.mask
    if (mask is None and abs(stride) == 1) or at.values.processor.has_mask_registers:
        _store(at, stride, parts, mask)
    elif abs(stride) > 1:
        store_scalarised(at, parts)
    elif mask is not None:
        # Without mask registers a masked store is slow or missing, and most often every lane is active.
        done = f.label("stored")
        with f.when(at.lanes.any(at.lanes.without(None, mask))):
            if at.values.processor.masks_memory(at.kind.bits):
                _store(at, stride, parts, mask)
            else:
                store_scalarised(at, parts)
            f.leave(done)
        _store(at, stride, parts, None)
        f.enter(done)


def _pieces(at: Addresses, stride: int, part: int, first: str) -> Iterator[tuple[str, list[int]]]:
    """Yields the vectors that cover a part's elements and reach no further: an address, and the lane at each place.

    A place between the lanes' elements has the number of lanes.
    """
    count = at.lanes.count
    owners = {lane * stride: lane for lane in range(count)}
    for start in range(min(owners), max(owners) + 1, count):
        start = min(start, max(owners) + 1 - count)
        address = at.f.offset(at.element, first, part * count * stride + start)
        yield address, [owners.get(place, count) for place in range(start, start + count)]


def _load(at: Addresses, stride: int, mask: Vector | None) -> Vector:
    lanes, first, parts = at.lanes, at.first(), []
    for part, on in enumerate(lanes.predicates(mask)):
        result = "poison"
        for address, owners in _pieces(at, stride, part, first):
            if mask is None:
                piece = at.f.load(at.vector, address, at.kind.nbytes)
            else:
                piece = lanes.masked_load(at.kind, address, lanes.shuffle(lanes.predicate_type, on, owners))
            order = [owners.index(lane) if lane in owners else lanes.count + lane for lane in range(lanes.count)]
            result = lanes.shuffle(at.vector, piece, order, result)
        parts.append(result)
    return parts


def _store(at: Addresses, stride: int, parts: Vector, mask: Vector | None) -> None:
    lanes, first = at.lanes, at.first()
    for part, on in enumerate(lanes.predicates(mask)):
        for address, owners in _pieces(at, stride, part, first):
            piece = lanes.shuffle(at.vector, parts[part], owners)
            if mask is None and abs(stride) == 1:
                at.f.store(at.vector, piece, address, at.kind.nbytes)
            else:
                lanes.masked_store(at.kind, piece, address, lanes.shuffle(lanes.predicate_type, on, owners))
