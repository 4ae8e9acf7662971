"""A whole kernel, and what a launch must pass to it."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from anabranch.errors import Location
from anabranch.ir.statements import Access, Load, Region, Store
from anabranch.ir.types import Type
from anabranch.ir.values import Coordinate, Field, Memory, Space

VERSION = 2
"""Rises when the IR gains something. Older backends get the new parts lowered."""

NARROW_LIMIT = 1 << 30
"""Unless a kernel is `wide`, no grid extent, array extent, stride or element index of a launch is larger."""

FAULT_WORDS = 16
"""The uint32 words in a fault record, which is zero before the launch.

The first item to fault swaps word 0 from 0 to its check's site plus 1, and then fills in the rest as 64-bit
integers, low word first: its index on each axis from `FAULT_ITEM_WORD`, and the check's values from `FAULT_VALUE_WORD`.
"""
FAULT_ITEM_WORD = 2
FAULT_VALUE_WORD = 8
FAULT_VALUES = 4

MathMode: TypeAlias = Literal["default", "strict", "fast"]

_FORMATS = {Type.I32: "i", Type.U32: "I", Type.I64: "q", Type.U64: "Q", Type.F32: "f", Type.F64: "d"}


class Site(NamedTuple):
    """What a failed check means to the user. `message` is formatted with the check's values."""

    kind: Literal["index", "division", "power", "step", "assert", "finding"]
    """No check has a "finding" site: it is claimed by a `WatchingDriver`, and its one value is a ticket."""
    message: str
    location: Location | None
    value_types: tuple[Type, ...] = ()


class Slot(NamedTuple):
    """How a kernel uses one of the buffers of a launch."""

    element: Type
    reads: bool
    writes: bool


class Abi(NamedTuple):
    """What a driver must know to launch a kernel. No pass changes it."""

    name: str
    ndim: int
    group: tuple[int, ...] | None
    slots: tuple[Slot, ...]
    params_format: str
    """The `struct` format of the parameter block: the fields in order, each aligned to its size, padded to 8 bytes."""


@dataclass(eq=False, slots=True, kw_only=True)
class Kernel:
    """The program that each item of a launch runs."""

    name: str
    """The user's name for it: any text, so not fit to be an identifier in generated code."""
    body: Region
    abi: Abi
    memories: tuple[Memory, ...]
    """Of every space. The global ones, in order, are the launch's buffers."""
    fields: tuple[Field, ...]
    """The parameter block, which begins with the grid's extents. No field is a bool."""
    index: tuple[Coordinate, ...]
    """One for each axis of the grid; the last runs fastest. Exactly the items of the grid run."""
    group: tuple[int, ...] | None = None
    """The shape of a group. If there is one, the grid is whole groups."""
    local_index: tuple[Coordinate, ...] = ()
    group_index: tuple[Coordinate, ...] = ()
    math: MathMode = "default"
    wide: bool = False
    """Whether the launch may go past `NARROW_LIMIT`."""
    sites: tuple[Site, ...] = ()
    faults: Memory | None = None
    """If there are sites: the last buffer, whose words from `fault_offset`, the last field, are the fault record."""
    fault_offset: Field | None = None
    optimise: bool = True
    """If not, passes only lower it."""
    low_thresholds: bool = False
    """Asks that whatever switches on or off by size does so at the sizes of tests."""

    def threshold(self, usual: int, low: int) -> int:
        """The size at which a pass changes its treatment of this kernel."""
        return low if self.low_thresholds else usual

    @property
    def ndim(self) -> int:
        return len(self.index)

    @property
    def grid(self) -> tuple[Field, ...]:
        return self.fields[: self.ndim]

    @property
    def buffers(self) -> tuple[Memory, ...]:
        return tuple(memory for memory in self.memories if memory.space is Space.GLOBAL)

    @property
    def field_offsets(self) -> tuple[int, ...]:
        """Where each field lies in the parameter block, in bytes."""
        offsets, end = [], 0
        for field in self.fields:
            offsets.append(end + -end % field.type.nbytes)
            end = offsets[-1] + field.type.nbytes
        return tuple(offsets)


def params_format(fields: tuple[Field, ...]) -> str:
    layout, end = "<", 0
    for field in fields:
        padding = -end % field.type.nbytes
        layout += "x" * padding + _FORMATS[field.type]
        end += padding + field.type.nbytes
    return layout + "x" * (-struct.calcsize(layout) % 8)


def slots(body: Region, memories: tuple[Memory, ...], faults: Memory | None) -> tuple[Slot, ...]:
    accesses = [statement for statement in body.walk() if isinstance(statement, Access)]
    read = {faults, *(access.memory for access in accesses if not isinstance(access, Store))}
    written = {faults, *(access.memory for access in accesses if not isinstance(access, Load))}
    return tuple(Slot(m.element, m in read, m in written) for m in memories if m.space is Space.GLOBAL)
