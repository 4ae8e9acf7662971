"""Emits the loads of an `InterleavedAccess` whose records lie anywhere, with one access for each record."""

from __future__ import annotations

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.gather_scatter import gather_words, harmless_indices
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector
from anabranch_cpu.compiler.plan_ir import ItemSchedule


def gather_records(at: Addresses, fields: int) -> list[Vector]:
    """Loads each lane's record, and returns the vector of each field. `at` is the first field."""
    f, lanes, bits = at.f, at.lanes, fields * at.kind.bits
    if bits <= 64:
        length = lanes.count * fields
        wide, words = f"<{length} x {at.element}>", lanes.of(f"i{bits}")
        wholes = [f.value(f"bitcast {words} {part} to {wide}") for part in gather_words(at, bits)]
        return [
            [f.shuffle(wide, each, list(range(field, length, fields))) for each in wholes] for field in range(fields)
        ]
    size = 1 << (fields - 1).bit_length()
    # Volatile loads keep the indices in memory, from which they come sooner than out of a vector.
    indices, records = lanes.spill(at.index_type, harmless_indices(at)), []
    for lane in range(lanes.count * lanes.parts):
        index = f.value(f"load volatile {at.index_type}, ptr {f.offset(at.index_type, indices, lane)}")
        records.append(_load_record(at, f.offset(at.element, at.base, index, at.index_type), fields, size))
    parts = []
    for first in range(0, len(records), lanes.count):
        rows = [f.joined(at.element, size, records[first + row : first + lanes.count : size]) for row in range(size)]
        parts.append(lanes.transposed(at.vector, rows))
    return [[part[field] for part in parts] for field in range(fields)]


def _load_record(at: Addresses, address: str, fields: int, size: int) -> str:
    """Loads one record, and no further, into a vector of `size` elements."""
    if fields < size and at.values.processor.has_mask_registers:
        short = Lanes(at.f, at.values.processor, ItemSchedule(size))
        return short.masked_load(at.kind, address, f"<{', '.join(f'i1 {int(k < fields)}' for k in range(size))}>")
    record = f"<{fields} x {at.element}>"
    loaded = at.f.load(record, address, at.kind.nbytes)
    return loaded if size == fields else at.f.shuffle(record, loaded, list(range(size)))
