"""Emits a load from a small table, such as a tone curve, as permutations of the registers that hold all of it."""

from __future__ import annotations

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, scalar_type
from anabranch_cpu.compiler.emit.strided_accesses import PAGE
from anabranch_cpu.compiler.plan_ir import ItemSchedule, SmallTable

_PERMUTATIONS = {8: "qi", 16: "hi", 32: "d", 64: "q"}


def look_up(at: Addresses, table: SmallTable) -> Vector:
    """Returns each lane's element."""
    f, lanes, bits = at.f, at.lanes, at.kind.bits
    full = Lanes(f, at.values.processor, ItemSchedule(at.values.processor.vector_bytes // at.kind.nbytes))
    integer = f"i{bits}"
    register, piece = full.of(integer), min(lanes.count, full.count)
    places = _places(at, table, bits)
    start = _readable_start(at, table, full)
    held = [f.load(register, f.offset(register, start, number), 1) for number in range(table.registers)]

    def permuted(wanted: str, choices: list[str]) -> str:
        if len(choices) <= 2:
            return permuted_pair(f, register, bits, choices, wanted)
        half = 1 << (len(choices) - 1).bit_length() - 1
        bit = f.value(f"and {register} {wanted}, splat ({integer} {half * full.count})")
        is_low = f.value(f"icmp eq {register} {bit}, zeroinitializer")
        low, high = permuted(wanted, choices[:half]), permuted(wanted, choices[half:])
        return f.value(f"select {full.predicate_type} {is_low}, {register} {low}, {register} {high}")

    parts = []
    for part in places:
        found = []
        for first in range(0, lanes.count, piece):
            wanted = f.shuffle(lanes.of(integer), part, [first + lane % piece for lane in range(full.count)])
            found.append(f.shuffle(register, permuted(wanted, held), list(range(piece))))
        parts.append(f.value(f"bitcast {lanes.of(integer)} {f.joined(integer, piece, found)} to {at.vector}"))
    return parts


def permuted_pair(f: FunctionWriter, register: str, bits: int, held: list[str], places: str) -> str:
    """Returns the integers at some places of two whole registers, or of one."""
    name = f"llvm.x86.avx512.vpermi2var.{_PERMUTATIONS[bits]}.512"
    return f.call(register, name, (register, held[0]), (register, places), (register, held[-1]))


def _places(at: Addresses, table: SmallTable, bits: int) -> Vector:
    """Returns each lane's place in the table, in so many bits."""
    vector = at.lanes.of(f"i{bits}")
    keys = at.values.low_bits(table.key, bits)
    return [at.f.value(f"sub {vector} {key}, splat (i{bits} {table.lowest})") for key in keys] if table.lowest else keys


def _readable_start(at: Addresses, table: SmallTable, full: Lanes) -> str:
    """Returns the address of the table, or of a copy, from which whole registers can be loaded.

    The array may end before the keys' bounds do, but memory is mapped by pages, and some lane is active. So only a
    table that crosses into another page is copied, without the part on either side that no lane uses.
    """
    f, lanes, values, nbytes = at.f, at.lanes, at.values, at.kind.nbytes
    index_type, first = scalar_type(table.key.type), str(table.lowest)
    for offset in table.offsets:
        first = f.value(f"add {index_type} {first}, {values.scalar(offset)}")
    start = f.offset(at.element, at.base, first, index_type)
    in_page = f.value(f"and i32 {f.value(f'ptrtoint ptr {start} to i32')}, {PAGE - 1}")
    size, result = table.registers * full.count, f.slot("ptr", start)
    with f.when(f.value(f"icmp ugt i32 {in_page}, {PAGE - size * nbytes}"), likely=False):
        split = f.value(f"udiv i32 {f.value(f'sub i32 {PAGE}, {in_page}')}, {nbytes}")
        limit = lanes.broadcast("i16", f.value(f"trunc i32 {split} to i16"))
        before = [lanes.flags(f.value(f"icmp ult {lanes.of('i16')} {p}, {limit}")) for p in _places(at, table, 16)]
        begin = f.value(f"select i1 {lanes.any(lanes.both(values.mask, before))}, i32 0, i32 {split}")
        end = f.value(f"select i1 {lanes.any(lanes.without(values.mask, before))}, i32 {size}, i32 {split}")
        register = full.of(at.element)
        copy = f.shared_slot(f"[{table.registers} x {register}]", "table")
        with f.counting(table.registers) as number:
            skipped = f.value(f"mul i32 {f.value(f'trunc i64 {number} to i32')}, {full.count}")
            too_early, not_too_late = (_below(full, f.value(f"sub i32 {each}, {skipped}")) for each in (begin, end))
            is_used = full.without([not_too_late], [too_early])[0]
            loaded = full.masked_load(at.kind, f.offset(register, start, number), is_used)
            f.store(register, loaded, f.offset(register, copy, number))
        f.store("ptr", copy, result)
    return f.load("ptr", result)


def _below(lanes: Lanes, count: str) -> str:
    """Returns a predicate for the lanes whose numbers are under `count`, which may be any int32."""
    for name, limit in (("smax", 0), ("smin", lanes.count)):
        count = lanes.f.call("i32", f"llvm.{name}.i32", ("i32", count), ("i32", str(limit)))
    return lanes.below(count, "i32")
