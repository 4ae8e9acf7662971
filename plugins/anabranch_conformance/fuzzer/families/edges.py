"""Arithmetic on numbers whose ranges a compiler can see, at the edges where a rule for such ranges starts to hold.

Each range ends at or next to a critical value, such as 0, 32 or 2**31, and the data reaches both of its ends. Many of
the formulas are one step away from an identity.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.builders.template_builder import TemplateBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import (
    FLOAT_TYPES,
    SourceNode,
    cast_name,
    converted,
    node,
    number,
    statement,
)
from anabranch_conformance.oracle.numbers import STORAGE_TYPES

_ROUNDS_TWICE = 2**60 + 2**36 + 1
"""An int whose float32 value differs if it is first made a float64."""
_CRITICAL_VALUES = (
    0,
    0,
    0,
    0,
    0,
    0,
    8,
    16,
    32,
    32,
    64,
    256,
    2**15,
    2**16,
    2**31,
    2**31,
    2**31,
    2**32,
    _ROUNDS_TWICE,
    2**63,
)
_OF_TWO = (
    *(f"({{0}} {symbol} {{1}})" for symbol in ("+", "-", "*", "&", "|", "^")),
    *("min({0}, {1})", "max({0}, {1})", "abs({0})", "(-{0})", "(~{0})"),
)
_RECOMBINED = ("({0} // {2} * {3} + {1} % {4})", "(({0} >> {5}) * {3} + ({1} & ({4} - 1)))")
_OF_FLOATS = (
    *("abs({0})", "(-{0})"),
    *("({0} * {1} + {2})", "({2} - {0} * {1})", "({0} - {1})", "({0} - {0})", "({0} / {3})", "({0} * {3})"),
    *("({0} + {3})", "min({0}, {1})", "max({1}, {0})", "({0} if {0} < {1} else {1})", "({0} if {1} <= {0} else {1})"),
)
_FLOATS = ("0.0", "-0.0", "1.0", "0.5", "-4.0", "3.0", "0.1", "10.0", "math.inf", "math.nan")
_OF_TESTS = ("({0} and {1})", "({0} | {1})", "({0} if {0} else {1})", "({1} if {0} else {0})", "({1} if {0} else {2})")


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _EdgeWriter(TemplateBuilder(rng)).write()


class _EdgeWriter:
    """Writes one kernel: a few clamped values, and then formulas of them, each stored in a row of an output."""

    def __init__(self, builder: TemplateBuilder) -> None:
        self.builder, self.rng = builder, builder.rng
        self.integers = [type_ for type_ in self.rng.types if type_ not in (*FLOAT_TYPES, bool)]
        self.type_ = self.rng.choice((int, int, np.int32, self.rng.choice(self.integers)))
        self.low, self.high = self.rng.numbers.limits[self.type_]
        self.data = builder.array(
            builder.width + 8, "edges", *[self.type_.__name__] if self.type_ is not int else ["int64"]
        )
        self.critical_values = [0, *self.rng.sample(_CRITICAL_VALUES, 2)]
        """The few that this kernel uses, so that its ranges and constants meet."""
        self.values: list[SourceNode] = []
        self.results: dict[bool, list[SourceNode]] = {False: [], True: []}

    def write(self) -> GeneratedKernel:
        rng, builder = self.rng, self.builder
        builder.width = 130
        for place in range(5):
            self.values.append(self._named(self._ranged(place)))
        productions: dict[Callable[[], SourceNode], float] = {
            self.operation: 4,
            self.division: 4,
            self.shift: 3,
            self.recombination: 1.5,
            self.comparison: 3,
            self.choice: 2,
            self.casts: 4,
            self.rounding: 2 * rng.numbers.is_ieee,
            self.accumulation: 1,
        }
        for _ in range(14 if rng.small else 30):
            result = self._named(rng.pick(productions)())
            self.results[result.type_ in FLOAT_TYPES].append(result)
            if result.type_ is self.type_ and rng.chance(0.4):
                self.values.append(result)
        for is_float, results in self.results.items():
            # The last of the device's dtypes of each kind is the widest.
            dtype = [
                each
                for each in ("int32", "int64", "float32", "float64")
                if each in rng.dtypes and ("f" in each) == is_float
            ][-1]
            out = builder.array(builder.width * len(results) + 1, "zeros", dtype)
            builder.write(*(f"{out}[{builder.width * row} + i] = {result}" for row, result in enumerate(results)))
        return builder.finish()

    def _named(self, value: SourceNode) -> SourceNode:
        name = SourceNode(value.type_, self.rng.name("v"))
        self.builder.lines.append(statement(f"{name} = {{0}}", value))
        return name

    def _near_critical_value(self) -> int:
        critical = self.rng.choice(self.critical_values) * self.rng.choice((1, 1, -1))
        return min(max(critical + self.rng.choice((-2, -1, -1, 0, 0, 0, 1, 1, 3)), self.low), self.high)

    def _typed(self, value: int) -> SourceNode:
        return converted(self.type_, number(value)) if value < 2**63 else node(self.type_, f"np.uint64({value})")

    def _ranged(self, place: int) -> SourceNode:
        """Returns a value that mostly has a known range."""
        rng = self.rng
        low, high = sorted((self._near_critical_value(), self._near_critical_value()))
        if rng.chance(0.15):  # It follows the item, or is the same for all.
            position = converted(self.type_, node(int, rng.choice(("i", "i", "(-i)", "n"))))
            return node(self.type_, "({0} + {1})", position, self._typed(low))
        element = node(self.type_, f"{cast_name(self.type_)}({self.data}[i + {place}])")
        if rng.chance(0.1):
            return element
        return node(self.type_, "min(max({0}, {1}), {2})", element, self._typed(low), self._typed(high))

    def _value(self) -> SourceNode:
        return self.rng.choice(self.values)

    def _operand(self) -> SourceNode:
        return self._value() if self.rng.chance(0.6) else self._typed(self._near_critical_value())

    def _unless_it_faults(self, result: SourceNode, is_sound: SourceNode) -> SourceNode:
        return node(self.type_, "({0} if {1} else {2})", result, is_sound, self._value())

    def operation(self) -> SourceNode:
        return node(self.type_, self.rng.choice(_OF_TWO), self._value(), self._operand())

    def division(self) -> SourceNode:
        divisor = self._operand()
        result = node(self.type_, self.rng.choice(("({0} // {1})", "({0} % {1})")), self._value(), divisor)
        if self.rng.may_fault and divisor in self.values and self.rng.chance(0.2):
            return result
        return self._unless_it_faults(result, node(bool, "{0} != 0", divisor))

    def shift(self) -> SourceNode:
        rng = self.rng
        most = self._typed(rng.choice((1, 15, 16, 31, 32, 33, 63, 64)))
        count = rng.choice((most, node(self.type_, "min(max({0}, {1}), {2})", self._value(), self._typed(0), most)))
        return node(self.type_, rng.choice(("({0} << {1})", "({0} >> {1})")), self._value(), count)

    def recombination(self) -> SourceNode:
        rng, value, bits = self.rng, self._value(), self.rng.randint(1, 3)
        divisor = rng.choice((2**bits, 2**bits, 3, 6, -3 if self.low else 5))
        divisors = [self._typed(divisor + rng.chance(0.15)) for _ in range(3)]
        other = value if rng.chance(0.85) else self._value()
        return node(self.type_, rng.choice(_RECOMBINED), value, other, *divisors, self._typed(bits))

    def _test(self) -> SourceNode:
        sides = self.rng.sample((self._value() if self.rng.chance(0.7) else self.operation(), self._operand()), 2)
        return node(bool, f"({{0}} {self.rng.choice(COMPARISONS)} {{1}})", *sides)

    def comparison(self) -> SourceNode:
        return node(bool, self.rng.choice(("{0}", "{0}", *_OF_TESTS)), self._test(), self._test(), self._test())

    def choice(self) -> SourceNode:
        """Returns a conditional expression whose sides are made of what it compares."""
        test = self._test()
        sides = [
            node(self.type_, self.rng.choice(("{0}", "{0}", *_OF_TWO)), *self.rng.sample(test.children, 2))
            for _ in "ab"
        ]
        return node(self.type_, "({0} if {1} else {2})", sides[0], test, sides[1])

    def casts(self) -> SourceNode:
        rng, value = self.rng, self._value()
        small = [type_ for type_ in STORAGE_TYPES if type_.__name__ in rng.dtypes]
        floats = [type_ for type_ in rng.types if type_ in FLOAT_TYPES and rng.numbers.is_ieee]
        if floats and rng.chance(0.3):
            value = node(np.float32, "(np.float32({0}) * np.float32(0.7))", value)
        elif rng.chance(0.3):
            constant = min(rng.choice((_ROUNDS_TWICE, self._near_critical_value())), self.high)
            value = node(
                self.type_,
                "({0} if {1} else {2})",
                self._typed(constant),
                node(bool, rng.choice(("i >= 0", "i & 1"))),
                value,
            )
        for _ in range(rng.choice((1, 2, 2, 3))):
            type_ = rng.choice((*self.integers, *floats, *rng.sample((bool, *small), 1)))
            if type_ is int and value.type_ in FLOAT_TYPES:  # Python's own would fault on an infinity.
                type_ = rng.numbers.int_type
            value = node(int if type_ in small else type_, cast_name(type_) + "({0})", value)
        return value

    def rounding(self) -> SourceNode:
        rng = self.rng
        type_ = rng.choice([each for each in (np.float32, np.float64) if each in rng.types])
        reals = self.builder.array(self.builder.width + 2, "edges", type_.__name__)
        constant = f"{cast_name(type_)}({rng.choice(_FLOATS)})"
        # Only the optimiser can see that the last is a constant.
        forms = ("{0}[i + {1}]", "{0}[i + {1}]", "{0}[i + {1}]", "({2} if i >= 0 else {0}[i])")
        operands = [
            node(type_, rng.choice(forms).format(reals, at, f"{cast_name(type_)}({rng.choice(_FLOATS)})"))
            for at in range(3)
        ]
        return node(type_, rng.choice(_OF_FLOATS), *operands, node(type_, constant))

    def accumulation(self) -> SourceNode:
        rng, total = self.rng, self._named(self._value())
        start = self._named(node(int, f"min(int({{0}}), {self.rng.any_int[1] - 4})", self._value()))
        header = rng.choice(("3", "n", "n + 1", f"{start}, {start} + n", f"{start}, {start} + 3"))
        addend = rng.choice((self._operand(), self._operand(), converted(self.type_, node(int, "k"))))
        self.builder.lines.append(statement(f"for k in range({header}):\n    {total} += {{0}}", addend))
        return total
