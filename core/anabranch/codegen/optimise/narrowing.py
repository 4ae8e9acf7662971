"""Computes 64-bit integers in 32 bits where that is exact, which doubles the lanes on a CPU and halves a GPU's work.

Each chosen value is built twice, whole and as its low half, and what is not needed is then removed. The low half of a
sum or product needs only the low halves of its operands, and a value that fits in 32 bits is its low half, extended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, static_bounds
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type

_MODULAR = frozenset(map(Opcode, ("add", "sub", "mul", "neg", "and", "or", "xor", "not", "select")))
"""The operations whose low half needs only the low halves of their operands."""
_ORDERED = ir.COMPARISONS | set(map(Opcode, ("min", "max", "abs", "quot", "rem", "floordiv", "mod")))
"""The operations that can be made in 32 bits only if their operands fit."""


def narrow_integers(kernel: ir.Kernel, chosen: Callable[[ir.Value], bool] = lambda _: True) -> ir.Kernel:
    """Return the kernel with its 64-bit integers computed in 32 bits wherever that is exact.

    Only the values that `chosen` accepts are narrowed, element indices among them. It relies on `bounds`, so call
    `simplify` first. With the optimiser off, it returns the kernel as it is.
    """
    if not kernel.optimise:
        return kernel
    narrowed = _Narrowing(kernel, chosen).run()
    remove_dead_code(narrowed.body)
    return narrowed


def long_integers(region: ir.Region) -> set[ir.Value]:
    """Return the values that need more than 32 bits: they may not fit, and something reads their high half."""
    sources: dict[ir.Value, Sequence[ir.Value]] = {}
    pending: list[ir.Value] = []
    for statement in region.walk():
        if isinstance(statement, ir.Op):
            is_cut = statement.opcode is Opcode.CONVERT and statement.type.is_integer
            if is_cut or statement.opcode in _MODULAR or statement.opcode is Opcode.SHL:
                sources[statement] = statement.args
            else:
                pending += statement.args
        elif isinstance(statement, ir.Access):
            pending += statement.args[1:]
        elif isinstance(statement, ir.If):
            sides = zip(statement.then.yields, statement.otherwise.yields, strict=True)
            sources.update(zip(statement.results, sides, strict=True))
        elif isinstance(statement, ir.Loop):
            sources.update(
                zip(statement.carried, zip(statement.inits, statement.body.yields, strict=True), strict=True)
            )
            sources.update(zip(statement.results, zip(statement.carried), strict=True))
    long: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        if value not in long and _is_long(value) and not _short_type(value):
            long.add(value)
            pending += sources.get(value, ())
    return long


def _is_long(value: ir.Value) -> bool:
    return value.type is Type.I64 or value.type is Type.U64


def _short_type(*values: ir.Value) -> Type | None:
    """Return a 32-bit type that holds all the values, if there is one."""
    return next((t for t in (Type.I32, Type.U32) if all(fits(static_bounds(value), t) for value in values)), None)


class _Narrowing(Rewriter):
    """Builds each chosen 64-bit integer both whole and as its low half, and uses the half wherever that will do."""

    def __init__(self, kernel: ir.Kernel, chosen: Callable[[ir.Value], bool]) -> None:
        super().__init__(kernel)
        self.chosen = chosen
        self.halves: dict[ir.Value, ir.Value] = {}

    def half(self, old: ir.Value, type: Type = Type.I32) -> ir.Value:
        """Return the low 32 bits of an old integer."""
        if isinstance(old, ir.Const):
            return ir.Const(old.value, type)
        return self._as_bounded(self.convert(self.halves.get(old) or self.get(old), type), old)

    def _as_bounded(self, new: ir.Value, old: ir.Value) -> ir.Value:
        """Return a new form of an old integer, with the old one's bounds if its type holds them."""
        return self.claim(new, bounds) if (bounds := _bounds_in(new.type, old)) else new

    def paired(self, old: ir.Value, whole: ir.Value, half: ir.Value) -> ir.Value:
        """Record an old value's low half, and return its cheapest whole form."""
        self.halves[old] = half
        short = _short_type(old)
        return self.convert(self.convert(half, short), old.type) if short else whole

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        whole = self.claim(super().rewrite_op(old), old.bounds)
        if not self.chosen(old):
            return whole
        short = self._in_32_bits(old)
        if short is None or not _is_long(old):
            return short or whole
        self._as_bounded(short, old)
        if old.opcode in _ORDERED or old.opcode is Opcode.SHR:
            whole = self.convert(short, old.type)
        return self.paired(old, whole, short)

    def _in_32_bits(self, old: ir.Op) -> ir.Value | None:
        """Return the result, or the low half of a long one, as made from 32-bit operands, if it can be."""
        first, last = old.args[0], old.args[-1]
        if old.opcode is Opcode.CONVERT:
            return self._converted(first, old.type)
        if not _is_long(last):
            return None
        if old.opcode in _MODULAR:
            args = tuple([self.half(arg) if _is_long(arg) else self.get(arg) for arg in old.args])
            return self.operation(old.opcode, args, Type.I32)
        if old.opcode in (Opcode.SHL, Opcode.SHR):
            low, high = static_bounds(last)
            type = Type.I32 if old.opcode is Opcode.SHL else _short_type(first)
            if low < 0 or high >= Type.I32.bits:
                return None
        elif old.opcode in _ORDERED:
            type = _short_type(*old.args, *([old] if old.opcode is Opcode.ABS else []))
            # The lowest int32 over -1 needs 33 bits.
            if old.opcode in (Opcode.QUOT, Opcode.FLOORDIV, Opcode.REM, Opcode.MOD) and _may_overflow(first, last):
                return None
        else:
            return None
        return type and self.op(old.opcode, *[self.half(arg, type) for arg in old.args])

    def _converted(self, source: ir.Value, type: Type) -> ir.Value | None:
        if source.type.is_float:
            return None
        if type.is_integer:
            return self.half(source, type if type in (Type.I32, Type.U32) else Type.I32)
        short = _short_type(source) if _is_long(source) else None
        return short and self.convert(self.half(source, short), type)

    def rewrite_effect(self, old: ir.Statement) -> None:
        args = self.get_all(old.args)
        if isinstance(old, ir.Access) and self.chosen(old.index) and not self.kernel.wide:
            args = (self.half(old.index), *args[1:])
        self.clone(old, args)

    def _doubled(self, variables: Sequence[ir.Variable]) -> list[int]:
        """Return the positions of the variables that are passed along in both forms."""
        return [position for position, old in enumerate(variables) if _is_long(old) and self.chosen(old)]

    def _bind_pairs(self, olds: Sequence[ir.Variable], doubled: list[int], news: Sequence[ir.Value]) -> list[ir.Value]:
        """Replace old variables by `news`, which are their whole forms and then the halves. Return the whole forms."""
        wholes = list(news[: len(olds)])
        for old, new in zip(_repeating(olds, doubled), news, strict=True):
            self._as_bounded(new, old)
        for position, half in zip(doubled, news[len(olds) :], strict=True):
            wholes[position] = self.paired(olds[position], wholes[position], half)
        self.bind(olds, wholes)
        return wholes

    def _with_halves(self, olds: Sequence[ir.Value], doubled: list[int]) -> list[ir.Value]:
        return [*self.get_all(olds), *[self.half(olds[position]) for position in doubled]]

    def _yielding_halves(self, old: ir.Region, doubled: list[int]) -> list[ir.Value]:
        self.splice(old)
        return self._with_halves(old.yields, doubled)

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        doubled = self._doubled(old.results)
        results = self.if_(
            self.get(old.condition),
            lambda: self._yielding_halves(old.then, doubled),
            lambda: self._yielding_halves(old.otherwise, doubled),
            unlikely=old.unlikely,
        )
        return self._bind_pairs(old.results, doubled, results)

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        doubled = self._doubled(old.results)
        inits = self._with_halves(old.inits, doubled)
        pairs = zip(inits, _repeating(old.carried, doubled), strict=True)
        carried = [ir.Variable(init.type, _bounds_in(init.type, variable)) for init, variable in pairs]
        limits = self.get_all(old.args[:2])
        counts_short = self.chosen(old.counter) and _short_type(old.start, old.stop) is Type.I32
        if counts_short:
            limits = self.half(old.start), self.half(old.stop)
        counter = ir.Variable(limits[0].type, old.counter.bounds)
        with self.inside() as body:
            self.new[old.counter] = self.convert(counter, old.counter.type)
            if counts_short:
                self.halves[old.counter] = counter
            self._enter(old, doubled, carried)
            body.yields = tuple(self._yielding_halves(old.body, doubled))
        proceed = old.proceed and self.get(old.proceed)
        loop = ir.For(counter, limits[0], limits[1], carried, inits, body, proceed, old.schedule)
        return self._bind_pairs(old.results, doubled, self.emit(loop).results)

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        doubled = self._doubled(old.results)

        def condition(*carried: ir.Value) -> ir.Value:
            self._enter(old, doubled, carried)
            return self.splice(old.head)[0]

        inits = self._with_halves(old.inits, doubled)
        results = self.while_(condition, lambda *_: self._yielding_halves(old.body, doubled), inits)
        return self._bind_pairs(old.results, doubled, results)

    def _enter(self, old: ir.Loop, doubled: list[int], carried: Sequence[ir.Value]) -> None:
        wholes = self._bind_pairs(old.carried, doubled, carried)
        for variable, whole, new in zip(old.carried, wholes, carried, strict=False):
            self.new[variable] = whole if self.chosen(variable) else new


def _repeating(olds: Sequence[ir.Value], doubled: list[int]) -> list[ir.Value]:
    """Return the values, and then again those at the doubled positions."""
    return [*olds, *[olds[position] for position in doubled]]


def _bounds_in(type: Type, value: ir.Value) -> ir.Bounds | None:
    return value.bounds if value.bounds and fits(value.bounds, type) else None


def _may_overflow(dividend: ir.Value, divisor: ir.Value) -> bool:
    return static_bounds(dividend)[0] == Type.I32.lowest and static_bounds(divisor)[0] < 0
