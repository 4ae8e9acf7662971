"""Compiles in the extents and int arguments that shapes need, and records the guards that a launch must then pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.frontend.memory.polynomials import Polynomials
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.model.signature import FieldSource, Guard, Path, Sample
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Number, Scalar, constant_integer
from anabranch.ir import values

_LONGEST_SHORT_AXIS = 16
_DEEPEST = 64


class _Span(NamedTuple):
    """The limits of a slice, as they were written."""

    start: Integer
    stop: Integer
    step: int


class Extents:
    """The integers of a launch that may be compiled in, and those that have been."""

    def __init__(self, cx: Emitter, sample: Sample | None) -> None:
        self._cx = cx
        self.sample = sample
        self._fields: dict[FieldSource, ir.Field] = {}
        self._sources: dict[ir.Value, FieldSource] = {}
        self.guards: dict[FieldSource, Guard] = {}
        self.large: set[Path] = set()
        """The arguments that are large, and have short packed rows."""
        self.reshaped: set[Path | None] = set()
        """The arguments of which some view has had several axes reshaped."""
        self.joined: set[FieldSource] = set()
        """The fields behind extents that met others where paths join, after which they cannot be traced."""
        self.counters: dict[ir.Value, tuple[Hashable, ir.Value, ir.Value]] = {}
        """For the counter of each loop, the lesson that has the loop unrolled, and the counter's start and stop."""
        self._spans: dict[ir.Value, _Span] = {}

    def declare(self, field: ir.Field, source: FieldSource) -> None:
        """Say where a field of the parameter block comes from."""
        self._sources[field] = source
        if field.type.is_integer and source.part != "offset" and self.sample is not None:
            self._fields[source] = field

    def source_of(self, value: ir.Value) -> FieldSource | None:
        """The part of an argument that a value is, if it is just that."""
        return self._sources.get(value)

    def note_span(self, length: Integer, start: Number, stop: Number, step: Number) -> None:
        """Record that an integer is the length of a range, or of a slice unless the array's end cuts that short."""
        if (
            isinstance(length, Scalar)
            and isinstance(step, int)
            and not isinstance(start, float)
            and not isinstance(stop, float)
        ):
            self._spans[length.value] = _Span(start, stop, step)

    def known(self, integer: Integer) -> int | None:
        """The value of an integer that is constant, or that follows from what is compiled in already."""
        if not isinstance(integer, Scalar) or isinstance(integer.value, ir.Const):
            return constant_integer(integer)
        return self._evaluate(integer.value, _only_value)

    def folded(self, integer: Integer) -> Integer:
        """An integer, as a Python int if it is `known`."""
        return integer if (known := self.known(integer)) is None else known

    def are_equal(self, a: Integer, b: Integer) -> bool:
        """Whether two integers are surely equal."""
        x, y = self.known(a), self.known(b)
        return x == y if x is not None and y is not None else not Polynomials(self._cx).difference(a, b)

    def peek(self, integer: Integer) -> tuple[int | None, list[FieldSource]]:
        """The value of an integer in this launch, if the arguments alone give it, and the fields that it needs."""
        if not isinstance(integer, Scalar):
            return integer, []
        needed: list[FieldSource] = []

        def value_of(field: ir.Value) -> int | None:
            if (only := _only_value(field)) is not None or self._sources.get(field) not in self._fields:
                return only
            assert self.sample is not None
            needed.append(self._sources[field])
            return self.sample(needed[-1])

        return self._evaluate(integer.value, value_of), needed

    def pin(self, integer: Integer) -> int | None:
        """The value of an integer, which is compiled in if it must be. None if it depends on more than arguments."""
        value, needed = self.peek(integer)
        if value is not None:
            for source in needed:
                self.pin_field(source)
        return value

    def pin_field(self, source: FieldSource) -> int:
        """Compile a field in, and give its value."""
        assert self.sample is not None
        field = self._fields[source]
        if (value := _only_value(field)) is not None:
            return value
        value = int(field.type.coerce(self.sample(source)))
        values.promise(field, (value, value))  # so the optimiser folds the uses that came before too
        self.guards[source] = Guard(source, self.sample(source), _spelling(field, source))
        outer = source._replace(part="stride", axis=source.axis - 1)
        if source.part == "extent" and source.path in self.large and outer in self._fields:
            self.pin_field(outer)  # with a constant stride, neighbouring items can share a load
        return value

    def is_long(self, extent: Integer) -> bool:
        """Whether an extent is surely more than 1, so never stretches. For an argument's, the answer is compiled in."""
        source = self._sources.get(extent.value) if isinstance(extent, Scalar) else None
        if source is None or source not in self._fields or source.part != "extent" or self.sample is None:
            return False
        field, asked = self._fields[source], source._replace(part="is_long")
        self.guards[asked] = Guard(asked, self.sample(asked), _spelling(field, source))
        if self.sample(asked) and field.bounds:
            values.promise(field, (max(field.bounds[0], 2), field.bounds[1]))
        return bool(self.sample(asked))

    def pin_if_short(self, integer: Integer) -> Integer:
        """An extent, as a constant if it is known, or is a short inner axis of an argument that is worth compiling."""
        value, needed = self.peek(integer)
        if value is None or (needed and value > _LONGEST_SHORT_AXIS):
            return integer
        if not all(source.part == "extent" and source.axis and source.path in self.large for source in needed):
            return integer
        self.pin(integer)
        return value

    def pin_width(self, integer: Integer) -> int | None:
        """The length of a slice such as `3 * i : 3 * i + 3`, and a check that the array's end did not cut it short.

        Its start is not compiled in, even if it is an argument, unless this very launch has it cut short.
        """
        cx = self._cx
        span = self._spans.get(integer.value) if isinstance(integer, Scalar) else None
        if span is None:
            return None
        terms = Polynomials(cx).difference(span.stop, span.start)
        if any(self.peek(Scalar(factor, True))[0] is None for monomial in terms for factor in monomial):
            return None
        distance = sum(
            coefficient * math.prod(self.pin(Scalar(factor, True)) or 0 for factor in monomial)
            for monomial, coefficient in terms.items()
        )
        width, length = len(range(0, distance, span.step)), coerce(cx, integer, cx.index_type)
        if self.peek(integer)[0] not in (None, width):
            return None
        if cx.checked or cx.target.debug:
            template = f"this slice is cut to {{}} of its {width} elements, but is used where its length must be fixed"
            cx.fault_unless(cx.eq(length, width), "shape", template, [length])
        return width

    def note_joined(self, integers: Iterable[Integer]) -> None:
        """Record extents that are about to be joined with others."""

        def note(field: ir.Value) -> None:
            if (source := self._sources.get(field)) in self._fields and source and source.part != "value":
                self.joined.add(source)

        for integer in integers:
            if isinstance(integer, Scalar):
                self._evaluate(integer.value, note)

    def loops_behind(self, integer: Integer) -> list[Hashable]:
        """The lessons for the short loops whose counters are all that keeps an integer from being compiled in."""
        values = {integer.value: None} if isinstance(integer, Scalar) else {}
        pending = list(values)
        for value in pending:
            fresh = [arg for arg in value.args if arg not in values] if isinstance(value, ir.Op) else []
            values.update(dict.fromkeys(fresh))
            pending += fresh
        leaves = [value for value in values if not isinstance(value, ir.Op | ir.Const | ir.Field)]
        return [self.counters[leaf][0] for leaf in leaves] if all(map(self._is_short_loop, leaves)) else []

    def _is_short_loop(self, counter: ir.Value) -> bool:
        if counter not in self.counters:
            return False
        start, stop = (self.peek(Scalar(limit, True))[0] for limit in self.counters[counter][1:])
        return start is not None and stop is not None and stop - start <= _LONGEST_SHORT_AXIS

    def _evaluate(self, root: ir.Value, value_of: Callable[[ir.Value], int | None]) -> int | None:
        done: dict[ir.Value, ir.Const | None] = {}

        def visit(value: ir.Value, depth: int) -> ir.Const | None:
            if isinstance(value, ir.Const):
                return value
            if isinstance(value, ir.Field):
                return None if (number := value_of(value)) is None else ir.Const(number, value.type)
            if not isinstance(value, ir.Op) or depth > _DEEPEST:
                return None
            if value not in done:
                args = [constant for arg in value.args if (constant := visit(arg, depth + 1)) is not None]
                if len(args) < len(value.args):
                    done[value] = None
                elif value.opcode is ir.Opcode.SELECT:
                    done[value] = args[1] if args[0].value else args[2]
                else:
                    done[value] = evaluate(value.opcode, args, value.type)
            return done[value]

        found = visit(root, 0)
        return None if found is None else int(found.value)


def _only_value(field: ir.Value) -> int | None:
    return field.bounds[0] if field.bounds and field.bounds[0] == field.bounds[1] else None


def _spelling(field: ir.Field, source: FieldSource) -> str:
    if source.part == "value":
        return field.name
    return f"{field.name.rpartition('.')[0]}.{'shape' if source.part == 'extent' else 'strides'}[{source.axis}]"
