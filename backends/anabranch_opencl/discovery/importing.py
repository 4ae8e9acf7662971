"""Imports PyOpenCL so that it works for a user who has no cache folder, as in many containers."""

from __future__ import annotations

import importlib
import os

_NO_CACHE = "PYOPENCL_NO_CACHE"


def import_pyopencl() -> None:
    """Import PyOpenCL, with its cache turned off if the folder cannot be written.

    It keeps a stub on disk for each kernel, and raises if it cannot, unless it is told at import to keep none.
    """
    must_tell = _NO_CACHE not in os.environ and not _can_keep_stubs()
    if must_tell:
        os.environ[_NO_CACHE] = "1"
    try:
        importlib.import_module("pyopencl")
    finally:
        if must_tell:
            del os.environ[_NO_CACHE]


def _can_keep_stubs() -> bool:
    import platformdirs

    folder = platformdirs.user_cache_path("pytools", "pytools")
    nearest = next((each for each in (folder, *folder.parents) if os.path.exists(each)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)
