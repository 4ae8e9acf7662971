"""Drops bounds checks from the fast path by speculation, where `interior.py` could not prove them.

The fast path assumes the usual of data: that checks pass, that indices are small and not negative, and that floats
which become pixels are small. Each assumption is a `SpeculativeCheck`, which is tested once for a step or once ahead of
a loop, and needs no mask or fault record. If it fails the step bails out, and its items start again on the general
path. So speculation ends at the first write that cannot be repeated, and the checks after that stay.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.idempotence import is_idempotent, writes_outside_item
from anabranch_cpu.compiler.plan.slicing import defined_in
from anabranch_cpu.compiler.plan_ir import SpeculativeCheck

Opcode = ir.Opcode
_SMALL = 1 << 30
"""The largest index that a float is assumed to convert to. Sums of two such integers still fit in 32 bits."""
_LARGEST_OFFSET = 1 << 61
_PIXEL_BITS = 16


def speculate(kernel: ir.Kernel, body: ir.Region, *, repeats_stores: bool = True) -> ir.Region:
    """Returns a copy of the body with speculative checks in it, or the body itself if there would be none.

    With `repeats_stores`, a step may bail out after stores, if it will only make them again.
    """
    if not any(
        isinstance(s, ir.Check) or _operands(s, Opcode.SATURATE) or _operands(s, Opcode.WRAP) for s in body.walk()
    ):
        return body
    speculator = _Speculator(kernel, body, repeats_stores and is_idempotent(body))
    speculated = speculator.copy_of(body)
    return speculated if any(isinstance(s, SpeculativeCheck) for s in speculated.walk()) else body


class _Speculator(codegen.Rewriter):
    """Copies a body, and replaces checks, wraps and saturations of indices for as long as a step may restart."""

    def __init__(self, kernel: ir.Kernel, body: ir.Region, idempotent: bool) -> None:
        super().__init__(kernel)
        self.idempotent = idempotent
        self.may_speculate = True
        self.unchecked = not kernel.sites
        accesses = [statement for statement in body.walk() if isinstance(statement, ir.Access)]
        self.index_values = _sources(body, {access.index for access in accesses})
        pixels = {s.value for s in accesses if isinstance(s, ir.Store) and s.memory.element.bits <= _PIXEL_BITS}
        self.small_values = self.index_values | _sources(body, pixels) if pixels else self.index_values
        """The integers that are likely to be small: those that make indices, or elements of few bits."""
        self.hoisted: set[ir.Statement] = set()
        """The checks that a speculative check ahead of their loop stands for."""
        self.unwrapped: list[tuple[ir.Value, ir.Value]] = []
        """Each wrap that a speculative check has made needless, and the value to restore after its region."""

    def copy_of(self, region: ir.Region) -> ir.Region:
        known = len(self.unwrapped)
        copied = super().copy_of(region)
        while len(self.unwrapped) > known:  # an assumption holds only to the end of its region
            wrapped, earlier = self.unwrapped.pop()
            self.new[wrapped] = earlier
        return copied

    def rewrite(self, old: ir.Statement) -> None:
        if self.may_speculate and isinstance(old, ir.For) and old.proceed is None:
            self._hoist_checks(old)
        if isinstance(old, ir.Loop):
            self._note_writes(old)  # later iterations come after its writes
        super().rewrite(old)
        if isinstance(old, ir.Access):
            self._note_writes(old)

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        small = [at for at, each in enumerate(old.carried) if each.type is ir.Type.I64 and each in self.index_values]
        small = [at for at in small if not _is_small(old.carried[at])]
        if not small or not self.may_speculate or self.kernel.wide:
            return super().rewrite_while(old)
        return self._carrying_small(old, small)

    def _carrying_small(self, old: ir.While, small: list[int]) -> Sequence[ir.Value]:
        """Assumes that the indices which a loop carries at these places, such as the ends of a bisection, are small."""

        def assume_small(olds: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
            news = self.get_all(olds)
            for at in small:
                self.emit(SpeculativeCheck(self.and_(self.le(-_SMALL, news[at]), self.le(news[at], _SMALL))))
            return news

        inits = assume_small(old.inits)
        bounds = [(-_SMALL, _SMALL) if at in small else each.bounds for at, each in enumerate(old.carried)]
        carried = [ir.Variable(each.type, limits) for each, limits in zip(old.carried, bounds, strict=True)]
        self.bind(old.carried, carried)
        head, body = map(self.copy_of, old.regions)
        with self.inside(body):
            body.yields = assume_small(body.yields)
        results = self.emit(ir.While(carried, inits, head, body)).results
        return [self.claim(result, limits) for result, limits in zip(results, bounds, strict=True)]

    def _note_writes(self, old: ir.Statement) -> None:
        if self.may_speculate and not self.idempotent:
            self.may_speculate = not writes_outside_item(old)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        is_index = self.may_speculate and old in self.index_values
        if is_index and self.unchecked and old.opcode is Opcode.WRAP:
            self.emit(SpeculativeCheck(self.le(0, self.get(old.args[0]))))
            return self.get(old.args[0])
        is_small = self.may_speculate and old in self.small_values
        if not (is_small and old.opcode is Opcode.SATURATE):
            return super().rewrite_op(old)
        number = self.get(old.args[0])
        self.emit(SpeculativeCheck(self.lt(self.abs(number), _SMALL)))
        # For a signed type the clamp changes nothing, and tells the range analysis what it cannot see.
        lowest = max(1 - _SMALL, old.type.lowest)
        return self.convert(self.min(self.max(self.convert(number, ir.Type.I32), lowest), _SMALL - 1), old.type)

    def rewrite_effect(self, old: ir.Statement) -> None:
        """Replaces a check with a speculative one, or drops it if it was hoisted."""
        if not isinstance(old, ir.Check) or not (self.may_speculate or old in self.hoisted):
            super().rewrite_effect(old)
            return
        parts: list[ir.Value] = []
        for part in _conjuncts(old.condition):
            operands = _operands(part, Opcode.LT) or _operands(part, Opcode.LE)
            wraps = [(value, plain) for value in operands if (plain := _unwrapped(value)) is not value]
            for wrapped, plain in wraps:
                if self.get(wrapped) is not self.get(plain):
                    self.unwrapped.append((wrapped, self.get(wrapped)))
                    self.new[wrapped] = self.get(plain)
                    parts.append(self.le(0, self.get(plain)))
            parts.append(self.rewrite_op(part) if wraps and isinstance(part, ir.Op) else self.get(part))
        if old not in self.hoisted:
            self.emit(SpeculativeCheck(functools.reduce(self.and_, parts), old.site))

    def _hoist_checks(self, loop: ir.For) -> None:
        """Speculates once, ahead of a loop, for its checks on the counter plus a loop-invariant offset."""
        inside = defined_in(loop)
        lengths: dict[ir.Value | None, list[ir.Value]] = {}
        """For each offset, or None, the lengths that the counter plus it must stay below."""
        for check in loop.body.statements:
            if not isinstance(check, ir.Check):
                continue
            limits = [_limit_on_counter(part, loop.counter, inside) for part in _conjuncts(check.condition)]
            if loop.counter.type is ir.Type.I64 and None not in limits:
                self.hoisted.add(check)
                for offset, length in filter(None, limits):
                    lengths.setdefault(offset, []).extend([self.get(length)] if length else [])
        for offset, limiting in lengths.items():
            self._speculate_in_range(loop, self.get(offset or ir.Const(0, ir.Type.I64)), limiting)

    def _speculate_in_range(self, loop: ir.For, offset: ir.Value, lengths: Sequence[ir.Value]) -> None:
        """Emits a speculative check that `0 <= counter + offset < length` in every iteration, for each length."""
        start, stop = self.get(loop.start), self.get(loop.stop)
        holds = self.and_(self.lt(-_LARGEST_OFFSET, offset), self.lt(offset, _LARGEST_OFFSET))
        holds = self.and_(holds, self.le(self.neg(offset), start))
        if lengths:
            holds = self.and_(holds, self.le(stop, self.sub(functools.reduce(self.min, lengths), offset)))
        self.emit(SpeculativeCheck(self.or_(holds, self.le(stop, start))))


def _operands(value: object, opcode: Opcode) -> tuple[ir.Value, ...]:
    return value.args if isinstance(value, ir.Op) and value.opcode is opcode else ()


def _is_small(value: ir.Value) -> bool:
    return value.bounds is not None and ir.Type.I32.lowest <= value.bounds[0] and value.bounds[1] <= ir.Type.U32.highest


def _is_zero(value: ir.Value) -> bool:
    return isinstance(value, ir.Const) and value.value == 0


def _conjuncts(condition: ir.Value) -> Sequence[ir.Value]:
    return _operands(condition, Opcode.AND) or [condition]


def _unwrapped(value: ir.Value) -> ir.Value:
    """Returns the index that the value wraps, or else the value."""
    return (*_operands(value, Opcode.WRAP), value)[0]


def _limit_on_counter(
    condition: ir.Value, counter: ir.Value, inside: set[ir.Value]
) -> tuple[ir.Value | None, ir.Value | None] | None:
    """Returns any offset and any length, if the condition follows from `0 <= counter + offset < length`."""
    length = None
    if (sides := _operands(condition, Opcode.LE)) and _is_zero(sides[0]):
        index = _unwrapped(sides[1])
    elif (sides := _operands(condition, Opcode.LT)) and sides[1] not in inside:
        index, length = _unwrapped(sides[0]), sides[1]
        if not (length.bounds and length.bounds[0] >= 0):
            return None
    else:
        return None
    if index is counter:
        return None, length
    addends = _operands(index, Opcode.ADD)
    offsets = [other for one, other in zip(addends, reversed(addends), strict=True) if one is counter]
    return (offsets[0], length) if offsets and offsets[0] not in inside else None


def _shrinks_much(op: ir.Op) -> bool:
    """Whether an operation may well make an index of a large number, as taking the top bits of a hash does."""
    last = op.args[-1]
    limit = {Opcode.SHR: 8, Opcode.FLOORDIV: 256}.get(op.opcode)
    return limit is not None and isinstance(last, ir.Const) and last.value > limit


def _sources(body: ir.Region, results: set[ir.Value]) -> set[ir.Value]:
    """Returns some small integers with those that they are computed from, except any that may well be large."""
    needed = set(results)
    for statement in reversed(list(body.walk())):
        if isinstance(statement, ir.Op) and statement in needed and statement.type.is_integer:
            if statement.opcode not in (Opcode.MOD, Opcode.AND) and not _shrinks_much(statement):
                needed.update(statement.args)
        elif isinstance(statement, ir.For) and statement.counter in needed:
            needed.update((statement.start, statement.stop))
    return needed
