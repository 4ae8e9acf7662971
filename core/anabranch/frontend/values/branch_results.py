"""The two sides of an `If`, and the values that leave them."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from anabranch import ir
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.values import joins
from anabranch.frontend.values.symbolic import FALSE, TRUE, Thing, map_values

_MOST_SPECULATED = 16


def defined_in(region: ir.Region) -> set[ir.Value]:
    """The values of a region that are visible at its end, and not after it."""
    found: set[ir.Value] = set()
    for statement in region.statements:
        found.update([statement] if isinstance(statement, ir.Value) else getattr(statement, "results", ()))
    return found


class Junction:
    """Collects what the two regions must yield. `close` then emits the `If`."""

    def __init__(self, cx: Context, condition: ir.Value, then: ir.Region, otherwise: ir.Region) -> None:
        self.cx = cx
        self.condition = condition
        self.regions = (then, otherwise)
        self.yields: list[tuple[ir.Value, ir.Value]] = []
        self.results: dict[Hashable, ir.Variable] = {}
        self.inner: list[set[ir.Value] | None] = [None, None]

    def choose(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """The value that is `a` after one side and `b` after the other."""
        if a is b:
            return a
        if a.type is ir.Type.BOOL and isinstance(a, ir.Const) and isinstance(b, ir.Const):
            return a if a.value == b.value else self.condition if a.value else self.cx.not_(self.condition)
        if (a, b) not in self.results:
            self.results[a, b] = ir.Variable(a.type, _constant_range(a, b))
            self.yields.append((a, b))
        return self.results[a, b]

    def merge(self, a: Thing, b: Thing) -> Thing:
        """The thing that is `a` after one side and `b` after the other."""
        layout = joins.common(self.cx, a, b)
        if layout is None:
            return a
        sides = []
        for region, thing in zip(self.regions, (a, b), strict=True):
            with self.cx.inside(region):
                sides.append(list(joins.flatten(self.cx, thing, layout)))
        values = map(self.choose, *sides)
        return joins.rebuild(a, layout, lambda _: next(values))

    def export(self, side: int, thing: Thing) -> Thing:
        """A thing of one side, for use only where it is known that this side ran."""
        inner = self.inner[side]
        if inner is None:
            inner = self.inner[side] = defined_in(self.regions[side])

        def lead_out(value: ir.Value) -> ir.Value:
            if value not in inner:
                return value
            unused = ir.Const(0, value.type)
            return self.choose(unused, value) if side else self.choose(value, unused)

        return map_values(thing, lead_out)

    def close(self) -> None:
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


def either(cx: Context, condition: ir.Value, if_true: Callable[[], Thing], if_false: Callable[[], Thing]) -> Thing:
    """A conditional expression. With a constant condition, the other side is not compiled."""
    if isinstance(condition, ir.Const):
        return if_true() if condition.value else if_false()
    with cx.inside() as then:
        a = if_true()
    with cx.inside() as otherwise:
        b = if_false()
    junction = Junction(cx, condition, then, otherwise)
    merged = junction.merge(a, b)
    junction.close()
    return merged


def short_circuit(cx: Context, opcode: ir.Opcode, first: ir.Value, second: Callable[[], ir.Value]) -> ir.Value:
    """`first and second()` or `first or second()`, on bools. It is one plain operation where it can be."""
    is_and = opcode is ir.Opcode.AND
    if isinstance(first, ir.Const):
        return second() if first.value == is_and else first
    with cx.inside() as region:
        value = second()
    statements = region.statements
    if len(statements) <= _MOST_SPECULATED and all(isinstance(s, ir.Op) and s.opcode in ir.BASIC for s in statements):
        cx.current.statements += statements
    else:
        region.yields = (value,)
        skipped = ir.Region(yields=(FALSE if is_and else TRUE,))
        (result,) = cx.emit(ir.If(first, *((region, skipped) if is_and else (skipped, region)))).results
        value = value if isinstance(value, ir.Const) else result
    if isinstance(value, ir.Const):
        return first if value.value == is_and else value
    return cx.op(opcode, first, value)
