"""Keeps `torch.compile` from tracing the library, so that each call into it is a graph break. PyTorch is not imported.

Its compiler, Dynamo, may be loaded before this library or long after. What it is told costs a launch nothing.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import CodeType, FunctionType, ModuleType
from typing import Any

_DYNAMO = "torch._dynamo"
_PACKAGE = __name__.partition(".")[0]


def hide_library() -> None:
    """Hide the library now if Dynamo is loaded, and otherwise as soon as it is."""
    if _DYNAMO not in sys.modules:
        sys.meta_path.insert(0, _Watcher())
        return
    with contextlib.suppress(Exception):  # These are PyTorch's private names, and another version may lack them.
        sys.modules[f"{_DYNAMO}.trace_rules"].add(_PACKAGE)
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]:
        hide_callees(name)


def hide_callees(module_name: str) -> None:
    """Hide all that a module's functions call too, such as drivers. It does nothing until Dynamo is loaded."""
    if _DYNAMO in sys.modules:
        with contextlib.suppress(Exception):
            frames = sys.modules[f"{_DYNAMO}.eval_frame"]
            strategy = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
            for code in _code_in(vars(sys.modules[module_name]), module_name):
                frames.set_code_exec_strategy(code, strategy)


def _code_in(members: Mapping[str, Any], module_name: str) -> Iterator[CodeType]:
    for name, member in list(members.items()):
        if type(member) in (classmethod, property):
            member = member.fget if type(member) is property else member.__func__
        if type(member) is FunctionType and member.__module__ == module_name:
            yield member.__code__
        elif issubclass(type(member), type) and (member.__module__, member.__name__) == (module_name, name):
            yield from _code_in(vars(member), module_name)


class _Watcher:
    """An import finder that only notices Dynamo. Python has no other way to hear of an import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if name == _DYNAMO else ():
            spec: Any = None if isinstance(finder, _Watcher) else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _Loader(spec.loader)
                return spec  # type: ignore[no-any-return]
        return None


class _Loader:
    """Dynamo's own loader, but for one more step at its end."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        sys.meta_path = [finder for finder in sys.meta_path if not isinstance(finder, _Watcher)]
        hide_library()
