"""Builds a short kernel over one long row, from lines of text."""

from __future__ import annotations

import textwrap
from typing import Any, Literal

from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.samples import Buffer, View


class TemplateBuilder:
    """The arrays and lines of a kernel that is being written.

    Its item is `i`. Its scalar `n` is 0 to 3, so that a few items differ from the rest.
    """

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        self.width = rng.randint(130, 400)
        self.arrays: dict[str, Any] = {}
        self.lines: list[SourceNode] = []
        self.math: Literal["strict", "default"] = "strict"

    def array(self, size: int, fill: str, *dtypes: str) -> str:
        """Adds an array argument, of one of the `dtypes` that the device has, and returns its name."""
        usable = [dtype for dtype in dtypes or self.rng.dtypes if dtype in self.rng.dtypes] or ["int32"]
        name = self.rng.name("a")
        self.arrays[name] = View(Buffer(self.rng.choice(usable), (size,), fill, self.rng.getrandbits(30)))
        return name

    def dtype(self, array: str) -> str:
        return str(self.arrays[array].buffer.dtype)

    def short_by(self) -> int:
        """Returns how many elements to leave off an array, so that some item may overrun it."""
        return self.rng.choice((0, 1, 2, 5)) if self.rng.may_fault else 0

    def write(self, *lines: str) -> None:
        self.lines += [statement(line) for line in lines]

    def perhaps_count_visit(self) -> None:
        """Sometimes adds a counter, which would show an item that was started twice."""
        if self.rng.chance(0.3):
            self.write(f"{self.array(self.width, 'small', 'int32')}[i] += 1")

    def guarded(self, line: str) -> str:
        """Returns the line, half of the time under a condition."""
        guard = self.rng.choice(("", "", "", "i >= n", "i % 5 != n", "n != 2"))
        return f"if {guard}:\n{textwrap.indent(line, '    ')}" if guard else line

    def finish(self) -> GeneratedKernel:
        rng = self.rng
        tree = block([statement("def kernel(PARAMETERS):\n    i = ab.index()\n{0}", block(self.lines))])
        widths = (self.width, rng.randint(40, self.width), self.width)[: 2 if rng.small else 3]
        launches = [LaunchInputs((width,), {**self.arrays, "n": rng.randint(0, 3)}) for width in widths]
        return GeneratedKernel(tree, tuple(launches), None, rng.features, Setting(math=self.math))
