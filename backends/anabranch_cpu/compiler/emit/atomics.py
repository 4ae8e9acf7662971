"""Emits atomic operations, one lane at a time so that lanes which hit one address all count."""

from __future__ import annotations

import functools
import math

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, literal, scalar_type
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap


def emit_atomic(values: ValueMap, atomic: ir.Atomic, base: str) -> None:
    f, lanes, element = values.f, values.lanes, scalar_type(atomic.type)
    at = Addresses(values, atomic, base)
    if not values.varies(atomic):
        operands = [values.scalar(operand) for operand in atomic.operands]
        values.define(atomic, [update(f, atomic, at.first(), operands)])
        return
    if at.stride == 0 and atomic.kind == "add" and atomic.type.is_integer:
        _add_aggregated(values, atomic, at.first())
        return
    results = lanes.spill(element)
    if at.stride == 0 and atomic.kind in ("min", "max"):
        # Few lanes change the element. The others count as having come first, and seen it as it is now.
        seen = lanes.spread(
            atomic.type, f.value(f"load atomic {element}, ptr {at.first()} monotonic, align {atomic.type.nbytes}")
        )
        vector, pairs = lanes.of(element), zip(seen, values.vector(atomic.operands[0]), strict=True)
        winners = lanes.both(values.mask, [lanes.flags(_beats(f, atomic, vector, *pair)) for pair in pairs])
        olds = StackSlots(values, atomic.type, varies=True)
        olds.write(seen)
        with f.when(lanes.any(winners), likely=False):
            lanes.fill(element, results, seen)
            _update_each(values, atomic, at, winners, results)
            olds.write(lanes.unspill(element, results))
        values.define(atomic, olds.read())
        return
    _update_each(values, atomic, at, values.mask, results)
    values.define(atomic, [f.value(f"freeze {lanes.of(element)} {part}") for part in lanes.unspill(element, results)])


def _update_each(values: ValueMap, atomic: ir.Atomic, at: Addresses, mask: Vector | None, results: str) -> None:
    """Emits the atomic of each lane of the mask, and puts its old value in the stack array `results`."""
    f, lanes, element = values.f, values.lanes, scalar_type(atomic.type)
    indices, spilled = at.spilled(), [lanes.spill(element, values.vector(operand)) for operand in atomic.operands]
    with lanes.each_active(mask) as lane:
        operands = [lanes.pick(element, array, lane) for array in spilled]
        old = update(f, atomic, at.in_lane(indices, lane), operands)
        f.store(element, old, f.offset(element, results, lane))


def _add_aggregated(values: ValueMap, atomic: ir.Atomic, address: str) -> None:
    """Emits one atomic addition for all lanes, as when items claim places in a list.

    Each lane's result is the old value plus the operands of the lanes before it.
    """
    f, lanes, element = values.f, values.lanes, scalar_type(atomic.type)
    operands, total = lanes.spill(element, values.vector(atomic.operands[0])), f.slot(element, "0")
    sums = lanes.spill(element, ["zeroinitializer"] * lanes.parts)
    with lanes.each_active(values.mask) as lane:
        before = f.load(element, total)
        f.store(element, before, f.offset(element, sums, lane))
        f.store(element, updated(f, atomic, before, [lanes.pick(element, operands, lane)]), total)
    old = lanes.broadcast(element, update(f, atomic, address, [f.load(element, total)]))
    values.define(atomic, [updated(f, atomic, old, [part], lanes.count) for part in lanes.unspill(element, sums)])


def update(f: FunctionWriter, atomic: ir.Atomic, address: str, operands: list[str]) -> str:
    """Emits one item's atomic update, and returns the old value."""
    element = scalar_type(atomic.type)
    if atomic.memory.space is ir.Space.SHARED:
        # A group runs on one thread, so nothing else can touch its memory.
        old = f.load(element, address)
        f.store(element, updated(f, atomic, old, operands), address)
        return old
    if atomic.kind in ("and", "or", "xor", "exchange") or (atomic.kind == "add" and atomic.type.is_integer):
        verb = "xchg" if atomic.kind == "exchange" else atomic.kind
        return f.value(f"atomicrmw {verb} ptr {address}, {element} {operands[0]} monotonic")
    return _compare_and_swap(f, atomic, address, operands)


def update_several(f: FunctionWriter, atomic: ir.Atomic, target: str, operands: str, bits: str) -> None:
    """Emits the update of some elements from `target` on. `bits`, an i64 from 1 to 2**32, has a bit for each.

    One swap serves all that share 16 aligned bytes, since it costs no more than one for an element. Their neighbours
    are swapped for themselves, and so as many elements on either side of the array `operands` must be readable.
    """
    element, nbytes = scalar_type(atomic.type), atomic.type.nbytes
    count, top, retry = 16 // nbytes, f.label("chunk"), f.label("retry")
    vector = f"<{count} x {element}>"
    # Counting from one chunk earlier keeps the first chunk's place from being negative.
    target, operands = (f.offset(element, array, -count) for array in (target, operands))
    slot = f.slot("i64", f.value(f"shl i64 {bits}, {count}"))
    skew = f.value(f"lshr i64 {f.value(f'ptrtoint ptr {target} to i64')}, {nbytes.bit_length() - 1}")
    f.enter(top)
    waiting = f.load("i64", slot)
    lowest = f.call("i64", "llvm.cttz.i64", ("i64", waiting), ("i1", "true"))
    within = f.value(f"and i64 {f.value(f'add i64 {lowest}, {skew}')}, {count - 1}")
    first = f.value(f"sub i64 {lowest}, {within}")
    own = f.value(f"trunc i64 {f.value(f'lshr i64 {waiting}, {first}')} to i{count}")
    is_own, address = f.value(f"bitcast i{count} {own} to <{count} x i1>"), f.offset(element, target, first)
    given = f.load(vector, f.offset(element, operands, first), nbytes)
    f.enter(retry)
    old = f.value(f"load volatile {vector}, ptr {address}, align 16")
    new = f.value(f"select <{count} x i1> {is_own}, {vector} {updated(f, atomic, old, [given], count)}, {vector} {old}")
    old, new = (f.value(f"bitcast {vector} {each} to i128") for each in (old, new))
    with f.when(f.value(f"icmp ne i128 {new}, {old}")):
        outcome = f.value(f"cmpxchg ptr {address}, i128 {old}, i128 {new} monotonic monotonic, align 16")
        f.leave_unless(f.value(f"extractvalue {{i128, i1}} {outcome}, 1"), retry, likely=True)
    rest = f.value(f"and i64 {waiting}, {f.value(f'shl i64 {-1 << count}, {first}')}")
    f.store("i64", rest, slot)
    f.leave_unless(f.value(f"icmp eq i64 {rest}, 0"), top)


def _compare_and_swap(f: FunctionWriter, atomic: ir.Atomic, address: str, operands: list[str]) -> str:
    element, word = scalar_type(atomic.type), f"i{atomic.type.bits}"
    retry = f.label("retry")
    f.enter(retry)
    old_bits = f.value(f"load atomic {word}, ptr {address} monotonic, align {atomic.type.nbytes}")
    old = f.value(f"bitcast {word} {old_bits} to {element}")
    new_bits = f.value(f"bitcast {element} {updated(f, atomic, old, operands)} to {word}")
    # Most minima and maxima change nothing, and then the cache line can stay shared.
    with f.when(f.value(f"icmp ne {word} {new_bits}, {old_bits}")):
        outcome = f.value(f"cmpxchg ptr {address}, {word} {old_bits}, {word} {new_bits} monotonic monotonic")
        f.leave_unless(f.value(f"extractvalue {{{word}, i1}} {outcome}, 1"), retry, likely=True)
    return old


def updated(
    f: FunctionWriter, atomic: ir.Atomic, old: str, operands: list[str], count: int = 0, type: ir.Type | None = None
) -> str:
    """Returns the value that the atomic would leave in an element, or in a vector of `count` of any `type`."""
    type, new = type or atomic.type, operands[-1]
    element, flag = (f"<{count} x {each}>" if count else each for each in (scalar_type(type), "i1"))
    match atomic.kind:
        case "exchange":
            return new
        case "cas":
            word = f"i{type.bits}"
            found, expected = (f.value(f"bitcast {element} {value} to {word}") for value in (old, operands[0]))
            replaces = f.value(f"icmp eq {word} {found}, {expected}")
        case "min" | "max":
            replaces = _beats(f, atomic, element, old, new)
        case verb:
            return f.value(f"{'f' * type.is_float}{verb} {element} {old}, {new}")
    return f.value(f"select {flag} {replaces}, {element} {new}, {element} {old}")


def _beats(f: FunctionWriter, atomic: ir.Atomic, type: str, old: str, new: str) -> str:
    """Returns whether an atomic minimum or maximum would store `new`."""
    compare = "fcmp o" if atomic.type.is_float else "icmp s" if atomic.type.is_signed else "icmp u"
    return f.value(f"{compare}{'lt' if atomic.kind == 'min' else 'gt'} {type} {new}, {old}")


def identity(kind: ir.AtomicKind, type: ir.Type) -> ir.Const:
    """Returns the operand with which an atomic changes no element."""
    if type.is_float:
        return ir.Const({"add": -0.0, "min": math.inf, "max": -math.inf}[kind], type)
    return ir.Const({"min": type.highest, "max": type.lowest, "and": -1}.get(kind, 0), type)


def active_operands(values: ValueMap, atomic: ir.Atomic, operand: ir.Value) -> Vector:
    """Returns an operand, with what changes nothing in the inactive lanes."""
    lanes, operands = values.lanes, values.vector(operand)
    nothing = values.vector(identity(atomic.kind, atomic.type))
    return operands if values.mask is None else lanes.blend(lanes.type(atomic.type), values.mask, operands, nothing)


def across_lanes(lanes: Lanes, atomic: ir.Atomic, parts: Vector, type: ir.Type) -> str:
    """Returns all the lanes of a step combined."""
    f, vector = lanes.f, lanes.type(type)
    # Starting from the identity drops the NaNs that a minimum or a maximum ignores.
    total = lanes.broadcast(scalar_type(type), literal(identity(atomic.kind, type)))
    total = functools.reduce(lambda a, b: updated(f, atomic, a, [b], lanes.count, type), parts, total)
    for half in (lanes.count >> level for level in range(1, lanes.count.bit_length())):
        swapped = lanes.shuffle(vector, total, [lane ^ half for lane in range(lanes.count)])
        total = updated(f, atomic, total, [swapped], lanes.count, type)
    return f.value(f"extractelement {vector} {total}, i32 0")
