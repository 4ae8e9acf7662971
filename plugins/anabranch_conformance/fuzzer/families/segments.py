"""Loops over a segment whose limits come from data, with indices from data and from floats.

A compiler may guess that such an index is in range and not negative, and start again when it is not. So most items meet
that guess and some do not, among stores that can be repeated and stores that cannot.
"""

from __future__ import annotations

import textwrap

from anabranch_conformance.fuzzer.builders.template_builder import TemplateBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom

_LONGEST = 12
"""The most elements in a segment, which is the largest of the fill "small"."""
_INDEX_DTYPES = ("int32", "int32", "int64", "int64", "int16")


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _SegmentWriter(TemplateBuilder(rng)).write()


class _SegmentWriter:
    """Writes one kernel, in which each item has a segment from `begin` to `end`, and adds up a `total`."""

    def __init__(self, builder: TemplateBuilder) -> None:
        self.builder, self.rng = builder, builder.rng
        rng = self.rng
        builder.width = width = rng.randint(40, 70)
        self.size = width + _LONGEST + 1
        fill = rng.choice(("shuffled", "chains"))
        self.keys = builder.array(self.size - builder.short_by(), fill, *_INDEX_DTYPES, "uint8")
        self.table = builder.array(self.size + 3 - builder.short_by(), "small", "int32")
        self.tally = builder.array(self.size + 1 - builder.short_by(), "small", "int32")
        self.trail = builder.array(width * 4, "zeros", "int32")
        self.own = builder.array(width, "small", "int32")
        is_wild = rng.may_fault and rng.chance(0.3)
        self.places = builder.array(self.size, "wide" if is_wild else rng.choice(("shuffled", "quarters")), "float32")
        self.begins = builder.array(width, rng.choice(("shuffled", "shuffled", "chains", "small")), *_INDEX_DTYPES)
        self.lengths = builder.array(width, "small", *_INDEX_DTYPES)
        self.far = builder.array(width, "edges" if is_wild else "zeros", "int64")
        self.depth = 0

    def write(self) -> GeneratedKernel:
        rng, builder = self.rng, self.builder
        begin = rng.choice(("{}[i]", "{}[i]", "int({}[i])")).format(self.begins)
        builder.write(f"begin = {begin}", f"end = begin + {self.lengths}[i]", "total = 0")
        if rng.chance(0.25):
            builder.write(f"begin, end = begin + {self.far}[i] // 2, end + {self.far}[i] // 2")
        builder.write(*(self._step("i") for _ in range(rng.randint(0, 2))))
        builder.write(*(self._loop() for _ in range(rng.some_count(1, 2))))
        builder.write(*(self._step("i") for _ in range(rng.randint(0, 1))))
        builder.write(f"{builder.array(builder.width, 'zeros', 'int32')}[i] = total")
        return builder.finish()

    def _loop(self) -> str:
        self.depth += 1
        counter = self.rng.name("k")
        loop = self.rng.pick(
            {self.counted: 5, self.row_sum: 2, self.counted_by_hand: 2, self.search: 1, self.sliced: 1}
        )(counter)
        self.depth -= 1
        return loop

    def _body(self, counter: str, *last: str) -> str:
        lines = [self._step(counter) for _ in range(self.rng.randint(1, 3))]
        if self.depth < 2 and self.rng.chance(0.15):
            lines.insert(self.rng.randint(0, len(lines)), self._loop())
        if self.rng.chance(0.2):
            lines.insert(self.rng.randint(0, len(lines)), "if total % 7 == n:\n    break")
        return textwrap.indent("\n".join([*lines, *last]), "    ")

    def counted(self, counter: str) -> str:
        limits = ("begin, end", "begin, end", "begin + 1, end, 2", "end - 1, begin - 1, -1", "begin, end, n + 1")
        return f"for {counter} in range({self.rng.choice((*limits, 'end - begin'))}):\n{self._body(counter)}"

    def row_sum(self, counter: str) -> str:
        """Returns a loop that only reads, at an index that it loads, as the product of a sparse row does."""
        name = self.rng.name("j")
        arrays = self.rng.sample((self.table, self.table, self.keys, f"{self.table}[n:]"), self.rng.randint(1, 3))
        terms = " + ".join(f"int({array}[{name}{self.rng.choice(('', '', '', ' + 1', ' - 1'))}])" for array in arrays)
        return f"for {counter} in range(begin, end):\n    {name} = {self.keys}[{counter}]\n    total += {terms}"

    def counted_by_hand(self, counter: str) -> str:
        test = self.rng.choice(("{} < end", "end > {}", f"{{}} < begin + {self.lengths}[i]", "{} <= end - 1"))
        body = self._body(counter, f"{counter} += {self.rng.choice((1, 1, 1, 2))}")
        return f"{counter} = begin\nwhile {test.format(counter)}:\n{body}\ntotal += int({counter}) & 15"

    def search(self, counter: str) -> str:
        test = f"{counter} < end and {self.table}[{self._index(counter)}] < 9"
        body = self._body(counter, f"{counter} += 1") if self.rng.chance(0.6) else f"    {counter} += 1"
        return f"{counter} = begin\nwhile {test}:\n{body}\ntotal += int({counter}) & 15"

    def sliced(self, counter: str) -> str:
        if self.rng.chance(0.5):
            return f"total += int(np.sum({self.keys}[begin:end][: n + 9]))"
        return f"for {counter} in {self.keys}[begin:end]:\n{self._body(counter)}"

    def _index(self, at: str) -> str:
        key, place = f"{self.keys}[{at}]", f"{self.places}[{at}]"
        plain = (at, f"{at} + 1", f"{at} - 1", f"{at} // 2", f"min({at} + n, {self.size - 1})")
        return self.rng.choice(
            (
                *plain,
                key,
                key,
                key,
                f"{key} + 1",
                f"-1 - {key}",
                f"int({place})",
                f"int({place}) - 1",
                f"int(np.floor({place}))",
            )
        )

    def _step(self, at: str) -> str:
        productions = {self.look_up: 4, self.neighbours: 2, self.update: 1.5, self.record: 1.5, self.count: 1.5}
        line = self.rng.pick(productions)(at)
        return f"if total % 3 != n:\n{textwrap.indent(line, '    ')}" if self.rng.chance(0.2) else line

    def look_up(self, at: str) -> str:
        if self.rng.chance(0.15):  # It has no check, whatever the float is.
            return f"total += int({self.table}[min(max(int({self.places}[{at}]), 0), len({self.table}) - 1)])"
        return f"total = (3 * total + int({self.table}[{self._index(at)}])) & 0xFFFF"

    def neighbours(self, at: str) -> str:
        name, steps = self.rng.name("j"), self.rng.sample(("", "", " + 1", " + 1", " + 2", " - 1"), 3)
        terms = " + ".join(f"{self.table}[{name}{step}]" for step in steps)
        return f"{name} = {self._index(at)}\ntotal += int({terms})"

    def update(self, at: str) -> str:
        """Returns a store that would show if it were made twice."""
        return f"{self.own}[i] += {self.rng.choice(('1', f'{self.table}[{self._index(at)}]'))}"

    def record(self, at: str) -> str:
        """Returns a store that would show if it were made after a fault, and perhaps a load of what it may change."""
        lines = [
            f"{self.trail}[4 * i + ({at} & 3)] = total",
            f"total += int({self.trail}[4 * i + (({at} + 1) & 3)]) + 1",
        ]
        return "\n".join(self.rng.sample(lines, 2) if self.rng.chance(0.4) else lines[:1])

    def count(self, at: str) -> str:
        return f"ab.atomic_add({self.tally}, {self._index(at)}, np.int32(total & 7) + 1)"
