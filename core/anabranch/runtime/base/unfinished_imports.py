"""Lets a forked child import the modules that other threads of its parent were in the middle of.

Those threads are gone, and Python leaves their locks held, so the child would wait for ever. Waiting for them before
the fork would not do: other libraries' fork hooks hold locks by then, such as `logging`'s, that an import may need.
"""

from __future__ import annotations

import copy
import functools
import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Rerun:
    """The finder and loader of one half-run module. It runs again in the same object, which others already hold."""

    def __init__(self, module: ModuleType, spec: ModuleSpec) -> None:
        self._module = module
        self._spec = spec

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._spec.name:
            return None
        spec: Any = copy.copy(self._spec)
        spec.loader = self
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: Any) -> None:
        loader = module.__spec__.loader = self._spec.loader
        assert loader is not None
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        loader.exec_module(module)


def recover() -> None:
    """Release, in a forked child, the imports and cached properties that the parent's other threads were inside."""
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) != threading.get_ident():
            locks.pop(name, None)
            _release(name)
    _renew_property_locks()


def _release(name: str) -> None:
    module = sys.modules.get(name)
    if module is None:
        return
    spec = getattr(module, "__spec__", None)
    if spec is not None and getattr(spec, "_initializing", False):
        del sys.modules[name]
        sys.meta_path = [_Rerun(module, spec), *sys.meta_path]
        return
    parent, _, child = name.rpartition(".")
    if parent in sys.modules:  # The last step of an import is to give the package its new attribute.
        vars(sys.modules[parent]).setdefault(child, module)


def _renew_property_locks() -> None:
    """Replace the locks of cached properties. Before Python 3.12 all instances share one, which may be held."""
    if sys.version_info >= (3, 12):
        return
    ours = [vars(module) for name, module in list(sys.modules.items()) if module and name.startswith("anabranch")]
    for kind in {value for names in ours for value in names.values() if issubclass(type(value), type)}:
        for member in vars(kind).values():
            if type(member) is functools.cached_property:
                member.lock = threading.RLock()  # type: ignore[attr-defined]
