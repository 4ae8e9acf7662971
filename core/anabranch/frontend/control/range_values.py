"""`range` as a symbolic value."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir
from anabranch.frontend.control import ranges
from anabranch.frontend.memory import indexing
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers.promotion import coerce, require_integer, type_of
from anabranch.frontend.numbers.representation import Integer, Scalar, scalar
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_LIMITS = ("start", "stop", "step")


class SymbolicRange(Symbolic, host_types=[range]):
    """A range, whose limits need not be known while compiling."""

    def __init__(self, start: Symbolic, stop: Symbolic, step: Symbolic) -> None:
        self._limits = (start, stop, step)

    @classmethod
    def new(cls, cx: Translator, *arguments: Symbolic) -> SymbolicRange:
        """The handler of `range`."""
        if not 1 <= len(arguments) <= 3:
            raise cx.error(code="bad-call", message="`range` takes a stop, or a start, a stop and perhaps a step")
        integers = (require_integer(cx, each.as_number(cx, "`range`"), "`range`") for each in arguments)
        given = [int_value(coerce(cx, integer, cx.int_type)) for integer in integers]
        zero, one = SymbolicNumber(0), SymbolicNumber(1)
        return cls(*([zero, *given, one] if len(given) == 1 else [*given, one][:3]))

    @classmethod
    def from_host(cls, cx: Translator, constant: range, name: str) -> Symbolic:
        return cls(*[SymbolicNumber(getattr(constant, limit)) for limit in _LIMITS])

    def to_host(self) -> object:
        limits = [known for limit in self._limits if (known := limit.constant_integer()) is not None]
        return range(*limits) if len(limits) == 3 and limits[2] else Sealed(self, range)

    @property
    def python_class(self) -> type:
        return range

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        shown = self._limits[:2] if self._limits[2].constant_integer() == 1 else self._limits
        return f"range({', '.join([limit.format(cx, template) for limit in shown])})"

    def counted(self, cx: Translator) -> ranges.CountedRange:
        """The counter of a loop over it."""
        return ranges.count(cx, *self._values(cx))

    def size(self, cx: Translator) -> ir.Value:
        """Emit the number of its items."""
        return ranges.size(cx, *self._values(cx))

    def at(self, cx: Translator, position: Integer) -> Symbolic:
        """The item at a position that is in range."""
        start, _, step = self._values(cx)
        offset = coerce(cx, indexing.multiply(cx, position, as_integer(step)), cx.int_type)
        return int_value(offset if as_integer(start) == 0 else cx.add(start, offset))

    def truth(self, cx: Translator) -> ir.Value:
        return cx.gt(self.size(cx), 0)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        return self._limits[_LIMITS.index(name)] if name in _LIMITS else super().attribute(cx, name, spelling)

    def length(self, cx: Translator) -> Symbolic:
        return int_value(self.size(cx))

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        if isinstance(index.host, slice):
            raise self.not_subscriptable(cx, "write the range with other limits, or use reversed(...)")
        integer = require_integer(cx, index.as_number(cx, "an index"), "an index")
        return self.at(cx, indexing.position(cx, integer, as_integer(self.size(cx)), f"`{spelling}`"))

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        number = item.as_number(cx, "`in` a range")
        if type_of(cx, number).is_float:
            message = f"`in` a range needs an integer, not {item.describe()}"
            raise cx.error(code="bad-operand", message=message, hint="compare with the limits, as in `0 <= x < n`")
        return ranges.includes(cx, *self._values(cx), number)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        count = cx.extent(self.length(cx), "the length of this range")
        cx.expect_steps(count)
        return [self.at(cx, position) for position in range(count)]

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self._limits

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return SymbolicRange(*parts)

    def _values(self, cx: Translator) -> tuple[ir.Value, ir.Value, ir.Value]:
        start, stop, step = [coerce(cx, limit.as_number(cx), cx.int_type) for limit in self._limits]
        return start, stop, step


def int_value(value: ir.Value) -> SymbolicNumber:
    """The Python int that an IR value stands for."""
    return SymbolicNumber(scalar(value))


def as_integer(value: ir.Value) -> Integer:
    """The same as an index."""
    return int(value.value) if isinstance(value, ir.Const) else Scalar(value, True)
