"""The open device and its queues. They refuse whatever the driver interface forbids, where a real one might not."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from anabranch_sim.buffers import SimBuffer, TrackedBytes, misuse
from anabranch_sim.launch import SimLaunch
from anabranch_sim.program import SimProgram
from anabranch_sim.scheduler import Backlog, Mark, Scheduler, Wait
from anabranch_sim.work import Copy, Run, Work

MEMORY_BYTES = 4 << 30


class SimDriver(spi.WatchingDriver):
    """Owns the simulated memory, the scheduler, and the findings that fault records refer to."""

    def __init__(self, seed: int, limits: spi.Limits) -> None:
        self.scheduler = Scheduler(seed)
        self.random = np.random.default_rng(seed)
        self._limits = limits
        # The garbage collector may free a buffer while this thread holds it.
        self._lock = spi.interrupt_safe(threading.RLock())
        self._allocated = 0
        self._tickets: dict[spi.Finding, int] = {}
        self._findings: list[spi.Finding] = []

    def allocate(self, nbytes: int) -> SimBuffer:
        if nbytes <= 0:
            raise misuse(f"a buffer of {nbytes} bytes was asked for")
        with self._lock:
            if nbytes > self._limits.allocation_bytes or self._allocated + nbytes > MEMORY_BYTES:
                raise _out_of_memory(nbytes, f"{self._allocated} of its {MEMORY_BYTES} bytes are in use")
            try:
                buffer = SimBuffer(nbytes)
            except MemoryError:
                raise _out_of_memory(nbytes, "the host is out of memory") from None
            self._allocated += nbytes
        return buffer

    def free(self, buffer: SimBuffer) -> None:
        with self._lock:
            buffer.free()
            self._allocated -= buffer.nbytes

    def recycle(self, buffer: SimBuffer) -> None:
        buffer.recycle()

    def ticket(self, finding: spi.Finding) -> int:
        """Returns the number that stands for a finding in a fault record."""
        if finding not in self._tickets:
            self._tickets[finding] = len(self._findings)
            self._findings.append(finding)
        return self._tickets[finding]

    def finding(self, ticket: int) -> spi.Finding:
        return self._findings[ticket]

    def load(self, binary: spi.Binary, abi: ir.Abi) -> SimProgram:
        try:
            kernel = ir.from_json(binary.code)
            if kernel.abi[1:] != abi[1:]:
                raise ir.MalformedKernelError("its ABI is another kernel's")
        except ir.MalformedKernelError as error:
            raise ab.CompileError(f"sim cannot load the code for {abi.name}: {error}", code="sim-binary") from None
        return SimProgram(kernel)

    def queue(self, options: spi.QueueOptions) -> SimQueue:
        return SimQueue(self)

    def close(self) -> None:
        if self.scheduler.backlogs:
            raise misuse("the device was closed before its queues")


def _out_of_memory(nbytes: int, reason: str) -> ab.OutOfMemoryError:
    return ab.OutOfMemoryError(f"sim cannot allocate {nbytes} bytes", code="out-of-memory", note=reason)


class SimQueue(spi.Queue):
    """A queue, which validates each command and leaves it with the scheduler. Nothing runs until a wait."""

    def __init__(self, driver: SimDriver) -> None:
        self._driver = driver
        self._scheduler = driver.scheduler
        self._backlog = Backlog()
        self._scheduler.backlogs[self._backlog] = None

    def launch(self, program: SimProgram, grid: tuple[int, ...], buffers: Sequence[SimBuffer], params: bytes) -> None:
        contents = [buffer.contents for buffer in buffers]
        launch = SimLaunch(program, grid, contents, params, self._driver.random, self._driver.ticket)
        self._submit(Run(launch, tuple(buffers)))

    def copy(self, dst: SimBuffer, dst_at: int, src: SimBuffer, src_at: int, nbytes: int) -> None:
        if dst is src and abs(dst_at - src_at) < nbytes:
            raise misuse("the two ranges of a copy overlap")
        self._submit(Copy(dst.span(dst_at, nbytes), src.span(src_at, nbytes), (dst, src)))

    def write(self, dst: SimBuffer, at: int, data: memoryview) -> None:
        self._submit(Copy(dst.span(at, data.nbytes), TrackedBytes.of(data), (dst,)))

    def read(self, src: SimBuffer, at: int, into: memoryview) -> None:
        if into.readonly:
            raise misuse("a read was asked to fill read-only memory")
        self._submit(Copy(src=src.span(at, into.nbytes), dst=TrackedBytes.of(into), buffers=(src,)))

    def mark(self, options: spi.MarkOptions) -> Mark:
        mark = Mark(self._scheduler, self._backlog)
        self._submit(mark)
        return mark

    def wait(self, mark: spi.Mark) -> None:
        if not isinstance(mark, Mark) or mark.scheduler is not self._scheduler:
            raise misuse("a queue was asked to wait for another driver's mark")
        self._submit(Wait(self._backlog, mark))

    def close(self) -> None:
        if any(work.buffers for work in list(self._backlog.pending)):
            raise misuse("a queue was closed before its work was done")
        self._scheduler.backlogs.pop(self._backlog, None)

    def _submit(self, work: Work) -> None:
        if self._backlog not in self._scheduler.backlogs:
            raise misuse("a queue was used after it was closed")
        self._scheduler.submit(self._backlog, work)
