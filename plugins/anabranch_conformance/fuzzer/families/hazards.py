"""Loads, stores and atomics whose order matters, on a row that is one item's own and may have two names.

Whatever moves, merges or drops an access must mind the others, and the checks between them.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from anabranch_conformance.fuzzer.builders.row_builder import Sketch
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.tree import Node, block, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES


def hazard_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    return _Writer(Sketch(Dice(2 * seed + may_fault, capabilities, small), may_fault)).write()


class _Writer:
    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.dice = sketch, sketch.dice
        dice = self.dice
        sketch.width = dice.randint(70, 140)
        self.length = dice.choice((2, 3, 4, 9, 12, 20))
        dtypes = ("int32", "int32", "int32", "int64", "int64", "uint8", "int16")
        self.names = [sketch.array(sketch.width * self.length + 1, "small", *dtypes)]
        if dice.chance(0.6):
            self.names.append(dice.name("alias"))
            sketch.arrays[self.names[1]] = replace(sketch.arrays[self.names[0]], slices=(slice(0, -1),))
        self.keys = sketch.array(sketch.width, "shuffled", "int32")
        self.table = sketch.array(sketch.width - sketch.short_by(), "shuffled", "int32")
        self.in_loop = False

    def write(self) -> Program:
        dice, sketch = self.dice, self.sketch
        sketch.write(f"key = int({self.keys}[i])", "total = i")
        for _ in range(dice.some(1, 2, 3)):
            productions = {self.fields: 3 * (self.length <= 4), self.records: 3, self.loop: 4, self.lone_item: 1.5}
            sketch.lines.append(dice.pick(productions)())
        sketch.lines += [extra() for extra in (self.read_again, self.scratch) if dice.chance(0.4)]
        sketch.write(f"{sketch.array(sketch.width, 'zeros', 'int32')}[i] = total")
        return sketch.finish()

    def _element(self, place: object) -> str:
        return f"{self.dice.choice(self.names)}[{self.length} * i + {place}]"

    def _access(self, place: object, stores: bool) -> Node:
        if stores:
            return statement(f"{self._element(place)} {self.dice.choice(('=', '=', '+='))} total + 200")
        return statement(f"total = (3 * total + int({self._element(place)})) & 0xFFFF")

    def _anywhere(self) -> Node:
        dice = self.dice
        if dice.chance(0.25):
            return statement(f"total += int({self.table}[{dice.choice(('key', 'key', '-1 - key', '-n'))}])")
        places = (dice.randrange(self.length), dice.randrange(self.length), "n % 2", "key % 2")
        return self._access(dice.choice((*places, *("k", "k", "k", "k + 1") * 2 * self.in_loop)), dice.chance(0.5))

    def fields(self) -> Node:
        """All the loads of a record, or all its stores, or both, with others among them."""
        dice, lines = self.dice, []
        for stores in dice.sample((False, True), dice.randint(1, 2)):
            name = dice.choice(self.names)
            for place in dice.sample(range(self.length), self.length):
                field = f"{name}[{self.length} * i + {place}]"
                lines.append(statement(f"{field} = total + {place}" if stores else f"total += int({field})"))
        for _ in range(dice.randint(1, 2)):
            lines.insert(dice.randrange(1, len(lines)), self._anywhere())
        return statement("if True:\n{0}", block(lines))

    def records(self) -> Node:
        """Records in arrays of their own. Each field is read, written or both, and then read back."""
        dice, sketch, lines = self.dice, self.sketch, []
        for _ in range(dice.randint(2, 4)):
            length = dice.choice((2, 2, 3, 4))
            name = sketch.array(sketch.width * length, "small", sketch.dtype(self.names[0]))
            fields = [f"{name}[{length} * i + {place}]" for place in range(length)]
            ways = ("{0} = total + 1", "{0} = key", "{0} += key", "{0} *= 3", "total += int({0})\n{0} = i")
            lines += [statement(dice.choice(ways).format(field)) for field in dice.sample(fields, length)]
            lines += [statement(f"total += int({field})") for field in dice.sample(fields, length)]
        return statement("if True:\n{0}", block(lines))

    def read_again(self) -> Node:
        """An element is read, changed under either name, and read again."""
        place = self.dice.randrange(self.length)
        return statement("if True:\n{0}", block([self._access(place, stores) for stores in (False, True, False)]))

    def scratch(self) -> Node:
        """A private array at constant indices, whose elements may be too narrow for what is stored."""
        dice, name = self.dice, self.dice.name("scratch")
        dtype = dice.choice([each for each in ("uint8", "int8", "int16", "int32") if each in dice.dtypes])
        stores = [f"{name}[{place}] = total * {dice.choice((1, -3, 1001))}" for place in range(2)]
        lines = [f"{name} = ab.private(2, np.{dtype})", *stores, f"if key & 1:\n    {name}[0] += 200"]
        return statement("\n".join([*lines, f"total += int({name}[0]) - int({name}[1])"]))

    def loop(self) -> Node:
        dice, last = self.dice, self.length - 1
        header = dice.choice(
            (f"{last}", f"n, {last}", f"n, {last}", f"{last} - n", f"key % 3, {last}", f"{last} - key % 3")
        )
        self.in_loop = True
        lines = [self._anywhere() for _ in range(dice.randint(2, 3))]
        self.in_loop = False
        if dice.chance(0.2):
            ways = ("break", "return", *("assert total % 64",) * 2 * self.sketch.may_fault)
            lines.insert(
                dice.randint(0, 2), statement(f"if k == {dice.choice(('n + 2', 'key % 9'))}:\n    {dice.choice(ways)}")
            )
        return statement(f"for k in range({header}):\n{{0}}", block(lines))

    def lone_item(self) -> Node:
        """Atomics that need not commute, on an element that only one item uses."""
        dice, sketch = self.dice, self.sketch
        is_float = dice.numbers.is_ieee and dice.chance(0.3)
        cells, values = (sketch.array(8, "small", "float32" if is_float else "int32") for _ in "ab")
        others = sketch.array(8, "small", sketch.dtype(cells))
        kinds = dice.sample(("add", "add", "min", "max", "exchange"), 2)
        lines: list[Node] = []
        for _ in range(dice.randint(1, 3)):
            array, kind = dice.choice((cells, cells, cells, others)), dice.choice(kinds)
            atomic = f"ab.atomic_{kind}({array}, {dice.choice(('n', 'n', 'n', 'k'))}, {values}[k + {len(lines)}])"
            used = (f"total += int(8 * {each})" for each in (atomic, f"{array}[n]"))
            lines.append(statement(dice.choice((atomic, atomic, atomic, atomic, *used))))
        return statement("if i == 17:\n{0}", block([statement("for k in range(n + 2):\n{0}", block(lines))]))
