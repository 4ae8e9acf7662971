"""The interpreter for the unoptimised kernel, which also finds out whether the launch has one right result."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import Interpreter

_SEVERAL = -1


class ReferenceInterpreter(Interpreter):
    """An `Interpreter` that detects races, reads of unset memory, and float sums whose order is free."""

    def __init__(self, kernel: ir.Kernel, fields: Sequence[float], buffers: Mapping[ir.Memory, NDArray[Any]]) -> None:
        super().__init__(kernel, fields, buffers)
        self.is_nondeterministic = False
        """Whether the result depends on the order of the items, or on memory that was never written."""
        self._addresses = {memory: array.ctypes.data for memory, array in buffers.items()}
        self._used = {value for statement in kernel.body.walk() for value in statement.uses()}
        self._group_size = math.prod(kernel.group or ())
        self._items = self._phases = np.arange(0)
        self._accesses: dict[Hashable, dict[str, tuple[int, int, int]]] = {}
        """The accesses so far, by element and kind: the group, its latest phase, and the item within that."""

    def run_items(self) -> None:
        self._items = np.arange(self.mask.size) + (self._items[-1] + 1 if self._items.size else 0)
        self._phases = np.zeros(self.mask.size, int)
        super().run_items()

    def execute(self, statement: ir.Statement) -> None:
        super().execute(statement)
        if statement.effects.synchronises:
            self._phases = self._phases + self.mask
            self.is_nondeterministic |= (
                isinstance(statement, ir.Collective) and statement.type.is_float and "sum" in statement.kind
            )
        elif (
            isinstance(statement, ir.Access)
            and statement.memory.space is not ir.Space.CONSTANT
            and not self.is_nondeterministic
        ):
            self._detect_races(statement)

    def _detect_races(self, access: ir.Access) -> None:
        """Record an access, and note if it races with an earlier one or reads unset memory."""
        memory, kind = access.memory, "read" if isinstance(access, ir.Load) else "write"
        if isinstance(access, ir.Atomic) and access not in self._used and access.kind not in ("exchange", "cas"):
            kind = "write" if access.kind == "add" and access.type.is_float else access.kind  # The others commute.
        base, is_global = self._addresses.get(memory, 0), memory.space is ir.Space.GLOBAL
        for index, item, phase in zip(
            *map(self.active, (self.get(access.index), self._items, self._phases)), strict=True
        ):
            group, owner = item // self._group_size, item
            if memory.space is ir.Space.SHARED:
                owner = group
            earlier = self._accesses.setdefault(
                base + index * memory.element.nbytes if is_global else (memory, owner, index), {}
            )
            self.is_nondeterministic |= not (is_global or earlier or isinstance(access, ir.Store))
            for other, (their_group, their_phase, their_item) in earlier.items():
                is_unordered = their_group != group or (their_phase == phase and their_item != item)
                self.is_nondeterministic |= is_unordered and (other != kind or kind == "write")
            their_group, their_phase, their_item = earlier.get(kind, (group, phase, item))
            is_alone = their_phase != phase or their_item == item
            earlier[kind] = group if their_group == group else _SEVERAL, phase, item if is_alone else _SEVERAL
