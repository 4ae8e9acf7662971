"""Arithmetic on numbers whose ranges a compiler can see, at the edges where a rule for such ranges starts to hold.

Each range ends at or next to a landmark, such as 0, 32 or 2**31, and the data reaches both of its ends. Many of the
formulas are one step away from an identity.
"""

from __future__ import annotations

from collections.abc import Callable, Set

import numpy as np

from anabranch_conformance.fuzzer.builders.row_builder import Sketch
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.tree import FLOAT_KINDS, Node, converted, node, number, spelling, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, STORAGE_TYPES

_ROUNDS_TWICE = 2**60 + 2**36 + 1
"""As a float32, it differs if it is first made a float64."""
_LANDMARKS = (0, 0, 0, 0, 0, 0, 8, 16, 32, 32, 64, 256, 2**15, 2**16, 2**31, 2**31, 2**31, 2**32, _ROUNDS_TWICE, 2**63)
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


def edge_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    return _Writer(Sketch(Dice(2 * seed + may_fault, capabilities, small), may_fault)).write()


class _Writer:
    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.dice = sketch, sketch.dice
        self.integers = [kind for kind in self.dice.kinds if kind not in (*FLOAT_KINDS, bool)]
        self.kind = self.dice.choice((int, int, np.int32, self.dice.choice(self.integers)))
        self.low, self.high = self.dice.numbers.limits[self.kind]
        self.data = sketch.array(
            sketch.width + 8, "edges", *[self.kind.__name__] if self.kind is not int else ["int64"]
        )
        self.landmarks = [0, *self.dice.sample(_LANDMARKS, 2)]
        """A few to a kernel, so that its ranges and constants meet."""
        self.values: list[Node] = []
        self.results: dict[bool, list[Node]] = {False: [], True: []}

    def write(self) -> Program:
        dice, sketch = self.dice, self.sketch
        sketch.width = 130
        for place in range(5):
            self.values.append(self._named(self._ranged(place)))
        productions: dict[Callable[[], Node], float] = {
            self.operation: 4,
            self.division: 4,
            self.shift: 3,
            self.recombination: 1.5,
            self.comparison: 3,
            self.choice: 2,
            self.casts: 4,
            self.rounding: 2 * dice.numbers.is_ieee,
            self.accumulation: 1,
        }
        for _ in range(14 if dice.small else 30):
            result = self._named(dice.pick(productions)())
            self.results[result.kind in FLOAT_KINDS].append(result)
            if result.kind is self.kind and dice.chance(0.4):
                self.values.append(result)
        for is_float, results in self.results.items():
            # The last of the device's dtypes of each kind is the widest.
            dtype = [
                each
                for each in ("int32", "int64", "float32", "float64")
                if each in dice.dtypes and ("f" in each) == is_float
            ][-1]
            out = sketch.array(sketch.width * len(results) + 1, "zeros", dtype)
            sketch.write(*(f"{out}[{sketch.width * row} + i] = {result}" for row, result in enumerate(results)))
        return sketch.finish()

    def _named(self, value: Node) -> Node:
        name = Node(value.kind, self.dice.name("v"))
        self.sketch.lines.append(statement(f"{name} = {{0}}", value))
        return name

    def _near_landmark(self) -> int:
        landmark = self.dice.choice(self.landmarks) * self.dice.choice((1, 1, -1))
        return min(max(landmark + self.dice.choice((-2, -1, -1, 0, 0, 0, 1, 1, 3)), self.low), self.high)

    def _typed(self, value: int) -> Node:
        return converted(self.kind, number(value)) if value < 2**63 else node(self.kind, f"np.uint64({value})")

    def _ranged(self, place: int) -> Node:
        dice = self.dice
        low, high = sorted((self._near_landmark(), self._near_landmark()))
        if dice.chance(0.15):  # It follows the item, or is the same for all.
            position = converted(self.kind, node(int, dice.choice(("i", "i", "(-i)", "n"))))
            return node(self.kind, "({0} + {1})", position, self._typed(low))
        element = node(self.kind, f"{spelling(self.kind)}({self.data}[i + {place}])")
        if dice.chance(0.1):
            return element
        return node(self.kind, "min(max({0}, {1}), {2})", element, self._typed(low), self._typed(high))

    def _value(self) -> Node:
        return self.dice.choice(self.values)

    def _operand(self) -> Node:
        return self._value() if self.dice.chance(0.6) else self._typed(self._near_landmark())

    def _unless_it_faults(self, result: Node, is_sound: Node) -> Node:
        return node(self.kind, "({0} if {1} else {2})", result, is_sound, self._value())

    def operation(self) -> Node:
        return node(self.kind, self.dice.choice(_OF_TWO), self._value(), self._operand())

    def division(self) -> Node:
        divisor = self._operand()
        result = node(self.kind, self.dice.choice(("({0} // {1})", "({0} % {1})")), self._value(), divisor)
        if self.sketch.may_fault and divisor in self.values and self.dice.chance(0.2):
            return result
        return self._unless_it_faults(result, node(bool, "{0} != 0", divisor))

    def shift(self) -> Node:
        dice = self.dice
        most = self._typed(dice.choice((1, 15, 16, 31, 32, 33, 63, 64)))
        count = dice.choice((most, node(self.kind, "min(max({0}, {1}), {2})", self._value(), self._typed(0), most)))
        return node(self.kind, dice.choice(("({0} << {1})", "({0} >> {1})")), self._value(), count)

    def recombination(self) -> Node:
        dice, value, bits = self.dice, self._value(), self.dice.randint(1, 3)
        divisor = dice.choice((2**bits, 2**bits, 3, 6, -3 if self.low else 5))
        divisors = [self._typed(divisor + dice.chance(0.15)) for _ in range(3)]
        other = value if dice.chance(0.85) else self._value()
        return node(self.kind, dice.choice(_RECOMBINED), value, other, *divisors, self._typed(bits))

    def _test(self) -> Node:
        sides = self.dice.sample((self._value() if self.dice.chance(0.7) else self.operation(), self._operand()), 2)
        return node(bool, f"({{0}} {self.dice.choice(COMPARISONS)} {{1}})", *sides)

    def comparison(self) -> Node:
        return node(bool, self.dice.choice(("{0}", "{0}", *_OF_TESTS)), self._test(), self._test(), self._test())

    def choice(self) -> Node:
        """Its sides are made of what it compares."""
        test = self._test()
        sides = [
            node(self.kind, self.dice.choice(("{0}", "{0}", *_OF_TWO)), *self.dice.sample(test.children, 2))
            for _ in "ab"
        ]
        return node(self.kind, "({0} if {1} else {2})", sides[0], test, sides[1])

    def casts(self) -> Node:
        dice, value = self.dice, self._value()
        small = [kind for kind in STORAGE_TYPES if kind.__name__ in dice.dtypes]
        floats = [kind for kind in dice.kinds if kind in FLOAT_KINDS and dice.numbers.is_ieee]
        if floats and dice.chance(0.3):
            value = node(np.float32, "(np.float32({0}) * np.float32(0.7))", value)
        elif dice.chance(0.3):
            constant = min(dice.choice((_ROUNDS_TWICE, self._near_landmark())), self.high)
            value = node(
                self.kind,
                "({0} if {1} else {2})",
                self._typed(constant),
                node(bool, dice.choice(("i >= 0", "i & 1"))),
                value,
            )
        for _ in range(dice.choice((1, 2, 2, 3))):
            kind = dice.choice((*self.integers, *floats, *dice.sample((bool, *small), 1)))
            if kind is int and value.kind in FLOAT_KINDS:  # Python's own would fault on an infinity.
                kind = dice.numbers.int_type
            value = node(int if kind in small else kind, spelling(kind) + "({0})", value)
        return value

    def rounding(self) -> Node:
        dice = self.dice
        kind = dice.choice([each for each in (np.float32, np.float64) if each in dice.kinds])
        reals = self.sketch.array(self.sketch.width + 2, "edges", kind.__name__)
        constant = f"{spelling(kind)}({dice.choice(_FLOATS)})"
        # Only the optimiser can see that the last is a constant.
        forms = ("{0}[i + {1}]", "{0}[i + {1}]", "{0}[i + {1}]", "({2} if i >= 0 else {0}[i])")
        operands = [
            node(kind, dice.choice(forms).format(reals, at, f"{spelling(kind)}({dice.choice(_FLOATS)})"))
            for at in range(3)
        ]
        return node(kind, dice.choice(_OF_FLOATS), *operands, node(kind, constant))

    def accumulation(self) -> Node:
        dice, total = self.dice, self._named(self._value())
        start = self._named(node(int, f"min(int({{0}}), {self.dice.any_int[1] - 4})", self._value()))
        header = dice.choice(("3", "n", "n + 1", f"{start}, {start} + n", f"{start}, {start} + 3"))
        addend = dice.choice((self._operand(), self._operand(), converted(self.kind, node(int, "k"))))
        self.sketch.lines.append(statement(f"for k in range({header}):\n    {total} += {{0}}", addend))
        return total
