"""Device and pinned memory. A device address means nothing on the host, where reading it would crash."""

import bisect
import ctypes
import mmap
import os

from cupy_stand_in import state
from cupy_stand_in.state import require

IPC_PAGE = 2 << 20
_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_GUARD = 1 << 20
_MOST_JUNK = 1 << 20
_next_address = [1 << 60]
_starts, blocks = [], {}


class Block:
    """Pinned and managed memory have no `gpu`. Memory ends at pages that cannot be touched, and begins as junk."""

    is_managed = False

    def __init__(self, nbytes, gpu=None, descriptor=None):
        self.nbytes, self.gpu, self.is_live = nbytes, gpu, True
        self.is_imported = descriptor is not None
        if descriptor is None and gpu is not None and nbytes % IPC_PAGE == 0 and nbytes <= 8 * IPC_PAGE:
            descriptor = memory_file("memory")
            os.ftruncate(descriptor, nbytes + _GUARD)
        self.descriptor = descriptor
        usable = nbytes + -nbytes % mmap.PAGESIZE
        if descriptor is None:
            self.pages = mmap.mmap(-1, usable + _GUARD, mmap.MAP_PRIVATE)
        else:
            self.pages = mmap.mmap(descriptor, usable + _GUARD)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.pages))
        _libc.mprotect(start + usable, _GUARD, 0)
        self.host = start + (usable - nbytes) // 256 * 256
        if not self.is_imported:
            ctypes.memset(self.host, 0xA5, min(nbytes, _MOST_JUNK))
        self.address = self.host
        if gpu is not None:
            self.address = _next_address[0]
            _next_address[0] += usable + _GUARD
        bisect.insort(_starts, self.address)
        blocks[self.address] = self

    def free(self):
        self.is_live = False
        del blocks[self.address]
        _starts.remove(self.address)
        if self.descriptor is not None:
            os.close(self.descriptor)


def find(address):
    position = bisect.bisect_right(_starts, address)
    block = blocks[_starts[position - 1]] if position else None
    return block if block is not None and address < block.address + block.nbytes else None


def reach(address, nbytes):
    """The block that holds these bytes, or None for ordinary host memory; and where they really are."""
    block = find(address)
    if block is None:
        require(0 < address < 1 << 60, f"{address:#x} is not in live device memory")
        return None, address
    require(
        address + nbytes <= block.address + block.nbytes, f"{nbytes} bytes at {address:#x} overrun their allocation"
    )
    if block.gpu is not None:
        state.owned(block, "memory")
    return block, block.host + address - block.address


def require_live(resources):
    require(all(each is None or each.is_live for each in resources), "work ran after its memory or code was freed")


def ipc_handle(descriptor):
    return f"{os.getpid()} {descriptor} {os.fstat(descriptor).st_ino}".encode().ljust(64)


def ipc_open(handle):
    require(len(handle) == 64, "an interprocess handle has 64 bytes")
    pid, theirs, inode = map(int, handle.split())
    require(pid != os.getpid(), "a process opened its own interprocess handle")
    try:
        if os.stat(f"/proc/{pid}/fd/{theirs}").st_ino == inode:
            return os.open(f"/proc/{pid}/fd/{theirs}", os.O_RDWR)
    except OSError:
        pass
    raise state.CUDARuntimeError(400)


def memory_file(name):
    """As `os.memfd_create`, which conda-forge's Python lacks."""
    return _libc.memfd_create(name.encode(), 1)  # MFD_CLOEXEC
