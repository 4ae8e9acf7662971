"""The threads of an open device: the workers that all queues share, and one runner for each queue."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import weakref

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cpu import native, system
from anabranch_cpu.memory import Memory
from anabranch_cpu.native import structs

_MOST_THREADS = 1024
_SCRATCH_STEP_BYTES = 256

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def thread_count() -> int:
    """How many threads share a launch."""
    setting = os.environ.get("ANABRANCH_NUM_THREADS", "").strip()
    if not setting:
        return math.ceil(min(len(system.allowed_cores()), system.core_quota()))
    if not (setting.isdecimal() and len(setting) < 10 and 1 <= int(setting) <= _MOST_THREADS):
        raise ab.BackendUnavailableError.also(ValueError)(
            f"ANABRANCH_NUM_THREADS is {setting!r}, which is not a whole number from 1 to {_MOST_THREADS}",
            code="bad-thread-count",
            hint="unset it to use every core that the process may run on",
        )
    return int(setting)


class Pool:
    """Sets up the records that the threads work from. Native code starts each thread when it is first needed."""

    def __init__(self, size: int, memory: Memory) -> None:
        self._native = native.load()
        self._memory = memory
        self._lock = interrupt_safe(threading.RLock())
        self._scratch_bytes = _SCRATCH_STEP_BYTES
        self._scratch: list[int] = []
        self._queues: list[structs.Queue] = []
        self._spare_queues: list[structs.Queue] = []
        self._workers = structs.permanent(structs.Worker, size)
        (self._record,) = structs.permanent(structs.Pool)
        self._record.size = size
        self._record.workers = ctypes.addressof(self._workers[0])
        self._record.first_worker = 1
        for slot, worker in enumerate(self._workers):
            worker.slot = slot
            self._equip(worker.thread)
        if system.CAN_PIN and len(cores := system.allowed_cores()) == size > 1:
            self._pin(cores)
        _pools.add(self)

    def take_queue(self) -> structs.Queue:
        """A queue's record. One that is used again goes on counting, so the marks of its last life stay reached."""
        with self._lock:
            if self._spare_queues:
                return self._spare_queues.pop()
            (queue,) = structs.permanent(structs.Queue)
            queue.pool = ctypes.addressof(self._record)
            queue.ranges = ctypes.addressof(structs.permanent(structs.Range, self._record.size)[0])
            queue.oldest = queue.newest = queue.current = structs.allocate(ctypes.sizeof(structs.Command))
            queue.sleeper.prepare()
            self._equip(queue.thread)
            self._queues.append(queue)
            return queue

    def give_back(self, queue: structs.Queue) -> None:
        if self in _pools and self._native.dismiss_runner(ctypes.addressof(queue)):
            self._spare_queues.append(queue)

    def reserve_scratch(self, nbytes: int) -> None:
        """Give every thread this much. Running kernels keep their old blocks, whose sum doubling keeps small."""
        with self._lock:
            if nbytes > self._scratch_bytes:
                nbytes = max(nbytes, 2 * self._scratch_bytes)
                self._give_scratch([owner.thread for owner in (*self._workers, *self._queues)], nbytes)
                self._scratch_bytes = nbytes

    def rest(self) -> bool:
        """End every thread that has no work, and say whether that was all of them."""
        for queue in self._queues:
            if self._native.dismiss_runner(ctypes.addressof(queue)):
                system.outlast_thread(queue.thread.id)
        if not self._native.dismiss_workers(ctypes.addressof(self._record)):
            return False
        for worker in self._workers:
            system.outlast_thread(worker.thread.id)
        return True

    def close(self) -> None:
        if self in _pools and self.rest():
            _pools.discard(self)
            for address in self._scratch:
                self._memory.free(address)

    def _equip(self, thread: structs.Thread) -> None:
        thread.sleeper.prepare()
        self._give_scratch([thread], self._scratch_bytes)

    def _give_scratch(self, threads: list[structs.Thread], nbytes: int) -> None:
        """One allocation for them all, so that a refusal changes nothing."""
        stride = nbytes + -nbytes % _SCRATCH_STEP_BYTES
        block = self._memory.allocate(stride * len(threads))
        self._scratch.append(block)
        for index, thread in enumerate(threads):
            thread.scratch = block + index * stride

    def _pin(self, cores: list[int]) -> None:
        """Give each core its own worker. Left alone, the scheduler often wakes a worker on the core of its leader."""
        self._record.first_worker = 0
        self._record.cores = cores[-1] + 1
        self._record.slot_of_core = structs.allocate(8 * self._record.cores)
        slot_of_core = (ctypes.c_int64 * self._record.cores).from_address(self._record.slot_of_core)
        for worker, core in zip(self._workers, cores, strict=True):
            slot_of_core[core] = worker.slot
            mask = system.core_mask(core)
            worker.mask, worker.mask_bytes = structs.allocate(len(mask)), len(mask)
            ctypes.memmove(worker.mask, mask, len(mask))


def _rest_all() -> None:
    """Python warns of a fork in a process with several threads, so idle ones end first, to start again when needed."""
    for pool in list(_pools):
        pool.rest()


if hasattr(os, "register_at_fork"):
    # In the child the records of inherited pools may tell of threads that are not there.
    os.register_at_fork(before=_rest_all, after_in_child=_pools.clear)
