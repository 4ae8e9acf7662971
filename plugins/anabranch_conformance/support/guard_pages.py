"""Host arrays that border on a page which may not be touched, so that even a stray read ends the process."""

from __future__ import annotations

import ctypes
import mmap
import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


def beside_guard_page(data: NDArray[Any], side: Literal["start", "end"]) -> NDArray[Any]:
    """Returns a copy of `data` whose first or last byte is next to a guard page."""
    page = mmap.PAGESIZE
    padded = data.nbytes + -data.nbytes % page
    whole = np.frombuffer(mmap.mmap(-1, padded + 2 * page), np.uint8)
    for start in (0, page + padded):
        if not _forbid(ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(page)):
            raise OSError("a guard page could not be made")
    first = page if side == "start" else page + padded - data.nbytes
    copy = whole[first : first + data.nbytes].view(data.dtype).reshape(data.shape)
    copy[...] = data
    return copy


def _forbid(address: ctypes.c_void_p, nbytes: ctypes.c_size_t) -> bool:
    """Makes memory inaccessible, and returns whether that worked."""
    if sys.platform == "win32":
        no_access = 1
        return bool(ctypes.CDLL("kernel32").VirtualProtect(address, nbytes, no_access, ctypes.byref(ctypes.c_ulong())))
    return not ctypes.CDLL(None).mprotect(address, nbytes, 0)
