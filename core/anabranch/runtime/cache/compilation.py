"""Compiles IR to a backend's binary, unless the disk cache has it."""

from __future__ import annotations

import dataclasses
import functools
import os
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator

from anabranch import codegen, ir
from anabranch.codegen import Target
from anabranch.errors import user_site
from anabranch.runtime.base import backend_errors, forking, reporting
from anabranch.spi import Backend, Binary, interrupt_safe
from anabranch.spi.observers import Compiled
from anabranch.version import __version__

_IMPORTED_NS = time.time_ns()
_CODE_LENGTH = struct.Struct("<Q")


class _Build:
    """One compilation, shared by the threads that want the same binary at the same time."""

    def __init__(self) -> None:
        self.lock = interrupt_safe(threading.Lock())
        self.binary: Binary | None = None


_builds: weakref.WeakValueDictionary[str, _Build] = weakref.WeakValueDictionary()
_builds_lock = interrupt_safe(threading.Lock())


def compile_kernel(kernel: ir.Kernel, backend: Backend, target: Target) -> Binary:
    """The binary for a kernel that no pass has touched yet."""
    text = ir.to_text(kernel, debug=target.debug)
    return compile_cached(
        text, backend, target, lambda: backend.compile(codegen.prepare(kernel, target), target), name=kernel.name
    )


def compile_cached(
    text: str, backend: Backend, target: Target, build: Callable[[], Binary], *, name: str = "native source"
) -> Binary:
    """The binary that `build` makes, cached under `text`, which describes all of its input.

    Threads that ask for it at once share one compile.
    """
    from anabranch.runtime.cache import disk_cache

    start, cached = time.perf_counter(), True
    key = disk_cache.key_of(text, _describe(target), backend.name, _fingerprint(type(backend)))
    with _builds_lock:
        shared = _builds.setdefault(key, _Build())
    with shared.lock:
        if shared.binary is None:
            stored = disk_cache.load(key)
            if stored is None:
                with backend_errors.using_toolchain(backend.name):
                    shared.binary, cached = build(), False
                disk_cache.store(key, _pack(shared.binary))
            else:
                shared.binary = _unpack(stored)
    if reporting.is_wanted():
        origin = reporting.origin(user_site())
        reporting.posted.append(Compiled(name, backend.name, cached, start, time.perf_counter(), origin))
        reporting.deliver()
    return shared.binary


def _pack(binary: Binary) -> bytes:
    return _CODE_LENGTH.pack(len(binary.code)) + binary.code + binary.source.encode(errors="surrogatepass")


def _unpack(stored: bytes) -> Binary:
    end = _CODE_LENGTH.size + _CODE_LENGTH.unpack_from(stored)[0]
    return Binary(code=stored[_CODE_LENGTH.size : end], source=stored[end:].decode(errors="surrogatepass"))


def _describe(target: Target) -> str:
    """Text that is the same in every process for targets that get the same code."""
    target = dataclasses.replace(target, limits=dataclasses.replace(target.limits, allocation_bytes=0))
    return repr([sorted(value) if isinstance(value, frozenset) else value for value in vars(target).values()])


@functools.cache
def _fingerprint(kind: type[Backend]) -> str:
    """Text that changes with the source of the code generator: ours, and that of the backend's packages."""
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__} - {"anabranch", "abc", "builtins"}
    stamps = sorted(stamp for name in (*packages, ir.__name__, codegen.__name__) for stamp in _stamps(name))
    # After an edit, this process may still run the old source, so its code is of no use to another.
    edited = any(_IMPORTED_NS <= changed <= time.time_ns() for _, _, changed in stamps)
    return repr((__version__, kind.__module__, kind.__qualname__, stamps, edited and _IMPORTED_NS))


def _stamps(module_name: str) -> Iterator[tuple[str, int, int]]:
    """The name, size and time of change of each file of a module or package."""
    module = sys.modules.get(module_name)
    paths = [path for root in getattr(module, "__path__", ()) for path in _files(root)]
    for path in paths or [getattr(module, "__file__", None) or ""]:
        try:
            status = os.stat(path)
        except OSError:
            continue
        yield os.path.basename(path), status.st_size, status.st_mtime_ns


def _files(root: str) -> Iterator[str]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (os.path.join(parent, name) for name in names)


@forking.in_child
def _after_fork() -> None:
    global _builds, _builds_lock
    _builds, _builds_lock = weakref.WeakValueDictionary(), interrupt_safe(threading.Lock())
