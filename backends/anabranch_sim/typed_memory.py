"""Memory as a running kernel sees it: typed elements that it loads, stores and updates."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch.spi import ir
from anabranch_sim.buffers import Bytes
from anabranch_sim.lanes import Varying
from anabranch_sim.races import History

_UPDATES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "min": lambda old, operand: operand if operand < old else old,
    "max": lambda old, operand: operand if operand > old else old,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exchange": lambda old, operand: operand,
    "cas": lambda old, expected, new: new if old.tobytes() == expected.tobytes() else old,
}


class Cells:
    """The elements of one `ir.Memory`. For shared and private memory, a batch's copies lie end to end."""

    def __init__(self, memory: ir.Memory, contents: Bytes) -> None:
        self._element = element = memory.element
        whole = contents.data.size - contents.data.size % element.nbytes
        unsigned = np.dtype(f"u{element.nbytes}")
        self.bits = contents.data[:whole].view(unsigned)
        self.values = self.bits.view(element.dtype)
        self.extent = self.bits.size if memory.space is ir.Space.GLOBAL else memory.size
        """The number of elements that one item can reach."""
        self.history: History | None = None
        self._written = contents.written[:whole].view(unsigned)
        self._set = ~unsigned.type(0)

    def unset(self, cells: Varying) -> Varying:
        return self._written[cells] != self._set

    def encode(self, value: Varying) -> Varying:
        """The bits that storing a value leaves in an element."""
        return value.view(self.bits.dtype) if self._element.is_float else value.astype(self.bits.dtype)

    def load(self, cells: Varying) -> Varying:
        if self._element is ir.Type.BOOL:
            return self.bits[cells] != 0
        return self.values[cells].astype(np.int32) if self._element.nbytes < 4 else self.values[cells]

    def store(self, cells: Varying, bits: Varying, unset: Varying = np.False_) -> None:
        self.bits[cells] = bits
        self._written[cells] = self._set * ~unset

    def update(self, kind: str, order: Any, cells: Varying, operands: list[Varying]) -> Varying:
        """Do an atomic for one lane after another, in the given order, and return the old values."""
        values, update = self.values, _UPDATES[kind]
        olds = np.empty(len(order), values.dtype)
        columns = [np.atleast_1d(column)[order] for column in (cells, *operands)]
        for lane, cell, *args in zip(order.tolist(), columns[0].tolist(), *columns[1:], strict=True):
            old = olds[lane] = values[cell]
            values[cell] = update(old, *args)
        return olds if olds.size > 1 else olds[0]
