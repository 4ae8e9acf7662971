"""Runs code in the default floating-point mode, whatever flushing or rounding the calling thread has chosen.

Python's and NumPy's arithmetic follow the thread's mode, and so would folded constants, packed arguments, a simulated
kernel, and the threads that a driver starts.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

PROBES = {"_SLIGHT": 2.0**-60, "_SUBNORMAL": 5e-324}
IS_DEFAULT = "(1.0 - _SLIGHT + _SLIGHT == 1.0 and _SUBNORMAL + _SUBNORMAL)"
"""The test as text, for generated code that has no time for a call. It needs the `PROBES` among its globals."""

_is_default: Callable[[], object] = eval(f"lambda: {IS_DEFAULT}", {"__name__": __name__, **PROBES})

_WINDOWS_CONTROLS = 0x0300_0300
"""The bits of `_controlfp` for flushing and rounding. Zero is the default for both."""
_ENVIRONMENT_BYTES = 256
"""More than any system's `fenv_t`."""


def in_default_mode(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that it runs in the default mode, and leaves the caller's mode as it was."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if _is_default():
            return function(*args, **kwargs)
        reset, restore = _switches()
        try:
            reset()
            return function(*args, **kwargs)
        finally:
            restore()

    return call


def _switches() -> tuple[Callable[[], object], Callable[[], object]]:
    """Calls that set the default mode, and the present one. They are not Python code, so Ctrl-C cannot stop one."""
    library = _library()
    if sys.platform == "win32":
        change, present = library._controlfp, library._controlfp(0, 0)
        return functools.partial(change, 0, _WINDOWS_CONTROLS), functools.partial(change, present, _WINDOWS_CONTROLS)
    present = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    library.fegetenv(present)
    return functools.partial(library.fesetenv, _default_environment()), functools.partial(library.fesetenv, present)


@functools.cache
def _library() -> Any:
    return ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)


@functools.cache
def _default_environment() -> object:
    """C's `FE_DFL_ENV`, which is a symbol on macOS and the BSDs, and the address -1 on Linux."""
    for name in ("_FE_DFL_ENV", "__fe_dfl_env"):
        if hasattr(_library(), name):
            return ctypes.cast(_library()[name], ctypes.c_void_p)
    return ctypes.c_void_p(-1)
