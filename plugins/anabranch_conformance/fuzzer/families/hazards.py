"""Loads, stores and atomics whose order matters, on a row that is one item's own and may have two names.

Whatever moves, merges or drops an access must mind the others, and the checks between them.
"""

from __future__ import annotations

from dataclasses import replace

from anabranch_conformance.fuzzer.builders.template_builder import TemplateBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _HazardWriter(TemplateBuilder(rng)).write()


class _HazardWriter:
    """Writes one kernel, in which each item has a row of `length` elements."""

    def __init__(self, builder: TemplateBuilder) -> None:
        self.builder, self.rng = builder, builder.rng
        rng = self.rng
        builder.width = rng.randint(70, 140)
        self.length = rng.choice((2, 3, 4, 9, 12, 20))
        dtypes = ("int32", "int32", "int32", "int64", "int64", "uint8", "int16")
        self.names = [builder.array(builder.width * self.length + 1, "small", *dtypes)]
        if rng.chance(0.6):
            self.names.append(rng.name("alias"))
            builder.arrays[self.names[1]] = replace(builder.arrays[self.names[0]], slices=(slice(0, -1),))
        self.keys = builder.array(builder.width, "shuffled", "int32")
        self.table = builder.array(builder.width - builder.short_by(), "shuffled", "int32")
        self.in_loop = False

    def write(self) -> GeneratedKernel:
        rng, builder = self.rng, self.builder
        builder.write(f"key = int({self.keys}[i])", "total = i")
        for _ in range(rng.some_count(1, 2, 3)):
            productions = {self.fields: 3 * (self.length <= 4), self.records: 3, self.loop: 4, self.lone_item: 1.5}
            builder.lines.append(rng.pick(productions)())
        builder.lines += [extra() for extra in (self.read_again, self.scratch) if rng.chance(0.4)]
        builder.write(f"{builder.array(builder.width, 'zeros', 'int32')}[i] = total")
        return builder.finish()

    def _element(self, place: object) -> str:
        return f"{self.rng.choice(self.names)}[{self.length} * i + {place}]"

    def _access(self, place: object, stores: bool) -> SourceNode:
        if stores:
            return statement(f"{self._element(place)} {self.rng.choice(('=', '=', '+='))} total + 200")
        return statement(f"total = (3 * total + int({self._element(place)})) & 0xFFFF")

    def _anywhere(self) -> SourceNode:
        rng = self.rng
        if rng.chance(0.25):
            return statement(f"total += int({self.table}[{rng.choice(('key', 'key', '-1 - key', '-n'))}])")
        places = (rng.randrange(self.length), rng.randrange(self.length), "n % 2", "key % 2")
        return self._access(rng.choice((*places, *("k", "k", "k", "k + 1") * 2 * self.in_loop)), rng.chance(0.5))

    def fields(self) -> SourceNode:
        """Returns all the loads of a record, or all its stores, or both, with other accesses among them."""
        rng, lines = self.rng, []
        for stores in rng.sample((False, True), rng.randint(1, 2)):
            name = rng.choice(self.names)
            for place in rng.sample(range(self.length), self.length):
                field = f"{name}[{self.length} * i + {place}]"
                lines.append(statement(f"{field} = total + {place}" if stores else f"total += int({field})"))
        for _ in range(rng.randint(1, 2)):
            lines.insert(rng.randrange(1, len(lines)), self._anywhere())
        return statement("if True:\n{0}", block(lines))

    def records(self) -> SourceNode:
        """Returns accesses to records in arrays of their own.

        Each field is read, written or both, and then read back.
        """
        rng, builder, lines = self.rng, self.builder, []
        for _ in range(rng.randint(2, 4)):
            length = rng.choice((2, 2, 3, 4))
            name = builder.array(builder.width * length, "small", builder.dtype(self.names[0]))
            fields = [f"{name}[{length} * i + {place}]" for place in range(length)]
            forms = ("{0} = total + 1", "{0} = key", "{0} += key", "{0} *= 3", "total += int({0})\n{0} = i")
            lines += [statement(rng.choice(forms).format(field)) for field in rng.sample(fields, length)]
            lines += [statement(f"total += int({field})") for field in rng.sample(fields, length)]
        return statement("if True:\n{0}", block(lines))

    def read_again(self) -> SourceNode:
        """Returns a read of an element, a change of it under either name, and another read."""
        place = self.rng.randrange(self.length)
        return statement("if True:\n{0}", block([self._access(place, stores) for stores in (False, True, False)]))

    def scratch(self) -> SourceNode:
        """Returns uses of a private array at constant indices, whose elements may be too narrow for what is stored."""
        rng, name = self.rng, self.rng.name("scratch")
        dtype = rng.choice([each for each in ("uint8", "int8", "int16", "int32") if each in rng.dtypes])
        stores = [f"{name}[{place}] = total * {rng.choice((1, -3, 1001))}" for place in range(2)]
        lines = [f"{name} = ab.private(2, np.{dtype})", *stores, f"if key & 1:\n    {name}[0] += 200"]
        return statement("\n".join([*lines, f"total += int({name}[0]) - int({name}[1])"]))

    def loop(self) -> SourceNode:
        rng, last = self.rng, self.length - 1
        header = rng.choice(
            (f"{last}", f"n, {last}", f"n, {last}", f"{last} - n", f"key % 3, {last}", f"{last} - key % 3")
        )
        self.in_loop = True
        lines = [self._anywhere() for _ in range(rng.randint(2, 3))]
        self.in_loop = False
        if rng.chance(0.2):
            forms = ("break", "return", *("assert total % 64",) * 2 * self.rng.may_fault)
            lines.insert(
                rng.randint(0, 2), statement(f"if k == {rng.choice(('n + 2', 'key % 9'))}:\n    {rng.choice(forms)}")
            )
        return statement(f"for k in range({header}):\n{{0}}", block(lines))

    def lone_item(self) -> SourceNode:
        """Returns atomics that need not commute, on an element that only one item uses."""
        rng, builder = self.rng, self.builder
        is_float = rng.numbers.is_ieee and rng.chance(0.3)
        cells, values = (builder.array(8, "small", "float32" if is_float else "int32") for _ in "ab")
        others = builder.array(8, "small", builder.dtype(cells))
        operations = rng.sample(("add", "add", "min", "max", "exchange"), 2)
        lines: list[SourceNode] = []
        for _ in range(rng.randint(1, 3)):
            array, operation = rng.choice((cells, cells, cells, others)), rng.choice(operations)
            atomic = f"ab.atomic_{operation}({array}, {rng.choice(('n', 'n', 'n', 'k'))}, {values}[k + {len(lines)}])"
            used = (f"total += int(8 * {each})" for each in (atomic, f"{array}[n]"))
            lines.append(statement(rng.choice((atomic, atomic, atomic, atomic, *used))))
        return statement("if i == 17:\n{0}", block([statement("for k in range(n + 2):\n{0}", block(lines))]))
