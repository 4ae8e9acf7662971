"""Emits a resampling's gather, whose elements are likely to lie close together, as two loads and a permutation."""

from __future__ import annotations

import functools

from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.gather_scatter import gather
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.emit.small_tables import permuted_pair


def gather_nearby(at: Addresses) -> Vector:
    """Returns each lane's element. All lanes are active, and a part's elements fill a register.

    It loads from the first lane's element to the last's, if two registers hold those and every lane's is among them.
    """
    f, lanes, index = at.f, at.lanes, at.index_type
    indices, tests, windows = lanes.of(index), [], []
    for part in at.indices():
        first, last = (f.value(f"extractelement {indices} {part}, i32 {lane}") for lane in (0, lanes.count - 1))
        reach = f.value(f"sub {index} {last}, {first}")
        places = f.value(f"sub {indices} {part}, {lanes.broadcast(index, first)}")
        are_between = f.value(f"icmp ule {indices} {places}, {lanes.broadcast(index, reach)}")
        tests += [f.value(f"icmp ult {index} {reach}, {2 * lanes.count}"), lanes.all_of([are_between])]
        windows.append((first, reach, places))
    result, apart, done = lanes.spill(at.element), f.label("apart"), f.label("loaded")
    f.leave_unless(functools.reduce(lambda a, b: f.value(f"and i1 {a}, {b}"), tests), apart)
    lanes.fill(at.element, result, [_from_window(at, *window) for window in windows])
    f.jump(done)
    f.place(apart)
    lanes.fill(at.element, result, gather(at))
    f.enter(done)
    return lanes.unspill(at.element, result)


def _from_window(at: Addresses, first: str, reach: str, places: str) -> str:
    """Returns the elements at some places, of those from the index `first` to `reach` past it."""
    f, lanes, index, integers = at.f, at.lanes, at.index_type, at.lanes.of(f"i{at.kind.bits}")
    start, held = f.offset(at.element, at.base, first, index), []
    for half in range(2):
        ramp = lanes.ramp(int(index[1:]), 1, half)
        is_used = f.value(f"icmp ule {lanes.of(index)} {ramp}, {lanes.broadcast(index, reach)}")
        loaded = lanes.masked_load(at.kind, f.offset(at.vector, start, half), is_used)
        held.append(f.value(f"bitcast {at.vector} {loaded} to {integers}"))
    if lanes.of(index) != integers:
        places = f.value(f"{'trunc' if index == 'i64' else 'zext'} {lanes.of(index)} {places} to {integers}")
    return f.value(f"bitcast {integers} {permuted_pair(f, integers, at.kind.bits, held, places)} to {at.vector}")
