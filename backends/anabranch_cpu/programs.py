"""The programs that a queue can launch: compiled kernels, the driver's own, graphs and tiled programs."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anabranch.spi import CopyCommand, LaunchCommand, TiledStage
from anabranch_cpu import llvm, native
from anabranch_cpu.image import BY_PARAMETERS, COST, ENTER, ENTRY, LEAVE, UNBOUNDED, Image
from anabranch_cpu.native import structs

if TYPE_CHECKING:
    from numpy.typing import NDArray

_COPY_GRANULE = 4096
_COPY_NS_PER_BYTE = 0.04
_COMMAND_NS = 20.0
"""The cost of a command that does next to nothing."""


class CpuProgram:
    """A native function with a kernel's signature, and the figures that decide how its launches are divided.

    `cost` is the most nanoseconds that a unit takes. The default granule is so large that no launch is divided.
    """

    scratch_bytes = 0

    def __init__(self, entry: int, cost: float, granule: int = native.FOREVER, group: Sequence[int] = (1,)) -> None:
        self.address = allocate_for(self, ctypes.sizeof(structs.ProgramStruct))
        struct = structs.ProgramStruct.from_address(self.address)
        struct.entry = entry
        struct.granule = struct.short_granule = granule
        struct.group_rows = math.prod(group[:-1])
        struct.group_columns = group[-1]
        struct.cost = struct.pace = cost

    def bound(self, grid: tuple[int, ...], params: bytes) -> float:
        """Returns the most nanoseconds that a launch takes."""
        if not (address := native.load().new_command(self.address, grid, (), params)):
            raise structs.exhausted()
        bound: float = structs.CommandStruct.from_address(address).bound
        structs.free(address)
        return bound

    def unload(self) -> None:
        """Gives up any code of its own."""


class Kernel(CpuProgram):
    """A compiled kernel, loaded until this object is unloaded or collected."""

    def __init__(self, image: Image, group: Sequence[int] | None) -> None:
        names = [ENTRY, *[ENTER, LEAVE] * image.has_tables, *[COST] * (image.cost == BY_PARAMETERS)]
        self._library = llvm.Library(image.object_code, names)
        cost = math.inf if image.cost in (UNBOUNDED, BY_PARAMETERS) else image.cost / 1000
        super().__init__(self._library[ENTRY], cost, max(image.granule, 1), group or (1,))
        struct = structs.ProgramStruct.from_address(self.address)
        self.scratch_bytes = image.scratch_bytes
        self.granule = 0 if image.has_blocks or image.has_tables else struct.granule
        """As `TilingDriver.granule` gives it. Tables would be cleared and applied for each tile."""
        if image.splits_short_rows:
            struct.short_granule = 1
        if COST in names:
            struct.cost_function = self._library[COST]
        if image.has_tables:
            struct.enter, struct.leave = self._library[ENTER], self._library[LEAVE]

    def unload(self) -> None:
        del self._library


class OwnKernels:
    """The kernels of `native/commands.ll`. An infinite cost keeps one that waits off the submitting thread."""

    def __init__(self) -> None:
        library = native.load().library
        self.copy = CpuProgram(library["copy"], _COPY_NS_PER_BYTE, _COPY_GRANULE)
        self.copy_stage = CpuProgram(library["copy_stage"], _COPY_NS_PER_BYTE)
        self.stamp = CpuProgram(library["stamp"], _COMMAND_NS)
        self.signal = CpuProgram(library["signal"], _COMMAND_NS)
        self.hold = CpuProgram(library["hold"], math.inf)
        self.watch = CpuProgram(library["watch"], math.inf)


@functools.cache
def own_kernels() -> OwnKernels:
    kernels = OwnKernels()
    structs.keep_forever(kernels)
    return kernels


class Graph(CpuProgram):
    """A list of commands, as a program whose unit is one run of them all."""

    def __init__(self, commands: Sequence[LaunchCommand | CopyCommand]) -> None:
        self._launches = [_as_launch(command) for command in commands]
        linked = [self._new_command(launch) for launch in self._launches]
        for command, following in itertools.pairwise(linked):
            command.next = ctypes.addressof(following)
        self.first = ctypes.addressof(linked[0])
        super().__init__(native.load().library["replay"], sum(command.bound + _COMMAND_NS for command in linked))

    def _new_command(self, launch: LaunchCommand) -> structs.CommandStruct:
        if not (
            address := native.load().new_command(launch.program.address, launch.grid, launch.buffers, launch.params)
        ):
            raise structs.exhausted()
        _free_with(self, address)
        return structs.CommandStruct.from_address(address)


def _as_launch(command: LaunchCommand | CopyCommand) -> LaunchCommand:
    if isinstance(command, LaunchCommand):
        return command
    ends = (command.dst + command.dst_at, command.src + command.src_at)
    return LaunchCommand(own_kernels().copy, (command.nbytes,), ends, b"")


class Tiled(CpuProgram):
    """Stages and a schedule, as a program whose unit is a task.

    A thread's scratch memory holds that of the stage which is running, the addresses, and then the windows.
    """

    def __init__(
        self, stages: Sequence[TiledStage], tasks: Sequence[NDArray[np.int64]], window_bytes: int, seconds: float
    ) -> None:
        super().__init__(native.load().library["run_tasks"], seconds * 1e9 / len(tasks), 1)
        programs = [stage.program or own_kernels().copy_stage for stage in stages]
        buffers = [buffer for stage in stages for buffer in stage.buffers]
        at, records = self._hold(np.array(buffers, np.int64)), []
        for program, stage in zip(programs, stages, strict=True):
            records.append(structs.StageStruct(program.address, stage.params_at, len(stage.buffers), at))
            at += 8 * len(stage.buffers)
        operands_at = _whole_lines(max(program.scratch_bytes for program in programs) - 8 * min([0, *buffers]))
        windows_at = _whole_lines(operands_at + 8 * max(len(stage.buffers) for stage in stages))
        self.scratch_bytes = windows_at + window_bytes
        schedule = structs.ScheduleStruct(
            self._hold(b"".join(records)),
            self._hold(np.concatenate(tasks, dtype=np.int64)),
            self._hold(np.cumsum([0, *map(len, tasks)], dtype=np.int64)),
            operands_at,
            windows_at,
        )
        structs.ProgramStruct.from_address(self.address).schedule = self._hold(schedule)

    def _hold(self, data: Any) -> int:
        """Returns the address of a copy of an object's bytes."""
        contents = memoryview(data).tobytes()
        address = allocate_for(self, len(contents))
        ctypes.memmove(address, contents, len(contents))
        return address


def _whole_lines(nbytes: int) -> int:
    return nbytes + -nbytes % 64


def allocate_for(owner: object, nbytes: int) -> int:
    """Returns the address of zeroed bytes that last as long as `owner`."""
    address = structs.allocate(nbytes)
    _free_with(owner, address)
    return address


def _free_with(owner: object, address: int) -> None:
    # Nothing is freed at exit, when queued work may still be running.
    weakref.finalize(owner, structs.free, address).atexit = False
