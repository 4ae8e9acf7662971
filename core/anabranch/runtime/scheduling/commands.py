"""Commands, the kinds of work that can be submitted: how each is queued, and what it means for faults once done."""

from __future__ import annotations

import struct
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.runtime.base import backend_errors
from anabranch.runtime.faults.fault import Fault, FaultSites
from anabranch.runtime.faults.log import FaultLog, Taint, taints_on
from anabranch.runtime.faults.records import FaultRecord
from anabranch.runtime.scheduling import unloading
from anabranch.runtime.scheduling.timelines import DEPTH, Batch, Work
from anabranch.spi import Binary, Buffer, CopyCommand, Driver

StepIssuer: TypeAlias = Callable[[Work, Callable[[], None]], None]
"""A function that takes one step of a larger piece of work, and the function that queues it."""


class Command(ABC):
    """A kind of work, such as the launch of one kernel, or a copy.

    Its methods are called under the engine's lock, with the work's position in its batch.
    """

    __slots__ = ()

    kind: str
    name: str = ""
    is_trial = False
    """Whether it is run only to be timed, so that what it prints is not shown."""

    @abstractmethod
    def issue(self, batch: Batch, position: int, args: Any) -> None:
        """Put the work on the batch's queue."""

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        """Enter the finished work's faults, and those that it inherits, in the log. Skipped while none has faulted."""
        if fault_log.tainted:
            fault_log.propagate(work[1], work[2])

    def unwrapped(self, work: Work) -> Work:
        """The work as a flow freezes it: that of the command which this one wraps, if it wraps one."""
        return work

    def kind_of(self, args: Any) -> str:
        """The kind of work that observers are told of."""
        return self.kind

    def report_fields(self, args: Any) -> dict[str, Any]:
        """The optional fields of its report."""
        return {}

    def issue_in_steps(self, batch: Batch, position: int, args: Any, issue_step: StepIssuer) -> None:
        """Like `issue`, but any steps that it has go through `issue_step`, so that observers see each."""
        self.issue(batch, position, args)


@dataclass(frozen=True, eq=False)
class KernelCode:
    """The IR that a binary was compiled from. Fields that it does not list are extents, strides and the like."""

    kernel: ir.Kernel
    offsets: frozenset[int]
    """The positions of the fields that say where an array begins."""
    scalars: frozenset[int]
    """The positions of the fields that are numbers of the user's."""


class LoadedKernel(Command):
    """A binary that a driver has loaded, as the command that launches it.

    A launch's arguments are the grid, the buffers and `pack(*fields)`, all less the fault record.
    """

    __slots__ = (
        "__weakref__",
        "abi",
        "binary",
        "code",
        "driver",
        "handle",
        "inline_pause",
        "kind",
        "name",
        "pack",
        "record_fields",
        "sites",
        "watched",
    )

    def __init__(
        self,
        driver: Driver,
        binary: Binary,
        abi: ir.Abi,
        sites: Sequence[ir.Site] = (),
        *,
        load: Callable[[Binary], Any] | None = None,
        kind: str = "launch",
        code: KernelCode | None = None,
    ) -> None:
        unloading.unload_dropped(driver)
        self.driver = driver
        with backend_errors.using_toolchain(type(driver).__name__):
            self.handle = driver.load(binary, abi) if load is None else load(binary)
        self.binary = binary
        _check_is_new(self, abi.name)
        unloading.track(driver, self.handle, self)
        self.kind = kind
        self.code = code
        """What a fuser may know of it: nothing, for native source."""
        self.abi = abi
        self.name = abi.name
        self.sites = tuple(sites)
        self.watched: Sequence[weakref.ref[Any]] = ()
        """The front end's `Dependency` for each value that is compiled in, which a fused function must watch.

        Its launchers keep those alive. Work that is unfinished at exit must not, or a script's files are never closed.
        """
        self.inline_pause = 0
        """How many more of its launches `run_inline` passes over."""
        split = len(abi.params_format.rstrip("x")) - 1 if sites else len(abi.params_format)
        self.pack: Callable[..., bytes] = struct.Struct(abi.params_format[:split]).pack
        self.record_fields = _record_fields(abi.params_format[split:]) if sites else ()

    def issue(self, batch: Batch, position: int, args: tuple[tuple[int, ...], tuple[Buffer, ...], bytes]) -> None:
        grid, buffers, params = args
        timeline = batch.timeline
        if self.sites:
            buffers += (timeline.ring or timeline.ready_ring()).slot
            params += self.record_fields[(batch.first + position) % DEPTH]
            batch.uses_fault_ring = True
        timeline.queue.launch(self.handle, grid, buffers, params)

    def report_fields(self, args: Any) -> dict[str, Any]:
        return {"grid": getattr(args[0], "whole", args[0])} if self.kind == "launch" else {}

    def fault(self, record: FaultRecord, launch: Work, batch: Batch) -> Fault:
        """The fault of one of its launches."""
        *_, site, (grid, _, _) = launch
        return Fault(FaultSites(self.driver, self.abi, self.sites), record, grid, site, batch.position)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        record = batch.timeline.ready_ring().take((batch.first + position) % DEPTH) if batch.uses_fault_ring else None
        if record is not None:
            fault = self.fault(record, work, batch)
            fault_log.add(fault)
            fault_log.propagate(work[1], work[2], fault)
        elif fault_log.tainted:
            fault_log.propagate(work[1], work[2])


_by_handle: weakref.WeakValueDictionary[tuple[Driver, int], LoadedKernel] = weakref.WeakValueDictionary()


def _check_is_new(kernel: LoadedKernel, name: str) -> None:
    """Raise if the driver gave another kernel's program, which would run on the wrong buffers and fail elsewhere."""
    binary, other = kernel.binary, _by_handle.setdefault((kernel.driver, id(kernel.handle)), kernel).binary
    if binary.code != other.code and binary.source != other.source:
        raise CompileError(
            f"the backend's driver, {type(kernel.driver).__name__}, gave another kernel's program for {name!r}",
            code="broken-backend",
            hint="this is the backend's fault: kernels may share a name, so it may cache programs only by their binary",
        )


@cache
def _record_fields(layout: str) -> tuple[bytes, ...]:
    """The end of the parameter block, for each record of a timeline."""
    return tuple(struct.pack("<" + layout, position * ir.FAULT_WORDS) for position in range(DEPTH))


class _Copy(Command):
    """A copy within the device."""

    kind = "copy"

    def issue(self, batch: Batch, position: int, args: CopyCommand) -> None:
        batch.timeline.queue.copy(*args)

    def report_fields(self, args: CopyCommand) -> dict[str, Any]:
        return {"nbytes": args.nbytes}


class _Upload(Command):
    """A copy from the host."""

    kind = "upload"

    def issue(self, batch: Batch, position: int, args: tuple[Buffer, int, memoryview]) -> None:
        batch.timeline.queue.write(*args)

    def report_fields(self, args: tuple[Buffer, int, memoryview]) -> dict[str, Any]:
        return {"nbytes": args[2].nbytes}


class Readback(Command):
    """Hands memory to the host: by a copy if it has arguments, and otherwise in place. Each is submitted once."""

    __slots__ = ("taints",)

    kind = "download"

    def __init__(self) -> None:
        self.taints: Sequence[Taint] = ()
        """The taints on what it read, once it is retired."""

    def issue(self, batch: Batch, position: int, args: tuple[Buffer, int, memoryview] | None) -> None:
        if args is not None:
            batch.timeline.queue.read(*args)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        self.taints = taints_on(work[1])

    def kind_of(self, args: tuple[Buffer, int, memoryview] | None) -> str:
        return "fence" if args is None else self.kind

    def report_fields(self, args: tuple[Buffer, int, memoryview] | None) -> dict[str, Any]:
        return {} if args is None else {"nbytes": args[2].nbytes}


class _Signal(Command):
    """Queues a mark or a wait, by calling the function that is its argument. It changes no data."""

    kind = "fence"

    def issue(self, batch: Batch, position: int, args: Callable[[Batch], object]) -> None:
        args(batch)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        pass


COPY = _Copy()
UPLOAD = _Upload()
SIGNAL = _Signal()
