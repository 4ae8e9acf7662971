"""Decides whether a binary from a module file is what compiling here would give.

The disk cache's keys depend on when the library's files were written. These hold for any installation of them.
"""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

from anabranch import codegen, ir
from anabranch.frontend import Source
from anabranch.spi import Backend, Binary, Target
from anabranch.version import __version__

# A target that is named without a device cannot know these, and no code depends on them.
_DRIVER_CAPABILITIES = frozenset({"dlpack", "graphs", "interprocess", "timing"})


def find(source: Source, recipe: Callable[[], str], backend: Backend, target: Target) -> Binary | None:
    """The binary that came with the kernel for this recipe and target, if there is one."""
    return source.shipped.get(key_of(recipe(), backend, target)) if source.shipped else None


def key_of(recipe: str, backend: Backend, target: Target) -> str:
    """The key of a binary in a module file. `recipe` is the kernel's IR, or its native text and options."""
    facts = (
        (recipe, __version__, _code_generator(type(backend))),
        (target.backend, target.arch, target.toolchain, target.features, target.debug),
        (sorted(target.capabilities - _DRIVER_CAPABILITIES), sorted(target.operations)),
        (target.limits.group_size, target.limits.shared_bytes),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


@functools.cache
def _code_generator(kind: type[Backend]) -> str:
    """A digest of the source of our passes and of the backend's packages, which may change while no version does."""
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__} - {"anabranch"}
    digest = hashlib.sha256()
    for name in (ir.__name__, codegen.__name__, *sorted(packages)):
        for root in getattr(sys.modules.get(name), "__path__", ()):
            for path in sorted(Path(root).rglob("*")):
                if path.is_file() and "__pycache__" not in path.relative_to(root).parts:
                    digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
