"""The threads of an open device: the *workers* that all queues share, and one *runner* for each queue."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import weakref

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cpu import native, system
from anabranch_cpu.memory import Allocator
from anabranch_cpu.native import structs

_MOST_THREADS = 1024
_SCRATCH_STEP_BYTES = 256

_pools: weakref.WeakSet[ThreadPool] = weakref.WeakSet()


def thread_count() -> int:
    """Returns how many threads share a launch."""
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


class ThreadPool:
    """Sets up the structs and scratch memory of the threads. Native code starts each when it is first needed.

    Its lock is taken before the allocator's.
    """

    def __init__(self, size: int, memory: Allocator) -> None:
        self._native = native.load()
        self._memory = memory
        self._lock = interrupt_safe(threading.RLock())
        self._scratch_bytes = _SCRATCH_STEP_BYTES
        self._scratch: list[int] = []
        self._queues: list[structs.QueueStruct] = []
        self._spare_queues: list[structs.QueueStruct] = []
        self._workers = structs.permanent(structs.WorkerStruct, size)
        (self._struct,) = structs.permanent(structs.PoolStruct)
        self._struct.size = size
        self._struct.workers = ctypes.addressof(self._workers[0])
        self._struct.first_worker = 1
        for slot, worker in enumerate(self._workers):
            worker.slot = slot
            self._prepare_thread(worker.thread)
        if system.CAN_PIN and len(cores := system.allowed_cores()) == size > 1:
            self._pin(cores)
        _pools.add(self)

    def acquire_queue(self) -> structs.QueueStruct:
        """Returns a queue's struct. One that is reused goes on counting, so its old marks stay reached."""
        with self._lock:
            if self._spare_queues:
                return self._spare_queues.pop()
            (queue,) = structs.permanent(structs.QueueStruct)
            queue.pool = ctypes.addressof(self._struct)
            queue.ranges = ctypes.addressof(structs.permanent(structs.RangeStruct, self._struct.size)[0])
            queue.oldest = queue.newest = queue.current = structs.allocate(ctypes.sizeof(structs.CommandStruct))
            queue.sleeper.prepare()
            self._prepare_thread(queue.thread)
            self._queues.append(queue)
            return queue

    def release_queue(self, queue: structs.QueueStruct) -> None:
        """Stops a queue's runner and keeps its struct for reuse, unless it still has work."""
        if self in _pools and self._native.dismiss_runner(ctypes.addressof(queue)):
            self._spare_queues.append(queue)

    def reserve_scratch(self, nbytes: int) -> None:
        """Gives every thread at least this much scratch memory.

        Running kernels keep their old blocks, so those are not freed. Doubling keeps their sum small.
        """
        with self._lock:
            if nbytes > self._scratch_bytes:
                nbytes = max(nbytes, 2 * self._scratch_bytes)
                self._give_scratch([owner.thread for owner in (*self._workers, *self._queues)], nbytes)
                self._scratch_bytes = nbytes

    def stop_idle_threads(self) -> bool:
        """Ends every thread that has no work, and returns whether that was all of them."""
        for queue in self._queues:
            if self._native.dismiss_runner(ctypes.addressof(queue)):
                system.wait_for_thread_exit(queue.thread.id)
        if not self._native.dismiss_workers(ctypes.addressof(self._struct)):
            return False
        for worker in self._workers:
            system.wait_for_thread_exit(worker.thread.id)
        return True

    def close(self) -> None:
        if self in _pools and self.stop_idle_threads():
            _pools.discard(self)
            for address in self._scratch:
                self._memory.free(address)

    def _prepare_thread(self, thread: structs.ThreadStruct) -> None:
        thread.sleeper.prepare()
        self._give_scratch([thread], self._scratch_bytes)

    def _give_scratch(self, threads: list[structs.ThreadStruct], nbytes: int) -> None:
        """Gives the threads new scratch memory, in one allocation so that a refusal changes nothing."""
        stride = nbytes + -nbytes % _SCRATCH_STEP_BYTES
        block = self._memory.allocate(stride * len(threads))
        self._scratch.append(block)
        for index, thread in enumerate(threads):
            thread.scratch = block + index * stride

    def _pin(self, cores: list[int]) -> None:
        """Gives each core its own worker. Left alone, the scheduler often wakes a worker on its leader's core."""
        self._struct.first_worker = 0
        self._struct.cores = cores[-1] + 1
        self._struct.slot_of_core = structs.allocate(8 * self._struct.cores)
        slot_of_core = (ctypes.c_int64 * self._struct.cores).from_address(self._struct.slot_of_core)
        for worker, core in zip(self._workers, cores, strict=True):
            slot_of_core[core] = worker.slot
            mask = system.core_mask(core)
            worker.mask, worker.mask_bytes = structs.allocate(len(mask)), len(mask)
            ctypes.memmove(worker.mask, mask, len(mask))


def _stop_all_idle_threads() -> None:
    """Ends idle threads before a fork, since Python warns of forking several. They start again when needed."""
    for pool in list(_pools):
        pool.stop_idle_threads()


if hasattr(os, "register_at_fork"):
    # In the child the structs of inherited pools may tell of threads that are not there.
    os.register_at_fork(before=_stop_all_idle_threads, after_in_child=_pools.clear)
