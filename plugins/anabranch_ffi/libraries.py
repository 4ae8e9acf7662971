"""Shared libraries, and the functions that native code has registered, as sources of functions."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import anabranch as ab
from anabranch.spi import FunctionSource, ModuleLoader, interrupt_safe, pip_install

if TYPE_CHECKING:
    from pathlib import Path

    import tvm_ffi

_NOT_FUNCTIONS = ("_library_", "_metadata_", "_doc_")
"""The starts of the names of data that the ABI keeps under the same prefix as functions."""

_symbol_table_lock = interrupt_safe(threading.RLock())
"""The lock that TVM FFI lacks for its table of symbols, to which a library adds while it loads."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_symbol_table_lock.acquire,
        after_in_parent=_symbol_table_lock.release,
        after_in_child=_symbol_table_lock.release,
    )


class ModuleFunctions(FunctionSource):
    """The functions of one TVM FFI module. It cannot list them, so `names` tries each of `candidate_names`."""

    def __init__(self, module: tvm_ffi.Module, candidate_names: Iterable[str] = ()) -> None:
        self._module = module
        self._candidate_names = candidate_names
        self._functions: dict[str, Callable[..., Any]] = {}

    def get_function(self, name: str) -> Callable[..., Any] | None:
        if name not in self._functions:
            if not name.isprintable() or name.startswith(_NOT_FUNCTIONS):
                return None
            from anabranch_ffi.calls import ForeignFunction

            with _symbol_table_lock:
                if not self._module.implements_function(name):
                    return None
                self._functions.setdefault(name, ForeignFunction(name, self._module.get_function(name)))
        return self._functions[name]

    def names(self) -> Iterable[str]:
        return [name for name in self._candidate_names if self.get_function(name)]


class RegisteredFunctions(FunctionSource):
    """The functions that `TVMFFIEnvModRegisterSystemLibSymbol` has been given. TVM FFI cannot list them."""

    def __init__(self) -> None:
        self._library: ModuleFunctions | None = None

    def get_function(self, name: str) -> Callable[..., Any] | None:
        if self._library is None:
            if not _may_have_symbols():
                return None
            try:
                import tvm_ffi
            except ImportError:
                return None
            with _symbol_table_lock:
                self._library = self._library or ModuleFunctions(tvm_ffi.system_lib())
        return self._library.get_function(name)


def _may_have_symbols() -> bool:
    """Whether any symbol may be registered, which none is unless TVM FFI's runtime is loaded.

    Asking this saves importing `tvm_ffi`, which is slow: it brings in PyTorch.
    """
    if "tvm_ffi" in sys.modules or sys.platform != "linux":
        return True
    import ctypes

    try:
        ctypes.CDLL("libtvm_ffi.so", os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


class LibraryLoader(ModuleLoader):
    """The loader of shared libraries for `ab.load_module`."""

    def accepts(self, path: Path, head: bytes) -> bool:
        from anabranch_ffi import formats

        return formats.is_library(head)

    def load(self, path: Path) -> ModuleFunctions:
        import ctypes

        from anabranch_ffi import formats

        try:
            import tvm_ffi
        except ImportError as error:
            message = f"{path} is a shared library, and apache-tvm-ffi cannot be imported to load it: {error}"
            raise ab.ModuleError(message, code="no-tvm-ffi", hint=pip_install("anabranch[ffi]")) from None
        try:
            names = formats.candidate_names(path)
            with _symbol_table_lock:
                # This finds a missing symbol now, where a first call would end the process. It also keeps the library
                # loaded for good, as the functions that it registers need.
                ctypes.CDLL(str(path))
                # `tvm_ffi.load_module` goes by the suffix, and would refuse "lib.so.1".
                module = tvm_ffi.get_global_func("ffi.Module.load_from_file.so")(str(path), "so")
        except (OSError, RuntimeError, ValueError) as error:
            raise ab.ModuleError(f"the library {path} cannot be loaded: {error}", code="bad-library") from None
        return ModuleFunctions(module, names)
