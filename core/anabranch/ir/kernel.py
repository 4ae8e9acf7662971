"""A whole kernel, and what a launch passes to it: buffers, the parameter block and the fault record."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from anabranch.errors import Location
from anabranch.ir.statements import Access, If, Load, Region, Store
from anabranch.ir.types import Type
from anabranch.ir.values import Coordinate, Field, Memory, Space

VERSION = 3
"""The version of the IR, which rises when the IR gains something.

The new part is lowered for every target that does not list it, or has a lower `ir_version`. `from_json` refuses a
higher version.
"""

NARROW_LIMIT = 1 << 30
"""The largest grid extent, array extent, stride or element index of a launch, unless its kernel is `wide`: 2**30."""

FAULT_WORDS = 16
"""The number of uint32 words in a fault record, through which a launch reports its first failed check.

A backend that does not list "check", or that uses `print_c`, needs none of this: checks become branches, an atomic and
stores. A kernel with sites has one more buffer, of `U32`, which is the last. Its record is these words from the last
field, `fault_offset`, and is zero before the launch.

| Words | Hold |
|---|---|
| 0 | The site's position plus 1. The first item to fault swaps it in for 0, and only that item writes the rest. |
| From `FAULT_ITEM_WORD` | The item's index on each axis, as 64-bit integers, low word first. |
| From `FAULT_VALUE_WORD` | The check's values, at most `FAULT_VALUES`, in the same form. |
"""
FAULT_ITEM_WORD = 2
"""The word of a fault record at which the faulting item's index begins."""
FAULT_VALUE_WORD = 8
"""The word of a fault record at which the failed check's values begin."""
FAULT_VALUES = 4
"""The most values that a check may report."""

MathMode: TypeAlias = Literal["default", "strict", "fast"]
"""The freedom with floats: "strict" forbids fusing, "default" allows it, and "fast" allows rearranging too."""

_FORMATS = {Type.I32: "i", Type.U32: "I", Type.I64: "q", Type.U64: "Q", Type.F32: "f", Type.F64: "d"}


class Site(NamedTuple):
    """A place at which a kernel can fault, and what the user is told if it does."""

    kind: Literal["index", "division", "power", "step", "shape", "assert", "raise", "finding"]
    """The kind of fault. No check has a "finding" site: a `WatchingDriver` claims it, and its one value is a ticket."""
    message: str
    """The error's message, as a template that the core fills with the check's values."""
    location: Location | None
    """The place in the user's source."""
    value_types: tuple[Type, ...] = ()
    """The type of each of the check's values."""
    builtin: str = ""
    """For a "raise", the name of the builtin exception that the error also is."""


class Slot(NamedTuple):
    """A kernel's use of one of the buffers of a launch."""

    element: Type
    """The type of the buffer's elements."""
    reads: bool
    """Whether the kernel reads the buffer."""
    writes: bool
    """Whether the kernel writes the buffer."""


class Abi(NamedTuple):
    """The calling convention of a kernel, which is all that `Driver.load` is told about it. No pass changes it."""

    name: str
    """The user's name for the kernel, which may be any text."""
    ndim: int
    """The number of axes of the grid."""
    group: tuple[int, ...] | None
    """The shape of a group, or None if the kernel has no groups."""
    slots: tuple[Slot, ...]
    """A `Slot` for each buffer of a launch, in order."""
    params_format: str
    """The `struct` format of the parameter block, which a launch passes as `params`.

    The block holds the fields in order, little-endian, each aligned to its own size, and is padded to a multiple of 8
    bytes: a C struct of them. The grid's extents come first, then scalar arguments and each array's offset, extents and
    strides, in elements. No field is a bool, or narrower than 32 bits.
    """


@dataclass(eq=False, slots=True, kw_only=True)
class Kernel:
    """The code that each item of a launch runs, with the memories and parameters that it uses."""

    name: str
    """The user's name for the kernel. It may be any text, so it is no identifier."""
    body: Region
    """The statements that each item runs."""
    abi: Abi
    """The calling convention, which is all that a driver needs in order to launch the kernel."""
    memories: tuple[Memory, ...]
    """The memories of every space. The global ones, in order, are the launch's buffers."""
    fields: tuple[Field, ...]
    """The members of the parameter block, in order. The grid's extents come first."""
    index: tuple[Coordinate, ...]
    """The item's place on each of the grid's 1 to 3 axes. The last runs fastest. Exactly the items of the grid run."""
    group: tuple[int, ...] | None = None
    """The shape of a group, or None. If there is one, the grid is whole groups."""
    local_index: tuple[Coordinate, ...] = ()
    """The item's place in its group on each axis, if there are groups."""
    group_index: tuple[Coordinate, ...] = ()
    """The place of the item's group in the grid on each axis, if there are groups."""
    math: MathMode = "default"
    """The freedom that passes and backends have to fuse and rearrange float operations."""
    wide: bool = False
    """Whether an extent, stride or element index may pass `NARROW_LIMIT`."""
    sites: tuple[Site, ...] = ()
    """Each place at which the kernel can fault. A `Check` names one by its position."""
    faults: Memory | None = None
    """The buffer that holds the fault record, if there are sites. It is the last. `FAULT_WORDS` gives the layout."""
    fault_offset: Field | None = None
    """The field that gives the fault record's first word within `faults`, if there are sites. It is the last."""
    optimise: bool = True
    """Whether passes may optimise the kernel. With `ANABRANCH_OPTIMISER=off` they only lower it."""
    low_thresholds: bool = False
    """Whether all that switches on or off by size does so at the sizes of tests, as `ANABRANCH_OPTIMISER` may ask."""

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        # The pickle of an earlier release lacks the later fields, which get their defaults.
        Kernel.__init__(self, **state[1])

    def threshold(self, usual: int, low: int) -> int:
        """Return the size at which a pass changes its treatment: `low` with `low_thresholds`, and otherwise `usual`."""
        return low if self.low_thresholds else usual

    @property
    def ndim(self) -> int:
        """The number of axes of the grid."""
        return len(self.index)

    @property
    def grid(self) -> tuple[Field, ...]:
        """The fields that hold the grid's extents, which are the first `ndim`."""
        return self.fields[: self.ndim]

    @property
    def buffers(self) -> tuple[Memory, ...]:
        """The global memories, in the order of a launch's buffers."""
        return tuple(memory for memory in self.memories if memory.space is Space.GLOBAL)

    @property
    def field_offsets(self) -> tuple[int, ...]:
        """The offset of each field in the parameter block, in bytes."""
        offsets, end = [], 0
        for field in self.fields:
            offsets.append(end + -end % field.type.nbytes)
            end = offsets[-1] + field.type.nbytes
        return tuple(offsets)


def params_format(fields: tuple[Field, ...]) -> str:
    """Return the `struct` format of a parameter block with these fields."""
    layout, end = "<", 0
    for field in fields:
        padding = -end % field.type.nbytes
        layout += "x" * padding + _FORMATS[field.type]
        end += padding + field.type.nbytes
    return layout + "x" * (-struct.calcsize(layout) % 8)


def slots(body: Region, memories: tuple[Memory, ...], faults: Memory | None) -> tuple[Slot, ...]:
    """Return how a body uses each global memory. The fault buffer counts as read and written."""
    accesses = [statement for statement in body.walk() if isinstance(statement, Access)]
    read = {faults, *(access.memory for access in accesses if not isinstance(access, Store))}
    written = {faults, *(access.memory for access in accesses if not isinstance(access, Load))}
    return tuple(Slot(m.element, m in read, m in written) for m in memories if m.space is Space.GLOBAL)


def version_branch(kernel: Kernel) -> If | None:
    """Return the branch between the kernel's checked and quick versions, if it has two. It ends the body."""
    last = kernel.body.statements[-1] if kernel.body.statements else None
    return last if isinstance(last, If) and last.chooses_version else None
