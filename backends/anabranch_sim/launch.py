"""One launch: its items, its global memory and its fault record."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anabranch import spi
from anabranch.spi import ir
from anabranch_sim.buffers import TrackedBytes, misuse
from anabranch_sim.coordinates import Coordinates
from anabranch_sim.lanes import Varying
from anabranch_sim.program import SimProgram
from anabranch_sim.races import AccessHistory, AccessStamps
from anabranch_sim.typed_memory import TypedMemory


class SimLaunch:
    """The state that all batches of a launch share.

    Items are numbered group by group. With no `group=`, each item is a group of its own.
    """

    def __init__(
        self,
        program: SimProgram,
        grid: tuple[int, ...],
        buffers: Sequence[TrackedBytes],
        params: bytes,
        random: np.random.Generator,
        ticket: Callable[[spi.Finding], int],
    ) -> None:
        self.program = program
        self.random = random
        self.effort = 0
        """The work that the interpreter has done in its present turn."""
        self._kernel = kernel = program.kernel
        self._ticket = ticket
        self._group_shape = kernel.group or (1,) * kernel.ndim
        self.inputs = program.constants | self._fields(grid, params, len(buffers))
        """The values of the kernel's constants and parameters."""
        self._groups_shape = tuple(extent // size for extent, size in zip(grid, self._group_shape, strict=True))
        self.groups = math.prod(self._groups_shape)
        self.stamps = AccessStamps(self.groups, program.group_size, len(program.accesses))
        self.memories = self._memories(dict(zip(kernel.buffers, buffers, strict=True)))

    def _fields(self, grid: tuple[int, ...], params: bytes, buffers: int) -> dict[ir.Value, Varying]:
        """Unpacks the parameter block, and refuses a launch that does not match the kernel."""
        kernel = self._kernel
        if len(params) != struct.calcsize(kernel.abi.params_format) or buffers != len(kernel.abi.slots):
            raise misuse(f"the buffers or parameters of a launch of {kernel.name} do not match its ABI")
        fields: dict[ir.Value, Varying] = {
            field: np.frombuffer(params, field.type.dtype.newbyteorder("<"), 1, offset)[0]
            for field, offset in zip(kernel.fields, kernel.field_offsets, strict=True)
        }
        if tuple(grid) != tuple(fields[extent] for extent in kernel.grid):
            raise misuse(f"the grid {grid} of a launch of {kernel.name} differs from the one in its parameters")
        if any(extent <= 0 or extent % size for extent, size in zip(grid, self._group_shape, strict=True)):
            raise misuse(f"the grid {grid} of a launch of {kernel.name} is empty, or is not whole groups")
        return fields

    def _memories(self, buffers: dict[ir.Memory, TrackedBytes]) -> dict[ir.Memory, TypedMemory]:
        """Returns the global and constant memories. Arguments on one buffer share an access history."""
        memories = {memory: TypedMemory(memory, contents) for memory, contents in buffers.items()}
        for memory in self.program.changed & buffers.keys() if self.program.watched else ():
            history = AccessHistory(memories[memory].bits, self.stamps)
            for other, contents in buffers.items():
                if contents.data is buffers[memory].data and other.element.nbytes == memory.element.nbytes:
                    memories[other].history = history
        for memory in self._kernel.memories:
            if memory.space is ir.Space.CONSTANT:
                table = np.frombuffer(memory.data, np.uint8)
                memories[memory] = TypedMemory(memory, TrackedBytes(table, np.full(table.size, 0xFF, np.uint8)))
        return memories

    def coordinates(self, first: int, count: int) -> Coordinates:
        return Coordinates(self._group_shape, self._groups_shape, first, count)

    def index(self, item: int) -> tuple[int, ...]:
        coordinates = self.coordinates(item, 1)
        return tuple(int(coordinates[axis]) for axis in self._kernel.index)

    def name(self, item: int) -> int | tuple[int, ...]:
        """Returns the item's index as `ab.index()` gives it."""
        index = self.index(item)
        return index[0] if len(index) == 1 else index

    def fault(self, item: int, site: int, values: Sequence[int]) -> None:
        """Fills in the fault record, unless another item already has."""
        record = self._record()
        if not record[0]:
            record[0] = site + 1
            for start, numbers in ((ir.FAULT_ITEM_WORD, self.index(item)), (ir.FAULT_VALUE_WORD, values)):
                words = [number >> shift & 0xFFFF_FFFF for number in numbers for shift in (0, 32)]
                record[start : start + len(words)] = words

    def report(self, item: int, finding: spi.Finding) -> None:
        """Records a finding as a fault. In a kernel that is not watched, it is an error of the caller's."""
        if self.program.finding_site is None:
            raise misuse(f"in {self._kernel.name}, {finding.message}")
        if not self._record()[0]:
            self.fault(item, self.program.finding_site, [self._ticket(finding)])

    def _record(self) -> Any:
        kernel = self._kernel
        assert kernel.faults is not None
        assert kernel.fault_offset is not None
        record = self.memories[kernel.faults].bits[self.inputs[kernel.fault_offset] :][: ir.FAULT_WORDS]
        if record.size < ir.FAULT_WORDS:
            raise misuse(f"the fault record of a launch of {kernel.name} is outside its buffer")
        return record
