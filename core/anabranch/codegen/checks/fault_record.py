"""Generates the code that holds an item's fault, and at the end of the kernel writes it to the fault record."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir
from anabranch.ir import Type


class PendingFault:
    """An item's own note of its fault, in private memory at constant indices, which a device keeps in registers.

    Noting a fault is then a few moves, and the atomic and the stores to the record appear once, after all else.
    """

    def __init__(self, builder: ir.Builder, kernel: ir.Kernel, checks: Sequence[ir.Check]) -> None:
        self._b = builder
        self._kernel = kernel
        self._most_values = max(len(check.values) for check in checks)
        types = {value.type for check in checks for value in (*check.values, *kernel.index)}
        self._is_long = any(type.bits == 64 for type in types)
        """Whether a cell has 64 bits. If not, the device may have no such integers, and each value takes two cells."""
        size = 1 + self._most_values * (1 if self._is_long else 2)
        self._cells = builder.allocate(ir.Space.PRIVATE, Type.I64 if self._is_long else Type.U32, size, "fault")

    def clear(self) -> None:
        """Append the code that notes no fault."""
        for position in range(self._cells.size):
            self._b.store(self._cells, position, 0)

    def write(self, checks: Sequence[tuple[int, Sequence[ir.Value]]]) -> None:
        """Append the code that notes the first to fail of some checks, each a site and its args. One does fail."""
        b = self._b
        *earlier, (site, (_, *values)) = checks
        contents = self._contents(site, values)
        for site, (holds, *values) in reversed(earlier):
            pairs = zip(contents, self._contents(site, values), strict=True)
            contents = [b.select(holds, later, own) for later, own in pairs]
        for position, value in enumerate(contents):
            b.store(self._cells, position, value)

    def report(self) -> None:
        """Append the code that claims and fills the fault record, if this item noted a fault and is the first."""
        b, faults = self._b, self._kernel.faults
        assert faults is not None
        claim = b.convert(b.load(self._cells, 0), Type.U32)

        def compete() -> None:
            b.if_(b.eq(b.atomic("cas", faults, self._word(0), 0, claim), 0), lambda: self._fill(faults))

        b.if_(b.ne(claim, 0), compete)

    def _fill(self, faults: ir.Memory) -> None:
        item = [word for coordinate in self._kernel.index for word in self._words(coordinate)]
        values: list[ir.Value] = [self._b.load(self._cells, position) for position in range(1, self._cells.size)]
        if self._is_long:
            values = [word for value in values for word in self._words(value)]
        for first, words in ((ir.FAULT_ITEM_WORD, item), (ir.FAULT_VALUE_WORD, values)):
            for position, word in enumerate(words, first):
                self._b.store(faults, self._word(position), word)

    def _word(self, position: int) -> ir.Value:
        """Return the index in the fault buffer of a word of the record."""
        assert self._kernel.fault_offset is not None
        return self._b.add(self._kernel.fault_offset, position)

    def _contents(self, site: int, values: Sequence[ir.Value]) -> list[ir.Value]:
        """Return a value for each cell: the site plus 1, the check's values, and then zeros."""
        cell = self._cells.element
        contents: list[ir.Value] = [ir.Const(site + 1, cell)]
        for value in values:
            contents += [self._b.convert(value, cell)] if self._is_long else self._words(value)
        return contents + [ir.Const(0, cell)] * (self._cells.size - len(contents))

    def _words(self, value: ir.Value) -> list[ir.Value]:
        """Return the low and the high word of an integer that is extended to 64 bits."""
        b = self._b
        if value.type is Type.U32:
            return [value, ir.Const(0, Type.U32)]
        return [b.convert(value, Type.U32), b.convert(b.shr(value, min(32, value.type.bits - 1)), Type.U32)]
