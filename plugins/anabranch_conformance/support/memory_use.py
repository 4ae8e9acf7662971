"""Measures used and free memory, and skips a rule for which there is too little."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

import anabranch as ab
from anabranch_conformance.support.internals import driver_of
from anabranch_conformance.support.thresholds import SLACK

T = TypeVar("T")

_PIECE = 256 << 20


def available_bytes() -> int:
    """Returns how much memory the host can still give to this process."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(min(status[2], status[4]))
    system = _table(Path("/proc/meminfo"))
    if "MemAvailable:" not in system:
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2
    left = [system["MemAvailable:"] * 1024]
    for limit, usage, own in [
        ("memory.max", "memory.stat", "anon"),
        ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
    ]:
        with contextlib.suppress(OSError, ValueError, KeyError):  # A container may have a limit of either kind.
            left.append(int(Path("/sys/fs/cgroup", limit).read_text()) - _table(Path("/sys/fs/cgroup", usage))[own])
    return min(left)


def resident_bytes() -> int:
    """Returns how much memory this process holds, once its garbage is collected."""
    gc.collect()
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose third word is the working set
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        assert counters[2]
        return int(counters[2])
    status = Path("/proc/self/statm")
    if not status.exists():
        pytest.skip("this system does not tell how much memory a process holds")
    return int(status.read_text().split()[1]) * mmap.PAGESIZE


def _table(path: Path) -> dict[str, int]:
    """Reads a file whose lines are a name and a number. A missing file is empty."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: int(number) for name, number, *_ in map(str.split, lines)}


def memory_readings() -> dict[str, int]:
    """Returns counts of bytes that rise when memory is taken: the host's, and each process's if the system tells."""
    readings = {"the host": -available_bytes()}
    if shared := _table(Path("/proc/meminfo")).get("Shmem:"):
        readings["the host's shared memory"] = shared * 1024
    for status in Path("/proc").glob("[0-9]*/statm"):
        with contextlib.suppress(OSError, IndexError):  # It may have ended.
            readings[f"process {status.parent.name}"] = int(status.read_text().split()[1]) * mmap.PAGESIZE
    return readings


def size_past(device: ab.Device, *thresholds: int) -> int:
    """Returns a size for a buffer, past the highest of the thresholds that the device allows. Skips if it allows none.

    The device's memory may be the host's, which must have twice as much: another worker may be asking too.
    """
    limit = device.limits.allocation_bytes
    nbytes = max((threshold + SLACK for threshold in thresholds if threshold + SLACK <= limit), default=0)
    if not nbytes:
        pytest.skip(f"{device} allows only {limit:,} bytes in an allocation")
    if (left := available_bytes()) < 2 * nbytes:
        pytest.skip(f"the host lacks the memory: {2 * nbytes >> 20:,} MiB must be free, and {left >> 20:,} are")
    return nbytes


def allocated(device: ab.Device, allocate: Callable[[int], T], nbytes: int) -> T:
    """Returns `allocate(nbytes)`, for a size within the device's limit.

    Skips if the device is really short of memory.
    """
    driver, piece = driver_of(device), min(_PIECE, nbytes // 4)
    for _ in range(3):  # Another worker may hold the memory for a moment.
        try:
            return allocate(nbytes)
        except ab.OutOfMemoryError as error:
            refusal = error.message
        with contextlib.ExitStack() as held:
            try:
                for _ in range(2 * nbytes // piece):
                    held.callback(driver.free, driver.allocate(piece))
            except ab.OutOfMemoryError:
                pytest.skip(f"{device} lacks the memory: {refusal}")
    pytest.fail(f"{nbytes:,} bytes are within limits.allocation_bytes, and twice as many are free, but: {refusal}")
