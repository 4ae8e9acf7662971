"""All that the driver knows of operating systems: cores, memory, the calls that native code makes, and shared files."""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path

HUGE_PAGE_BYTES = 2 << 20

_LINUX = sys.platform == "linux"
_WINDOWS = sys.platform == "win32"
_ROOT = Path("/")

CAN_PIN = _LINUX
# Not `os.memfd_create`, which a Python lacks if it was built for an old C library, as conda-forge's is.
_memfd_create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None) if _LINUX else None
_MFD_CLOEXEC = 1
CAN_SHARE = _memfd_create is not None and os.path.isdir("/proc/self/fd")

_YIELD = "SwitchToThread" if _WINDOWS else "sched_yield"
_COMMON_CALLS = f"""
declare i32 @{_YIELD}()
define void @yield_core() {{
  call i32 @{_YIELD}()
  ret void
}}
"""
_CLOCK_SINCE_3_13 = """
declare i32 @PyTime_PerfCounterRaw(ptr)
define i64 @now() {
  %time = alloca i64
  call i32 @PyTime_PerfCounterRaw(ptr %time)
  %now = load i64, ptr %time
  ret i64 %now
}
"""
_CLOCK_BEFORE_3_13 = """
declare i64 @_PyTime_GetPerfCounter()
define i64 @now() {
  %now = call i64 @_PyTime_GetPerfCounter()
  ret i64 %now
}
"""
_LINUX_CALLS = """
declare i32 @sched_getcpu()
declare i32 @sched_setaffinity(i32, i64, ptr)
declare i32 @access(ptr, i32)
define i64 @current_core() {
  %core = call i32 @sched_getcpu()
  %wide = sext i32 %core to i64
  ret i64 %wide
}
define void @pin_thread(ptr %mask, i64 %bytes) {
  call i32 @sched_setaffinity(i32 0, i64 %bytes, ptr %mask)
  ret void
}
define i1 @path_exists(ptr %path) {
  %status = call i32 @access(ptr %path, i32 0)
  %exists = icmp eq i32 %status, 0
  ret i1 %exists
}
"""
# Elsewhere no thread is pinned, and no event is shared.
_OTHER_CALLS = """
define i64 @current_core() { ret i64 -1 }
define void @pin_thread(ptr %mask, i64 %bytes) { ret void }
define i1 @path_exists(ptr %path) { ret i1 false }
"""
NATIVE_CALLS = (
    _COMMON_CALLS
    + (_CLOCK_SINCE_3_13 if sys.version_info >= (3, 13) else _CLOCK_BEFORE_3_13)
    + (_LINUX_CALLS if _LINUX else _OTHER_CALLS)
)


def address_of(name: str) -> int:
    """Returns the address of a function of CPython or of the system."""
    library = ctypes.pythonapi if name.lstrip("_").startswith("Py") else ctypes.CDLL("kernel32" if _WINDOWS else None)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def processor_name() -> str:
    for line in _read(_ROOT / "proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def core_mask(core: int) -> bytes:
    """Returns the affinity mask for one core, as `pin_thread` takes it."""
    return bytes(8 * (core // 64)) + (1 << core % 64).to_bytes(8, sys.byteorder)


def core_quota() -> float:
    """Returns how many cores' worth of time the process's control groups allow. It may be infinite."""
    quotas = [math.inf]
    for folder in _control_groups("cpu"):
        version_1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.isdigit() and period.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas)


def cache_bytes() -> int:
    """Returns one thread's share of the level 2 cache, or a modest guess."""
    folder = _ROOT / f"sys/devices/system/cpu/cpu{allowed_cores()[0]}/cache/index2"
    try:
        sharers = int(_read(folder / "shared_cpu_map").replace(",", ""), 16).bit_count()
        return max((int(_read(folder / "size").removesuffix("K")) << 10) // sharers, 256 << 10)
    except (ValueError, ZeroDivisionError):
        return 512 << 10


def memory_capacity() -> int:
    """Returns the most bytes that the process could ever hold."""
    sizes = dict(line.split()[:2] for line in _read(_ROOT / "proc/meminfo").splitlines())
    if "MemTotal:" not in sizes:
        # Other systems either refuse an allocation that they cannot back, or grow their swap to fit.
        return 1 << 46
    limits = [(int(sizes["MemTotal:"]) + int(sizes.get("SwapTotal:", 0))) * 1024]
    for folder in _control_groups("memory"):
        if (limit := _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")).isdigit():
            limits.append(int(limit))
    return min(limits)


def private_pages(nbytes: int) -> mmap.mmap:
    # Windows has no fork to keep them from, and would charge for copy-on-write pages twice.
    return mmap.mmap(-1, nbytes, access=mmap.ACCESS_WRITE if _WINDOWS else mmap.ACCESS_COPY)


def allows_new_code() -> bool:
    """Whether memory that was written can be made executable. LLVM aborts the process when it cannot."""
    if _WINDOWS:
        return True
    with private_pages(mmap.PAGESIZE) as page:
        page[0] = 1
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        return not ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(len(page)), mmap.PROT_READ | mmap.PROT_EXEC)


def prefer_huge_pages(pages: mmap.mmap, start: int, nbytes: int) -> None:
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE, start, nbytes)


def wait_for_thread_exit(native_id: int) -> None:
    """Waits a moment for a thread that has left the native code to leave the system's count as well."""
    deadline = time.monotonic() + 0.05
    while os.path.exists(f"/proc/self/task/{native_id}") and time.monotonic() < deadline:
        time.sleep(20e-6)


def create_shared_file(name: str, nbytes: int) -> int:
    """Returns the descriptor of a zeroed file in memory. It has no path, so it ends with its last holder."""
    assert _memfd_create is not None
    descriptor: int = _memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    try:
        os.posix_fallocate(descriptor, 0, nbytes)  # a sparse file would fail later, with SIGBUS
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def shared_file_path(pid: int, descriptor: int) -> str:
    """Returns a path that opens another process's file, and exists only while that process holds it."""
    return f"/proc/{pid}/fd/{descriptor}"


def holds_shared_file(pid: int, descriptor: int, name: str) -> bool:
    try:
        return os.readlink(shared_file_path(pid, descriptor)).startswith(f"/memfd:{name}")
    except OSError:
        return False


@contextlib.contextmanager
def excluding_other_processes(descriptor: int) -> Iterator[None]:
    """Locks a shared file for the block. The system unlocks it if the process dies."""
    try:
        os.lockf(descriptor, os.F_LOCK, 0)
        yield
    finally:
        os.lockf(descriptor, os.F_ULOCK, 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """Yields the folders of the process's control group and its ancestors, in either version of the hierarchy."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
