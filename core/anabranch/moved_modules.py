"""Keeps old pickles loading. A pickle names the module in which a function or a class was defined when it was made.

When a module that defines a public name moves or goes, list its former name here.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_PUBLIC, _CODEGEN = ("anabranch",), ("anabranch.codegen",)

MOVED = {
    "anabranch.codegen.dead_code": _CODEGEN,
    "anabranch.codegen.hoisting": _CODEGEN,
    "anabranch.codegen.lowering": _CODEGEN,
    "anabranch.codegen.narrowing": _CODEGEN,
    "anabranch.codegen.simplifier": _CODEGEN,
    "anabranch.codegen.splitting": _CODEGEN,
    "anabranch.codegen.uniformity": _CODEGEN,
    "anabranch.runtime.contexts": _PUBLIC,
    "anabranch.runtime.creation": _PUBLIC,
    "anabranch.runtime.devices": (*_PUBLIC, "anabranch.runtime.discovery.device_state"),
    "anabranch.runtime.events": _PUBLIC,
    "anabranch.runtime.flows": _PUBLIC,
    "anabranch.runtime.handles.flows": _PUBLIC,
    "anabranch.runtime.lanes": _PUBLIC,
    "anabranch.runtime.pool": ("anabranch.runtime.memory.pool",),
    "anabranch.runtime.streams": _PUBLIC,
}
"""For each former module, those in which to look for its names."""


class _Finder:
    """Imports a former module. It is the last finder that Python asks, so it costs no other import anything."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        homes = [importlib.import_module(home) for home in MOVED[module.__name__]]

        def find(name: str) -> object:
            for home in () if name.startswith("_") else homes:
                if hasattr(home, name):
                    return getattr(home, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.append(_Finder())
