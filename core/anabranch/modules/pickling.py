"""A pickled kernel is a module file that holds only it. So it needs neither its source files nor `__main__`."""

from __future__ import annotations

import functools
import hashlib
import io
import weakref

from anabranch.errors import ModuleError
from anabranch.kernels import Kernel
from anabranch.modules import container
from anabranch.modules.manifest_reader import read_module
from anabranch.modules.manifest_writer import ManifestWriter
from anabranch.runtime.float_mode import in_default_mode

_NAME = "kernel"
_KEPT = 256

_sent: weakref.WeakValueDictionary[bytes, Kernel] = weakref.WeakValueDictionary()
"""The kernels that this process pickled, by the digest of their bytes."""
_received: weakref.WeakKeyDictionary[Kernel, bytes] = weakref.WeakKeyDictionary()


@in_default_mode
def flatten(kernel: Kernel) -> bytes:
    content = _received.get(kernel)
    if content is None:
        content = _write(kernel)
        _sent[hashlib.sha256(content).digest()] = kernel
    return content


@in_default_mode
def restore(content: bytes) -> Kernel:
    """Equal bytes give the same kernel, with all that it has compiled. Pickles name this function: keep it here."""
    original = _sent.get(hashlib.sha256(content).digest())
    try:
        if original is not None and _write(original) == content:
            return original
    except ModuleError:
        pass  # It has changed since, as when its native file is gone.
    _read(content)  # Racing threads each get their own result, and only then all get the one that was kept.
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
