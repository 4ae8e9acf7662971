"""The structs that the native code and Python share, and their memory.

None of it belongs to a Python object, because threads may still be using it while the interpreter shuts down. Python
sets a struct up before any thread can see it. The `.ll` file that each class names says who writes its fields after
that.
"""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_char, c_double, c_int64, c_void_p
from typing import Any, TypeVar

import anabranch as ab

Struct = TypeVar("Struct", bound=Structure)

_LINE_BYTES = 128
"""The distance that is kept between fields that different threads write."""


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """Returns a function of CPython's C API. Those on `ctypes.pythonapi` are shared, so their types are left alone."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_calloc = python_function("PyMem_RawCalloc", c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_allocate_lock = python_function("PyThread_allocate_lock", c_void_p)
_acquire_lock = python_function("PyThread_acquire_lock", ctypes.c_int, c_void_p, ctypes.c_int)
free = python_function("PyMem_RawFree", None, c_void_p)
keep_forever = python_function("Py_IncRef", None, ctypes.py_object)


def _on_own_cache_lines(*groups: dict[str, Any]) -> list[tuple[str, Any]]:
    """Returns the fields of a struct, padded so that each group of them has cache lines to itself."""
    fields: list[tuple[str, Any]] = []
    for group in groups:
        padding = -sum(map(ctypes.sizeof, group.values())) % _LINE_BYTES
        fields += [*group.items(), (f"padding{len(fields)}", c_char * padding)]
    return fields


class SleeperStruct(Structure):
    """The state with which one thread waits for a counter. See `counter.ll`."""

    _fields_ = (
        ("lock", c_void_p),  # always held; releasing it wakes the thread
        ("next", c_void_p),
        ("calm_until", c_int64),  # no spinning before this time
    )

    def prepare(self) -> None:
        if not (lock := _allocate_lock()):
            raise exhausted()
        _acquire_lock(lock, 0)
        self.lock = lock


class CounterStruct(Structure):
    """A number that only rises, and the threads that wait for it. See `counter.ll`."""

    _fields_ = (
        ("value", c_int64),  # first, so that a bare word can be polled as a counter
        ("wanted", c_int64),  # no sleeper's target is lower
        ("sleepers", c_void_p),
        ("latch", c_int64),
    )


class ThreadStruct(Structure):
    """The state of a runner's or a worker's thread, which outlasts the thread. See `threads.ll`."""

    _fields_ = _on_own_cache_lines(
        {"doorbell": CounterStruct},
        {"alive": c_int64, "dismissed": c_int64, "id": c_int64, "scratch": c_void_p, "sleeper": SleeperStruct},
    )


class WorkerStruct(Structure):
    """A thread that helps with the commands of any queue. See `team.ll`."""

    _fields_ = _on_own_cache_lines(
        {"thread": ThreadStruct},
        {
            "offer": c_void_p,  # null, or the queue that asks for help, or the worker itself while it helps
            "slot": c_int64,
            "mask": c_void_p,  # the core that it is pinned to, if any
            "mask_bytes": c_int64,
        },
    )


class PoolStruct(Structure):
    """The workers of one device, and its count of live runners. See `threads.ll`."""

    _fields_ = (
        ("size", c_int64),  # the most threads that share a command
        ("workers", c_void_p),  # one for each slot
        ("first_worker", c_int64),  # a slot before this is always the leader's, and has no thread
        ("cores", c_int64),
        ("slot_of_core", c_void_p),
        ("runners", c_int64),
        ("latch", c_int64),
    )


class RangeStruct(Structure):
    """The unclaimed steps of one team member's share of a command. See `team.ll`."""

    _fields_ = _on_own_cache_lines({"next": c_int64, "end": c_int64})


class QueueStruct(Structure):
    """A queue's commands and its runner (`queue.ll`), and the team on its present command (`team.ll`)."""

    _fields_ = _on_own_cache_lines(
        {"thread": ThreadStruct},
        {"completed": CounterStruct},
        {"pool": c_void_p, "ranges": c_void_p},
        # The side that submits. The list begins with a finished command, or a blank one.
        {"submitted": c_int64, "reclaimed": c_int64, "oldest": c_void_p, "newest": c_void_p, "latch": c_int64},
        # The side that executes: the runner or, but for `current`, the submitting thread while the queue is idle.
        {"current": c_void_p, "sleeper": SleeperStruct, "home": c_int64, "missing": c_int64, "joined": c_int64},
        # What the team reads: its command, its size, and the limits of a chunk in steps.
        {"command": c_void_p, "team": c_int64, "least": c_int64, "most": c_int64},
        {"left": CounterStruct},  # how many of the workers that ever joined have finished
    )


class ProgramStruct(Structure):
    """A function that can be launched, and the figures that decide how to divide it. See `queue.ll`."""

    _fields_ = (
        ("entry", c_void_p),
        ("enter", c_void_p),  # null, or what each thread calls before its share of a launch
        ("leave", c_void_p),  # and after it
        ("cost_function", c_void_p),  # null, or what gives `cost` for a launch's parameters
        ("short_granule", c_int64),  # for a row that is shorter than a granule
        ("granule", c_int64),
        ("group_rows", c_int64),
        ("group_columns", c_int64),
        ("cost", c_double),  # the most nanoseconds for a unit; may be infinite
        ("pace", c_double),  # the nanoseconds for a unit at the last launch that was timed
        ("schedule", c_void_p),  # null, unless it is a tiled program
    )


class ScheduleStruct(Structure):
    """The tasks of a tiled program. See `tiles.ll`."""

    _fields_ = (
        ("stages", c_void_p),
        ("rows", c_void_p),  # four words each, as `spi.TilingDriver` gives them
        ("first_rows", c_void_p),  # one for each task, and the end of the last
        ("operands_at", c_int64),  # in scratch memory; the address of each window comes before, the first one last
        ("windows_at", c_int64),
    )


class StageStruct(Structure):
    """One launch within a tiled program. See `tiles.ll`."""

    _fields_ = (("program", c_void_p), ("params_at", c_int64), ("slots", c_int64), ("buffers", c_void_p))


class CommandStruct(Structure):
    """One launch, followed in memory by its buffers and its parameters. See `queue.ll`."""

    _fields_ = (
        ("next", c_void_p),
        ("program", c_void_p),
        ("params", c_void_p),
        ("units", c_int64),
        ("steps", c_int64),
        ("granule", c_int64),
        ("row_units", c_int64),
        ("row_steps", c_int64),
        ("bound", c_double),  # the most nanoseconds for all units
        ("buffers", c_void_p * 0),
    )


def allocate(nbytes: int) -> int:
    """Returns the address of zeroed bytes, to be given to `free`."""
    if not (address := _calloc(1, nbytes)):
        raise exhausted()
    return int(address)


def permanent(kind: type[Struct], count: int = 1) -> list[Struct]:
    """Returns adjacent zeroed structs that are never freed: a thread may touch a counter after its waiter has left."""
    size = ctypes.sizeof(kind)
    start = allocate(size * count + _LINE_BYTES)
    start += -start % _LINE_BYTES
    return [kind.from_address(start + size * index) for index in range(count)]


def exhausted() -> ab.Error:
    """Returns the error for memory or a thread that the system has refused."""
    return ab.OutOfMemoryError(
        "the system refused the memory or the thread that the cpu device needs to queue work",
        code="cpu-exhausted",
        hint="close streams that are not needed, or raise the process's limits",
    )
