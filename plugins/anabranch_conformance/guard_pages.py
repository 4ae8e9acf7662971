"""Host arrays that border on a page which may not be touched, so that even a stray read ends the process."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

AVAILABLE = os.name == "posix"


def beside_guard_page(data: NDArray[Any], side: Literal["start", "end"]) -> NDArray[Any]:
    """A copy whose first or last byte is next to such a page."""
    page = mmap.PAGESIZE
    room = data.nbytes + -data.nbytes % page
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    for start in (0, page + room):
        if libc.mprotect(ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(page), 0):
            raise OSError(ctypes.get_errno(), "a guard page could not be made")
    first = page if side == "start" else page + room - data.nbytes
    copy = whole[first : first + data.nbytes].view(data.dtype).reshape(data.shape)
    copy[...] = data
    return copy
