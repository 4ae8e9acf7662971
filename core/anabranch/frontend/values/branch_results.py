"""Emits an `If`, with results for the values that leave its two sides."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from anabranch import ir
from anabranch.frontend.numbers.representation import FALSE, TRUE
from anabranch.frontend.values import dead_ends, joins
from anabranch.frontend.values.symbolic import Symbolic, Translator


def defined_in(region: ir.Region) -> set[ir.Value]:
    """The values of a region that are visible at its end, and not after it."""
    found: set[ir.Value] = set()
    for statement in region.statements:
        found.update([statement] if isinstance(statement, ir.Value) else getattr(statement, "results", ()))
    return found


class BranchResults:
    """The results of one `If`: collects what its two regions must yield. `close` then emits the `If`."""

    def __init__(self, cx: Translator, condition: ir.Value, then: ir.Region, otherwise: ir.Region) -> None:
        self.cx = cx
        self.condition = condition
        self.regions = (then, otherwise)
        self.yields: list[tuple[ir.Value, ir.Value]] = []
        self.results: dict[Hashable, ir.Variable] = {}
        self.inner: list[set[ir.Value] | None] = [None, None]

    def choose(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """The IR value that is `a` after one side and `b` after the other."""
        if a is b:
            return a
        if a.type is ir.Type.BOOL and isinstance(a, ir.Const) and isinstance(b, ir.Const):
            return a if a.value == b.value else self.condition if a.value else self.cx.not_(self.condition)
        if (a, b) not in self.results:
            self.results[a, b] = ir.Variable(a.type, _constant_range(a, b))
            self.yields.append((a, b))
        return self.results[a, b]

    def merge(self, a: Symbolic, b: Symbolic, flags: tuple[ir.Value, ir.Value] = (TRUE, TRUE)) -> Symbolic:
        """The symbolic value that is `a` after one side and `b` after the other, where their `flags` hold."""
        layout = joins.unify(self.cx, a, b)
        if layout is None:
            return a
        sides = []
        for region, symbolic, flag in zip(self.regions, (a, b), flags, strict=True):
            with self.cx.inside(region):
                sides.append(list(joins.flatten(self.cx, symbolic, layout, taken=flag)))
        values = map(self.choose, *sides)
        return joins.rebuild(a, layout, lambda _: next(values))

    def export(self, side: int, symbolic: Symbolic) -> Symbolic:
        """A value of one side as it is after the `If`, for use only where it is known that this side ran."""
        inner = self.inner[side]
        if inner is None:
            inner = self.inner[side] = defined_in(self.regions[side])

        def exported(value: ir.Value) -> ir.Value:
            if value not in inner:
                return value
            unused = ir.Const(0, value.type)
            return self.choose(unused, value) if side else self.choose(value, unused)

        return joins.map_leaves(symbolic, exported)

    def close(self) -> None:
        """Emit the `If`, unless it does nothing."""
        then, otherwise = self.regions
        if self.yields or then.statements or otherwise.statements:
            then.yields = tuple([a for a, _ in self.yields])
            otherwise.yields = tuple([b for _, b in self.yields])
            self.cx.emit(ir.If(self.condition, then, otherwise)).results = tuple(self.results.values())


def _constant_range(*values: ir.Value) -> ir.Bounds | None:
    """The range of a choice among integer constants."""
    ranges = [value.bounds for value in values if isinstance(value, ir.Const | ir.Variable) and value.bounds]
    if len(ranges) < len(values):
        return None
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def either(
    cx: Translator, condition: ir.Value, if_true: Callable[[], Symbolic], if_false: Callable[[], Symbolic]
) -> Symbolic:
    """Translate a conditional expression. With a constant condition, the other side is not compiled."""
    if isinstance(condition, ir.Const):
        return if_true() if condition.value else if_false()
    with cx.inside() as then:
        a = if_true().kept(cx)
    with cx.inside() as otherwise:
        b = if_false().kept(cx)
    if (then_faults := cx.is_dead_end(then)) or cx.is_dead_end(otherwise):
        dead_ends.take_other(cx, condition, then, otherwise, then_faults)
        return b if then_faults else a
    results = BranchResults(cx, condition, then, otherwise)
    merged = results.merge(a, b)
    results.close()
    return merged


def short_circuit(cx: Translator, opcode: ir.Opcode, first: ir.Value, second: Callable[[], ir.Value]) -> ir.Value:
    """Emit `first and second()` or `first or second()`, on bools. It is one plain operation where it can be."""
    is_and = opcode is ir.Opcode.AND
    if isinstance(first, ir.Const):
        return second() if first.value == is_and else first
    with cx.inside() as region:
        value = second()
    if dead_ends.is_cheap(region.statements):
        cx.current.statements += region.statements
    else:
        region.yields = (value,)
        skipped = ir.Region(yields=(FALSE if is_and else TRUE,))
        (result,) = cx.emit(ir.If(first, *((region, skipped) if is_and else (skipped, region)))).results
        value = value if isinstance(value, ir.Const) else result
    if isinstance(value, ir.Const):
        return first if value.value == is_and else value
    return cx.op(opcode, first, value)
