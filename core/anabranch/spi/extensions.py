"""The optional interfaces.

A backend's class opts in by inheriting from one or more of them in place of the plain interface.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from anabranch import ir
from anabranch.codegen import Remark, Target
from anabranch.errors import Location
from anabranch.spi.driver import Backend, Buffer, Driver, Mark, MarkOptions, Program, Queue

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Graph: TypeAlias = Any
"""A driver's handle on recorded work, which may be any object.

The core holds it, and all that it uses, while a replay is queued.
"""


class OfflineBackend(Backend):
    """A backend that compiles for devices that are not present, as `.compile(target="backend:arch")` asks."""

    @abstractmethod
    def target(self, arch: str) -> Target:
        """The target that `"backend:arch"` names. Raises `UnsupportedError`, listing the choices, if there is none."""


class ExplainingBackend(Backend):
    """A backend that tells a user who is tuning a kernel what became of it, in `.explain()`."""

    @abstractmethod
    def explain(self, kernel: ir.Kernel, target: Target) -> Sequence[Remark]:
        """Remarks on the code that `compile` makes of the kernel, including which checks are left in its loops."""


class AddressedDriver(Driver):
    """A driver whose buffers have addresses that other libraries understand: the `dlpack` capability."""

    dlpack_device: tuple[int, int]
    """DLPack's device type and number.

    Type 1 means that the host can read and write the buffers directly. Launches then use NumPy arrays in place.
    """

    @abstractmethod
    def address(self, buffer: Buffer) -> int:
        """The address of the buffer's first byte."""

    @abstractmethod
    def borrow(self, address: int, nbytes: int) -> Buffer:
        """A buffer over someone else's memory, aligned to its elements. The core keeps it alive, unfreed."""


class InlineQueue(Queue):
    """A queue whose short work is often done by the time that it is queued, on a driver whose buffers are host memory.

    The core then keeps no record of that work, needs no mark to wait for it, and reads small results in place.
    """

    __slots__ = ()

    @abstractmethod
    def run(self, program: Program, grid: tuple[int, ...], buffers: Sequence[Buffer], params: bytes) -> bool:
        """Run a launch to its end if it is short and the queue is idle, and say so. Otherwise do nothing."""

    @abstractmethod
    def is_idle(self) -> bool:
        """Whether all work queued so far is done and visible to the host. It must be quick."""

    @abstractmethod
    def wait_idle(self, timeout: float) -> bool:
        """Wait for the work queued so far, as `Mark.wait` would. Any thread may call it, at any time."""


class ExternalStreamDriver(Driver):
    """A driver whose queues are streams that other libraries know by an integer, as CUDA's are.

    DLPack exchange is then ordered on the device, and streams have `__cuda_stream__` and `from_external`.
    """

    @abstractmethod
    def stream_handle(self, queue: Queue) -> int:
        """The queue's stream, as DLPack's `stream` argument spells it."""

    @abstractmethod
    def external_queue(self, handle: int) -> Queue:
        """A queue over someone else's stream, given as DLPack spells it.

        It may be closed at any time, which leaves the stream and its work alone.
        """

    def mark_consumer(self, handle: int | None) -> Mark:
        """A mark behind the work that a consumer of exported memory has queued, which the core polls before reuse.

        `handle` is the stream that the consumer named at the export, if any. The default marks that stream, or else the
        default one; a driver whose streams may have been destroyed since then marks the whole device.
        """
        with contextlib.closing(self.external_queue(1 if handle is None else handle)) as queue:
            return queue.mark(MarkOptions())


class PinningDriver(Driver):
    """A driver with host memory that it copies to and from faster, or with more overlap, which `ab.pinned` uses."""

    @abstractmethod
    def pinned(self, nbytes: int) -> memoryview:
        """Writable host bytes, given up when the last view of them is garbage collected."""

    def will_stage(self, host: memoryview) -> bool:
        """Whether a `write` or `read` of these bytes needs a pinned copy of them while its queue is busy. It may block.

        The core then bounds how much of such work is queued, and lets the queue empty before a large one, waiting
        outside its lock.
        """
        return False


class MirroringDriver(Driver):
    """A driver whose kernels also write a fault record to host memory, so that the core need not copy each one back."""

    @abstractmethod
    def allocate_mirrored(self, nbytes: int) -> tuple[Buffer, memoryview]:
        """A buffer for fault records, as from `allocate`, and as many writable host bytes that last as long.

        A launch that claims a record in the buffer leaves the whole of it at the same place in those bytes, by the time
        that the next mark is reached. The core zeroes the buffer and the bytes, and never reads the buffer.
        """


class UnloadingDriver(Driver):
    """A driver that is told when a program is no longer needed.

    Any other driver's programs are left to garbage collection.
    """

    @abstractmethod
    def unload(self, program: Program) -> None:
        """Give up a program that no kernel, flow or unfinished work uses. It may block.

        It is called once for each `load` or `load_native`, and never by the garbage collector: before a later load,
        when a context is trimmed or closed, and for all that remain before `close`. Other programs may be running.
        """


class TimedMark(Mark):
    """A mark that knows when it was reached: the `timing` capability."""

    __slots__ = ()

    @abstractmethod
    def seconds_since(self, start: TimedMark) -> float:
        """The device's time from another mark of the same driver to this one. Both are reached."""


class Finding(NamedTuple):
    """A mistake that a driver saw a kernel make. The fields are those of the `KernelError` that it becomes."""

    message: str
    code: str
    location: Location | None
    values: tuple[int, ...] = ()
    related: tuple[tuple[str, Location | None], ...] = ()
    note: str | None = None
    hint: str | None = None


class WatchingDriver(Driver):
    """A driver that finds mistakes which no check in the IR can, such as races and reads of unset memory.

    It watches only kernels that have a site of the kind "finding", as all compiled for a debug target do. It reports as
    a failed check would, through the launch's fault record: that site, the item, and a ticket as the one value. The
    core's own fills and copies have no such site, so they may copy unset memory, which then stays unset.
    """

    @abstractmethod
    def finding(self, ticket: int) -> Finding:
        """The finding that a ticket stands for. It may be asked any number of times."""

    @abstractmethod
    def recycle(self, buffer: Buffer) -> None:
        """Count the buffer as unset for work queued from now on, since the pool is handing it out again.

        It takes effect at once, needs no ordering, and leaves the bytes and the work already queued alone.
        """


class LaunchCommand(NamedTuple):
    """The arguments of one `Queue.launch`."""

    program: Program
    grid: tuple[int, ...]
    buffers: Sequence[Buffer]
    params: bytes


class CopyCommand(NamedTuple):
    """The arguments of one `Queue.copy`."""

    dst: Buffer
    dst_at: int
    src: Buffer
    src_at: int
    nbytes: int


class GraphDriver(Driver):
    """A driver that runs the recorded work of a flow as one unit: the `graphs` capability.

    On any other driver, the core replays flows itself.
    """

    @abstractmethod
    def graph(self, commands: Sequence[LaunchCommand | CopyCommand]) -> Graph:
        """Prepare one or more commands to run in order. Nothing runs yet."""

    @abstractmethod
    def replay(self, queue: Queue, graph: Graph, times: int) -> None:
        """Queue the graph `times` times, at least once, under the rules of the queue's own methods."""


class TiledStage(NamedTuple):
    """A launch that is part of a tiled program. Its *units* are its groups, or else its items, in row-major order."""

    program: Program | None
    """None for a copy, whose units are bytes. Its slots are the target and the source, and its parameters are the
    place in each at which it begins, as two `int64`."""
    buffers: Sequence[int]
    """For each slot, a position among the tiled program's buffers, or `-1 - n` for the window number `n`."""
    params_at: int
    """Where its parameter block begins in that of the tiled program."""


class TilingDriver(Driver):
    """A driver that can run part of a launch, so that the stages of a flow take turns on a tile while it is in cache.

    The core works out a schedule, as *tasks*, and the driver follows it. While a task runs, it has *scratch* memory to
    itself, which begins unset and is aligned to 64 bytes. A *window* is a buffer of which only the part that the next
    units use exists, in that memory. A task is rows of four integers, done in order:

    | Row | Meaning |
    |---|---|
    | `(stage, begin, end, 0)` | Run the units `begin <= n < end` of the stage at that position. |
    | `(-1, window, origin, 0)` | The window's first byte is now at `origin` in scratch, which may be outside it. |
    | `(-2, to, start, nbytes)` | Copy bytes within scratch. The two ranges may overlap. |
    """

    threads: int
    """How many tasks can run at once."""
    cache_bytes: int
    """The size of the largest cache that each of those has to itself."""

    @abstractmethod
    def estimate(self, program: Program | None, grid: tuple[int, ...], params: bytes) -> float:
        """Roughly the most seconds that a launch takes on one thread, or infinity. None is a copy of `grid` bytes."""

    @abstractmethod
    def granule(self, program: Program) -> int:
        """How many units in a row run best together, or 0 if the units of a launch must all run at once.

        Unless it is 0, any range of units can run alone, and relies on no memory but what its own items access.
        """

    @abstractmethod
    def tiled(
        self, stages: Sequence[TiledStage], tasks: Sequence[NDArray[np.int64]], scratch_bytes: int, seconds: float
    ) -> Program:
        """A program that is launched on the grid `(len(tasks),)`, and runs each task once, in any order or at once.

        `seconds` is an estimate for them all. The core keeps the stages' programs loaded for as long as this one, which
        it unloads like any other.
        """


class SharedEvent(ABC):
    """An event that several processes record and wait for."""

    @abstractmethod
    def export(self) -> bytes:
        """A handle for `InterprocessDriver.open_event`, valid until the process that made the event closes it."""

    @abstractmethod
    def record(self, queue: Queue) -> None:
        """Make the present end of the queue the event's latest record."""

    @abstractmethod
    def latest(self) -> Mark:
        """A mark for the latest record that any process has made so far; already reached if there is none.

        Its `wait` raises `DeviceLostError` if the recording process died first, and a queue that waits for it goes on.
        """

    @abstractmethod
    def close(self) -> None:
        """Give up this process's hold on the event."""


class InterprocessDriver(Driver):
    """A driver that shares memory and events with other processes: the `interprocess` capability.

    Nothing may be left behind when a process is killed. A handle that is not one raises `ValueError`, and one whose
    exporter is gone raises `DeviceLostError`. A process may open its own handles.
    """

    @abstractmethod
    def allocate_shared(self, nbytes: int) -> Buffer:
        """A buffer that can be exported, and is otherwise as those of `allocate`."""

    @abstractmethod
    def export_buffer(self, buffer: Buffer) -> bytes:
        """A handle for `open_buffer`, valid until the buffer is freed."""

    @abstractmethod
    def open_buffer(self, handle: bytes) -> tuple[Buffer, int]:
        """The exporter's memory and its size in bytes. `free` gives up this process's hold on it."""

    @abstractmethod
    def shared_event(self) -> SharedEvent:
        """A new event, never recorded."""

    @abstractmethod
    def open_event(self, handle: bytes) -> SharedEvent:
        """The exporter's event."""
