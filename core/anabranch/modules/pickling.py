"""Pickles a kernel as a module file that holds only it, so that it needs neither its source files nor `__main__`."""

from __future__ import annotations

import functools
import hashlib
import io
import weakref

from anabranch.errors import ModuleError
from anabranch.kernels import Kernel
from anabranch.modules import container
from anabranch.modules.loading import read_module
from anabranch.modules.manifest_writer import ManifestWriter
from anabranch.runtime.base.float_mode import in_default_mode

_NAME = "kernel"
_KEPT = 256

_sent: weakref.WeakValueDictionary[bytes, Kernel] = weakref.WeakValueDictionary()
"""The kernels that this process pickled, by the digest of their bytes."""
_received: weakref.WeakKeyDictionary[Kernel, bytes] = weakref.WeakKeyDictionary()
"""The bytes that each unpickled kernel came from."""


@in_default_mode
def flatten(kernel: Kernel) -> bytes:
    """The bytes that a pickle holds for a kernel."""
    content = _received.get(kernel)
    if content is None:
        content = _write(kernel)
        _sent[hashlib.sha256(content).digest()] = kernel
    return content


@in_default_mode
def restore(content: bytes) -> Kernel:
    """The kernel that a pickle holds. Equal bytes give the same kernel, with all that it has compiled.

    Pickles name this function: keep it here.
    """
    original = _sent.get(hashlib.sha256(content).digest())
    try:
        if original is not None and _write(original) == content:
            return original
    except ModuleError:
        pass  # It has changed since, as when its native file is gone.
    # Threads that miss the cache together each get a kernel of their own, and it keeps only the first.
    # So the first call fills the cache, and the second gives every thread the kernel that it kept.
    _read(content)
    return _read(content)


def _write(kernel: Kernel) -> bytes:
    writer = ManifestWriter()
    writer.module(_NAME, {_NAME: writer.kernel(kernel, {})}, [])
    return writer.pack()


@functools.lru_cache(_KEPT)
def _read(content: bytes) -> Kernel:
    name = "the pickled kernel"
    kernel: Kernel = read_module(container.unpack(io.BytesIO(content), len(content), name), name)[_NAME]
    _received[kernel] = content
    return kernel
