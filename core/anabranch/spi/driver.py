"""The four interfaces that a backend implements: `Backend`, `Driver`, `Queue` and `Mark`.

Their docstrings are the contract. Ordering, pooling, views, caching and argument checks are the core's work, so a
driver may trust what it is given. No size or extent is zero. A method reports a failure with one of the library's
errors, never with its driver's own.

A lost device
-------------

Once the device is lost, no method may hang. The core passes each error to the caller, keeps no note of the loss, and
may go on calling any method.

- `Mark.wait` raises `DeviceLostError`, every time, for each mark whose work will never finish, and each later one.
- A method that makes something or queues work (`allocate`, `load`, `queue`, and all of a queue's but `close`) raises
  `DeviceLostError`, or returns and leaves that to the next mark.
- A method that gives something up (`free`, `unload` and each `close`) does what it can, and raises nothing.

The core frees no buffer and closes no queue that has unfinished work, and does not close a driver that has any.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from anabranch import ir
from anabranch.codegen import Target

SPI_VERSION = 1
"""The version of these interfaces, which rises when they change in a way that a backend must know of.

A backend with a higher `spi_version` is listed as broken, with the advice to upgrade anabranch. A new ability is a new
extension or capability, and a new field has a default, so neither needs a new version. Build records with keywords, and
pass over what you do not know.
"""

Buffer: TypeAlias = Any
"""A driver's handle on one allocation, which may be any object. The core only hands it back."""
Program: TypeAlias = Any
"""A driver's handle on loaded code, which may be any object.

The core drops it once no kernel, flow or unfinished work uses it. To be told when that is, inherit from
`UnloadingDriver`.
"""


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """The description of one device, as its backend found it."""

    name: str
    """The device's name, for people to read."""
    kind: Literal["cpu", "gpu"]
    """The kind of hardware, by which the algorithms choose the shape of their kernels."""
    target: Target
    """The target for which the device's kernels are compiled."""
    priority: int = 0
    """The device's rank: `"auto"` chooses the highest that opens.

    The `cpu` backend has 100, a GPU through a portable API 150 to 210, and a GPU on its own driver 300. A device below
    zero is used only when it is asked for by name.
    """
    vector_bytes: int = 0
    """The width of a CPU's vectors, if the items of a group are their lanes even inside loops, and otherwise 0."""


@dataclass(frozen=True, kw_only=True)
class Binary:
    """Compiled code. It may be stored, and loaded by another process for an equal target."""

    code: bytes
    """The bytes that `Driver.load` needs, in a format of the backend's own."""
    source: str
    """The generated text, for people to read."""


@dataclass(frozen=True, kw_only=True)
class QueueOptions:
    """The options of `Driver.queue`."""

    priority: int = 0
    """A hint: higher numbers run sooner."""


@dataclass(frozen=True, kw_only=True)
class MarkOptions:
    """The options of `Queue.mark`."""

    timing: bool = False
    """Whether the mark must be a `TimedMark`. Asked only of a device with the `timing` capability."""
    blocking: bool = False
    """Whether waiting for the mark must sleep, and never spin."""


class Mark(ABC):
    """A point in a queue. It is reached once, when all work queued before it is done and visible to the host."""

    __slots__ = ()

    @abstractmethod
    def wait(self, timeout: float) -> bool:
        """Whether the mark is reached, waiting up to `timeout` seconds without the GIL. Zero only polls.

        It says yes as soon as the mark is reached, and no only when the time is up. Many threads may wait at once.
        The core's timeouts are short, so that it can notice Ctrl-C. Polling alone must be enough for the work to finish
        in the end. Raises `DeviceLostError` if it never will.
        """


class Queue(ABC):
    """A sequence of work that runs in order. Different queues may overlap, but need not.

    The core calls one queue from one thread at a time, though not always the same one. Each method may return before
    its work runs, or after. Until a later mark is reached, the core keeps alive the programs, buffers and host memory
    that the work uses, and it bounds how much is queued.

    Offsets and sizes are in bytes, and have no alignment with `small-ints`; without it they are multiples of 4.
    """

    __slots__ = ()

    @abstractmethod
    def launch(self, program: Program, grid: tuple[int, ...], buffers: Sequence[Buffer], params: bytes) -> None:
        """Run exactly one item for each point of `grid`, with a buffer for each slot, and the packed parameter block.

        One buffer may fill several slots. `ir.Abi.params_format` gives the layout of the block.
        """

    @abstractmethod
    def copy(self, dst: Buffer, dst_at: int, src: Buffer, src_at: int, nbytes: int) -> None:
        """Copy bytes within the device. The two ranges do not overlap, but may be in one buffer."""

    @abstractmethod
    def write(self, dst: Buffer, at: int, data: memoryview) -> None:
        """Copy contiguous host bytes, which may be read-only, to the device. They stay unchanged until it is done."""

    @abstractmethod
    def read(self, src: Buffer, at: int, into: memoryview) -> None:
        """Fill contiguous host bytes from the device. Nobody looks at them until a later mark is reached."""

    @abstractmethod
    def mark(self, options: MarkOptions) -> Mark:
        """A mark at the present end of the queue."""

    @abstractmethod
    def wait(self, mark: Mark) -> None:
        """Hold later work back until a mark of the same driver is reached. It does not block the host."""

    @abstractmethod
    def close(self) -> None:
        """Give up the queue, whose work is done. Its marks stay valid."""


class Driver(ABC):
    """An open device. It is thread-safe, and all contexts on the device share it."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """At least `nbytes` (never zero) of uninitialised memory, or else `OutOfMemoryError`. It may block."""

    @abstractmethod
    def free(self, buffer: Buffer) -> None:
        """Give up a buffer that no unfinished work uses. It may block."""

    @abstractmethod
    def load(self, binary: Binary, abi: ir.Abi) -> Program:
        """Make code ready to launch on any queue. Raises `CompileError`, with the driver's log, if it is refused.

        Different kernels may have one name and equal ABIs: only the binary tells them apart.
        """

    @abstractmethod
    def queue(self, options: QueueOptions) -> Queue:
        """A new queue, whose work may overlap that of others."""

    @abstractmethod
    def close(self) -> None:
        """Give up the device and stop any threads. It is called at exit, after every queue is closed."""


class Backend(ABC):
    """A family of devices. Making one is cheap and cannot fail: drivers are imported by the methods."""

    name: str
    """The first part of a device spec: lower-case letters, and then also digits and `_.-`, but not "auto"."""
    spi_version: int
    """The `SPI_VERSION` that the backend was written for, as a literal."""
    survives_fork: bool = False
    """Whether a forked child may `open` the backend afresh after its parent used it."""

    def priority_ceiling(self, has_gpu: bool) -> float:
        """The highest priority that any of the backend's devices may have.

        It starts no driver, and `has_gpu` is false if the machine surely has none. `"auto"` does not ask for the
        devices of a backend that cannot win. The default is infinity.
        """
        return math.inf

    @abstractmethod
    def devices(self) -> Sequence[DeviceInfo]:
        """The devices, in a stable order. Raises `BackendUnavailableError`, saying what to install, if it has none."""

    @abstractmethod
    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        """Generate code, or raise `CompileError` or `UnsupportedError`.

        It needs no open device, is thread-safe, and leaves `kernel` alone.
        """

    @abstractmethod
    def open(self, index: int) -> Driver:
        """Open the device at that position in `devices()`, or raise `BackendUnavailableError`, saying what to do.

        Once it has succeeded, the process does not call it again for that device. The core then makes and closes a
        queue; if either step raises, the device is unavailable, and `"auto"` goes on.
        """
