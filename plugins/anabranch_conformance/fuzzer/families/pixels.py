"""Integer arithmetic on images of 8 and 16 bits: neighbours, thresholds, blends, saturation and small tables.

A compiler may compute these in lanes as short as the data, so constants and scalars lie at the edges of those lanes.
"""

from __future__ import annotations

from typing import Any

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import block, statement
from anabranch_conformance.samples import Buffer, View

_CONSTANTS = (0, 1, 2, 3, 7, 127, 128, 254, 255, 255, 256, 300, 32767, 32768, 65535, -1, -128, -129)
_BYTEWISE = (
    *("({0} + {1})", "({0} + {1} + {2})", "({0} - {1})", "({3} - {0})", "({0} + {3})", "(-{0})", "(~{0})"),
    *("({0} & {1})", "({0} | {1})", "({0} ^ {1})", "({0} & 255)", "({0} & {3})", "({0} >> {4})", "({0} << {4})"),
    *("min({0}, {1})", "max({0}, {1})", "min({0} + {1}, 255)", "min({0} + {1} + {2}, {3})", "max({0} - {1}, 0)"),
    *("abs({0} - {1})", "abs({0})", "min(max({0}, 0), 255)", "({0} // {5})", "({0} % {5})", "(({0} + {1} + 1) >> 1)"),
    *("({0} if {6} else {1})", "({0} + ({6}))", "(255 if {6} else 0)", "({0} + (1 if {6} else {1}))"),
)
_PRODUCTS = (
    *("({0} * {3})", "({0} * {5} + {1})", "(({0} & 255) * {1})"),
    *("(({0} * ({2} & 255) + {1} * (255 - ({2} & 255)) + 127) // 255)", "({0} * {2} + (256 - {2}) * {1} >> 8)"),
)
_WINDOWS = ("{0} += {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})", "if {2}:\n            {0} += 1")


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _PixelWriter(rng).write()


class _PixelWriter:
    """Writes one kernel that reads two images and a table, and writes a few planes."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        wanted = rng.choice((("uint8",), ("uint8",), ("uint8", "int8", "bool"), ("uint8", "int16", "uint16", "int8")))
        self.dtypes = [each for each in wanted if each in rng.dtypes] or ["int32"]
        self.formulas = _BYTEWISE + (_PRODUCTS * 2 if rng.chance(0.35) else ())
        self.column = rng.choice(("j", "min(max(j + {0}, 0), w - 1)", "(j + {0}) % w"))
        self.is_pointwise = rng.chance(0.2)
        self.has_table = rng.chance(0.4)
        self.names: list[str] = []

    def write(self) -> GeneratedKernel:
        rng, planes = self.rng, self.rng.some_count(2, 3, 5)
        lines = []
        for plane in range(planes):
            lines.append(self._window() if rng.chance(0.25) and not self.is_pointwise else self._assignment())
            stores = [f"out[{plane}, i, j] = {value}" for value in (self.names[-1], self._value(1))]
            lines.append(
                f"if {self._test(1)}:\n    {stores[0]}\nelse:\n    {stores[1]}" if rng.chance(0.2) else stores[0]
            )
        heading = "def kernel(PARAMETERS):\n    i, j = ab.index()\n    h, w = a.shape\n{0}"
        tree = block([statement(heading, block([statement(line) for line in lines]))])
        dtypes = {name: rng.choice(self.dtypes) for name in ("a", "b", "table", "out")}
        launches = tuple(self._launch(dtypes, planes, width) for width in (rng.randint(130, 200), rng.randint(18, 66)))
        return GeneratedKernel(tree, launches, None, rng.features)

    def _launch(self, dtypes: dict[str, str], planes: int, width: int) -> LaunchInputs:
        rng, grid = self.rng, (2, width)
        shapes = {"a": grid, "b": grid, "out": (planes, *grid), "table": (rng.choice((17, 64, 100, 129, 256, 300)),)}
        if rng.chance(0.3):  # Its rows then do not lie end to end with the grid's, or are too short.
            shapes["b"] = (2, width + rng.choice((1, -1 if rng.may_fault else 3)))
        arguments: dict[str, Any] = {"level": rng.choice((*_CONSTANTS, -(2**30), 2**30))}
        for name, shape in shapes.items():
            fill = "ramp" if name == "out" else rng.choice(("small", "edges", "edges", "wide"))
            arguments[name] = View(Buffer(dtypes[name], shape, fill, rng.getrandbits(30)))
        return LaunchInputs(grid, arguments)

    def _assignment(self) -> str:
        value = self._value(self.rng.randint(1, 2))
        self.names.append(self.rng.name("v"))
        return f"{self.names[-1]} = {value}"

    def _window(self) -> str:
        rng, name = self.rng, self.rng.name("v")
        pixel = self._pixel("di", "dj")
        update = rng.choice(_WINDOWS).format(name, pixel, f"{pixel} > {self._value(0)}")
        self.names.append(name)
        columns = rng.choice(("range(-1, 2)", "range(-1, 2)", "range(-1, level % 3)"))
        return (
            f"{name} = {rng.choice((0, 0, 255, -1))}\nfor di in range(2):\n    for dj in {columns}:\n        {update}"
        )

    def _pixel(self, down: object, across: object) -> str:
        place = "i, j" if self.is_pointwise else f"(i + {down}) % h, {self.column.format(across)}"
        return f"int({self.rng.choice('ab')}[{place}])"

    def _value(self, depth: int) -> str:
        rng = self.rng
        if depth == 0:
            is_earlier = self.names and rng.chance(0.2)
            return rng.choice(self.names) if is_earlier else self._pixel(rng.randint(0, 1), rng.randint(-1, 1))
        operands = [self._value(rng.randrange(depth)) for _ in range(3)]
        if self.has_table and rng.chance(0.4):
            unguarded = ("{0}", "{0} & 255", "{0} & 127") if rng.may_fault else ()
            index = rng.choice(("min({0} & 255, len(table) - 1)", "{0} & 15", "min(abs({0}), 16)", *unguarded))
            return f"int(table[{index.format(operands[0])}])"
        constants = rng.choice(_CONSTANTS), rng.choice((1, 2, 7, 8, 9)), rng.choice((2, 3, 9, 255, 256))
        return rng.choice(self.formulas).format(*operands, *constants, self._test(depth - 1))

    def _test(self, depth: int) -> str:
        rng = self.rng
        number = " + ".join(self._value(depth) for _ in range(rng.choice((1, 1, 2, 3))))
        sides = [number, rng.choice(("level", "level", self._value(0), *map(str, rng.choices(_CONSTANTS, k=3))))]
        rng.shuffle(sides)
        return f" {rng.choice(COMPARISONS)} ".join(sides)
