"""Loads and stores: scalar where the index is uniform, whole vectors where it is affine, and gathers elsewhere."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import Vector, mangled, scalar_type, stored_type
from anabranch_cpu.compiler.emit.values import Values

_PAGE = 4096
_WIDEST_INTERLEAVE = 4


class Accessor:
    """Emits one access. Private memory is interleaved: element `k` of every lane, then element `k + 1`."""

    def __init__(self, values: Values, access: ir.Access, base: str) -> None:
        self.values = values
        self.f = values.f
        self.lanes = values.lanes
        self.mask = values.mask
        self.base = base
        self.index = access.index
        self.kind = access.memory.element
        self.element = stored_type(self.kind)
        self.vector = self.lanes.of(self.element)
        self.index_type = scalar_type(self.index.type)
        items = self.lanes.count * self.lanes.parts
        self.spacing = items if access.memory.space is ir.Space.PRIVATE else 1
        self.stride = values.uniformity.stride(self.index)
        if self.spacing > 1:
            self.stride = 1 if self.stride == 0 else None
        elif self.stride and self.index.type is ir.Type.I32:
            self.stride = None  # it might wrap between lanes
        processor = values.processor
        self.masks_natively = processor.has_mask_registers or (processor.has_masked_memory and self.kind.bits >= 32)

    def load(self, result: ir.Load) -> None:
        if self.stride == 0:
            loaded = [self.f.load(self.element, self.first_address())]
        elif self.stride in (1, -1):
            loaded = self._load_run()
        elif self.stride and 1 < self.stride <= _WIDEST_INTERLEAVE and self.mask is None:
            loaded = self._load_interleaved(self.stride)
        else:
            loaded = self._gather()
        self.values.define(result, [self._widened(part, self.stride != 0) for part in loaded])

    def store(self, value: ir.Value) -> None:
        if self.stride == 0 and self.values.uniformity.is_uniform(value):
            self.f.store(self.element, self._narrowed(self.values.scalar(value), False), self.first_address())
            return
        parts = [self._narrowed(part, True) for part in self.values.vector(value)]
        if self.stride in (1, -1):
            self._store_run(parts)
        elif self.stride != 0 and self.values.processor.has_mask_registers and self.kind.bits >= 32:
            for part, pointers, on in zip(parts, self._pointers(), self._predicates(), strict=True):
                self._masked("scatter", "void", (self.vector, part), pointers, ("i32", str(self.kind.nbytes)), on)
        else:
            self._store_in_turn(parts)

    def first_address(self) -> str:
        index = self.values.scalar(self.index)
        if self.spacing > 1:
            index = self.f.value(f"mul {self.index_type} {index}, {self.spacing}")
        return self.f.offset(self.element, self.base, index, self.index_type)

    def spilled_indices(self) -> str:
        return self.lanes.spill(self.index_type, self._indices())

    def address_in_lane(self, indices: str, lane: str) -> str:
        return self.f.offset(self.element, self.base, self.lanes.pick(self.index_type, indices, lane), self.index_type)

    def _widened(self, stored: str, is_vector: bool) -> str:
        before = self.vector if is_vector else self.element
        if self.kind is ir.Type.BOOL:
            is_set = self.f.value(f"icmp ne {before} {stored}, zeroinitializer")
            return self.lanes.flags(is_set) if is_vector else is_set
        if self.kind.loaded is self.kind:
            return stored
        after = self.lanes.of("i32") if is_vector else "i32"
        return self.f.value(f"{'sext' if self.kind.is_signed else 'zext'} {before} {stored} to {after}")

    def _narrowed(self, value: str, is_vector: bool) -> str:
        after = self.vector if is_vector else self.element
        if self.kind is ir.Type.BOOL:
            before = f"{self.lanes.predicate_type} {self.lanes.predicate(value)}" if is_vector else f"i1 {value}"
            return self.f.value(f"zext {before} to {after}")
        if self.kind.loaded is self.kind:
            return value
        return self.f.value(f"trunc {self.lanes.of('i32') if is_vector else 'i32'} {value} to {after}")

    def _predicates(self) -> list[tuple[str, str]]:
        on = ["splat (i1 true)"] * self.lanes.parts if self.mask is None else map(self.lanes.predicate, self.mask)
        return [(self.lanes.predicate_type, predicate) for predicate in on]

    def _masked(self, verb: str, result: str, *args: tuple[str, str], data: str | None = None) -> str:
        pointer = "p0" if verb in ("load", "store") else f"v{self.lanes.count}p0"
        return self.f.call(result, f"llvm.masked.{verb}.{mangled(data or self.vector)}.{pointer}", *args)

    def _in_memory_order(self, type: str, part: str) -> str:
        return part if self.stride == 1 else self.lanes.shuffle(type, part, "poison", [*range(self.lanes.count)][::-1])

    def _run_addresses(self) -> list[str]:
        """The lowest address of each part."""
        first, count = self.first_address(), self.lanes.count
        starts = (part * count if self.stride == 1 else 1 - (part + 1) * count for part in range(self.lanes.parts))
        return [self.f.offset(self.element, first, start) for start in starts]

    def _run_predicates(self) -> list[tuple[str, str]]:
        return [(type, self._in_memory_order(type, predicate)) for type, predicate in self._predicates()]

    def _load_run(self) -> Vector:
        addresses, align = self._run_addresses(), self.kind.nbytes
        if self.mask is None or self.spacing > 1:
            parts = [self.f.load(self.vector, address, align) for address in addresses]
        elif self.masks_natively:
            parts = [
                self._masked(
                    "load", self.vector, ("ptr", at), ("i32", str(align)), on, (self.vector, "zeroinitializer")
                )
                for at, on in zip(addresses, self._run_predicates(), strict=True)
            ]
        else:
            return self._load_within_page(addresses)
        return [self._in_memory_order(self.vector, part) for part in parts]

    def _load_within_page(self, addresses: list[str]) -> Vector:
        """Some lane is on, so its page is mapped: a plain load is safe unless it runs on to another page."""
        f, lanes = self.f, self.lanes
        lowest = f.value(f"ptrtoint ptr {addresses[0 if self.stride == 1 else -1]} to i64")
        room = _PAGE - lanes.count * lanes.parts * self.kind.nbytes
        crosses = f.value(f"icmp ugt i64 {f.value(f'and i64 {lowest}, {_PAGE - 1}')}, {room}")
        slots = [f.slot(self.vector, "undef") for _ in addresses]
        slow, done = f.label("crossing"), f.label("loaded")
        f.leave_unless(f.value(f"xor i1 {crosses}, true"), slow, likely=True)
        for address, slot in zip(addresses, slots, strict=True):
            f.store(
                self.vector, self._in_memory_order(self.vector, f.load(self.vector, address, self.kind.nbytes)), slot
            )
        f.jump(done)
        f.place(slow)
        for part, slot in zip(self._load_in_turn(), slots, strict=True):
            f.store(self.vector, part, slot)
        f.enter(done)
        return [f.load(self.vector, slot) for slot in slots]

    def _load_in_turn(self) -> Vector:
        indices, results = (
            self.spilled_indices(),
            self.lanes.spill(self.element, ["zeroinitializer"] * self.lanes.parts),
        )
        with self.lanes.in_turn(self.mask) as lane:
            loaded = self.f.load(self.element, self.address_in_lane(indices, lane))
            self.f.store(self.element, loaded, self.f.offset(self.element, results, lane))
        return self.lanes.unspill(self.element, results)

    def _load_interleaved(self, stride: int) -> Vector:
        """Load all that lies between the first and last lanes' elements, and shuffle the wanted ones together."""
        first, count, parts = self.first_address(), self.lanes.count, []
        last = (count - 1) * stride
        for part in range(self.lanes.parts):
            result = "poison"
            for start in (min(at, last + 1 - count) for at in range(0, last + 1, count)):
                address = self.f.offset(self.element, first, part * count * stride + start)
                places = (lane * stride - start for lane in range(count))
                order = [count + place if 0 <= place < count else lane for lane, place in enumerate(places)]
                result = self.lanes.shuffle(
                    self.vector, result, self.f.load(self.vector, address, self.kind.nbytes), order
                )
            parts.append(result)
        return parts

    def _indices(self) -> Vector:
        indices, type = self.values.vector(self.index), self.lanes.of(self.index_type)
        if self.spacing == 1:
            return indices
        scaled = (self.f.value(f"mul {type} {part}, splat ({self.index_type} {self.spacing})") for part in indices)
        bits = self.index.type.bits
        return [self.f.value(f"add {type} {part}, {self.lanes.ramp(bits, 1, at)}") for at, part in enumerate(scaled)]

    def _pointers(self, indices: Vector | None = None, element: str = "", base: str = "") -> list[tuple[str, str]]:
        prefix = f"getelementptr {element or self.element}, ptr {base or self.base}, {self.lanes.of(self.index_type)}"
        return [(self.lanes.of("ptr"), self.f.value(f"{prefix} {part}")) for part in indices or self._indices()]

    def _gather(self) -> Vector:
        indices = self._indices()
        if not self.values.processor.has_gather and self.mask is not None:
            # Lanes that are off read the first element, which spares a branch for each lane.
            nowhere = ["zeroinitializer"] * self.lanes.parts
            indices, self.mask = self.lanes.blend(self.lanes.of(self.index_type), self.mask, indices, nowhere), None
        if self.kind.bits < 32 and self.values.processor.has_gather:
            return self._gather_from_words(indices)
        return self._gather_from(self._pointers(indices), self.vector, self.kind.nbytes)

    def _gather_from(self, pointers: list[tuple[str, str]], vector: str, align: int) -> Vector:
        return [
            self._masked("gather", vector, part, ("i32", str(align)), on, (vector, "zeroinitializer"), data=vector)
            for part, on in zip(pointers, self._predicates(), strict=True)
        ]

    def _gather_from_words(self, indices: Vector) -> Vector:
        """Gather the aligned 32-bit word around each small element, which cannot reach into another page."""
        f, lanes, index, size = self.f, self.lanes, self.index_type, self.kind.nbytes
        type, words, per_word = lanes.of(index), lanes.of("i32"), 4 // size
        stray_bytes = f.value(f"and {index} {f.value(f'ptrtoint ptr {self.base} to {index}')}, 3")
        base = f.offset("i8", self.base, f.value(f"sub {index} 0, {stray_bytes}"), index)
        stray = lanes.broadcast(index, f.value(f"udiv {index} {stray_bytes}, {size}"))
        places = [f.value(f"add {type} {part}, {stray}") for part in indices]
        word_numbers = [f.value(f"lshr {type} {place}, splat ({index} {per_word // 2})") for place in places]
        parts = []
        for place, word in zip(
            places, self._gather_from(self._pointers(word_numbers, "i32", base), words, 4), strict=True
        ):
            low = place if index == "i32" else f.value(f"trunc {type} {place} to {words}")
            within = f.value(f"and {words} {low}, splat (i32 {per_word - 1})")
            shift = f.value(f"mul {words} {within}, splat (i32 {self.kind.bits})")
            parts.append(f.value(f"trunc {words} {f.value(f'lshr {words} {word}, {shift}')} to {self.vector}"))
        return parts

    def _store_run(self, parts: Vector) -> None:
        f, align = self.f, self.kind.nbytes
        placed = [
            (self._in_memory_order(self.vector, part), address)
            for part, address in zip(parts, self._run_addresses(), strict=True)
        ]
        if self.mask is not None and self.masks_natively:
            for (part, address), on in zip(placed, self._run_predicates(), strict=True):
                self._masked("store", "void", (self.vector, part), ("ptr", address), ("i32", str(align)), on)
            return
        done = f.label("stored")
        if self.mask is not None:
            with f.when(self.lanes.any(self.lanes.without(None, self.mask))):
                self._store_in_turn(parts)
                f.jump(done)
                f.place(f.label("unreached"))
        for part, address in placed:
            f.store(self.vector, part, address, align)
        if self.mask is not None:
            f.enter(done)

    def _store_in_turn(self, parts: Vector) -> None:
        indices, spilled = self.spilled_indices(), self.lanes.spill(self.element, parts)
        with self.lanes.in_turn(self.mask) as lane:
            self.f.store(
                self.element, self.lanes.pick(self.element, spilled, lane), self.address_in_lane(indices, lane)
            )
