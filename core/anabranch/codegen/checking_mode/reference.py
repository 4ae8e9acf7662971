"""The run of the unoptimised kernel, which also finds out whether the launch has one right result."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import Interpreter

_SEVERAL = -1


class Reference(Interpreter):
    """`is_open` says that the result depends on the order of the items, or on memory that was never written."""

    def __init__(self, kernel: ir.Kernel, fields: Sequence[float], buffers: Mapping[ir.Memory, NDArray[Any]]) -> None:
        super().__init__(kernel, fields, buffers)
        self.is_open = False
        self._used = {value for statement in kernel.body.walk() for value in statement.uses()}
        self._group_size = math.prod(kernel.group or ())
        self._items = self._phases = np.arange(0)
        self._touches: dict[Hashable, dict[str, tuple[int, int, int]]] = {}
        """By element and kind of access: the group that made it, the latest phase, and the item within that."""

    def run_items(self) -> None:
        self._items = np.arange(self.mask.size) + (self._items[-1] + 1 if self._items.size else 0)
        self._phases = np.zeros(self.mask.size, int)
        super().run_items()

    def execute(self, statement: ir.Statement) -> None:
        super().execute(statement)
        if statement.effects.synchronises:
            self._phases = self._phases + self.mask
            self.is_open |= isinstance(statement, ir.Collective) and statement.type.is_float and "sum" in statement.kind
        elif isinstance(statement, ir.Access) and statement.memory.space is not ir.Space.CONSTANT and not self.is_open:
            self._watch(statement)

    def _watch(self, access: ir.Access) -> None:
        memory, kind = access.memory, "read" if isinstance(access, ir.Load) else "write"
        if isinstance(access, ir.Atomic) and access not in self._used and access.kind not in ("exchange", "cas"):
            kind = "write" if access.kind == "add" and access.type.is_float else access.kind  # The others commute.
        base, is_global = self._cells[memory].ctypes.data, memory.space is ir.Space.GLOBAL
        for index, item, phase in zip(
            *map(self.active, (self.get(access.index), self._items, self._phases)), strict=True
        ):
            group, owner = item // self._group_size, item
            if memory.space is ir.Space.SHARED:
                owner = group
            touches = self._touches.setdefault(
                base + index * memory.element.nbytes if is_global else (memory, owner, index), {}
            )
            self.is_open |= not (is_global or touches or isinstance(access, ir.Store))
            for other, (their_group, their_phase, their_item) in touches.items():
                is_unordered = their_group != group or (their_phase == phase and their_item != item)
                self.is_open |= is_unordered and (other != kind or kind == "write")
            their_group, their_phase, their_item = touches.get(kind, (group, phase, item))
            is_alone = their_phase != phase or their_item == item
            touches[kind] = group if their_group == group else _SEVERAL, phase, item if is_alone else _SEVERAL
