"""Memory as a running kernel sees it: typed elements that it loads, stores and updates."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch.spi import ir
from anabranch_sim.buffers import TrackedBytes
from anabranch_sim.lanes import Varying
from anabranch_sim.races import AccessHistory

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


class TypedMemory:
    """The elements of one `ir.Memory`. For shared and private memory, a batch's copies lie end to end.

    Its methods take `elements`, which is each lane's element index.
    """

    def __init__(self, memory: ir.Memory, contents: TrackedBytes) -> None:
        self._element = element = memory.element
        whole = contents.data.size - contents.data.size % element.nbytes
        unsigned = np.dtype(f"u{element.nbytes}")
        self.bits = contents.data[:whole].view(unsigned)
        self.values = self.bits.view(element.dtype)
        self.extent = self.bits.size if memory.space is ir.Space.GLOBAL else memory.size
        """The number of elements that one item can reach."""
        self.history: AccessHistory | None = None
        """The accesses so far, if races are detected in this memory."""
        self._written = contents.written[:whole].view(unsigned)
        self._set = ~unsigned.type(0)

    def unset(self, elements: Varying) -> Varying:
        """Returns, for each lane, whether any byte of its element has never been written."""
        return self._written[elements] != self._set

    def encode(self, value: Varying) -> Varying:
        """Returns the bits that storing a value leaves in an element."""
        return value.view(self.bits.dtype) if self._element.is_float else value.astype(self.bits.dtype)

    def load(self, elements: Varying) -> Varying:
        if self._element is ir.Type.BOOL:
            return self.bits[elements] != 0
        return self.values[elements].astype(np.int32) if self._element.nbytes < 4 else self.values[elements]

    def store(self, elements: Varying, bits: Varying, unset: Varying = np.False_) -> None:
        self.bits[elements] = bits
        self._written[elements] = self._set * ~unset

    def update(self, kind: str, order: Any, elements: Varying, operands: list[Varying]) -> Varying:
        """Does an atomic for one lane after another, in the given order, and returns the old values."""
        values, update = self.values, _UPDATES[kind]
        olds = np.empty(len(order), values.dtype)
        columns = [np.atleast_1d(column)[order] for column in (elements, *operands)]
        for lane, element, *args in zip(order.tolist(), columns[0].tolist(), *columns[1:], strict=True):
            old = olds[lane] = values[element]
            values[element] = update(old, *args)
        return olds if olds.size > 1 else olds[0]
