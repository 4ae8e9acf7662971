"""`ab.Module`, a registry of kernels and host callables by name."""

from __future__ import annotations

import itertools
import os
import string
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from anabranch.errors import ModuleError
from anabranch.modules.snapshots import ModuleSnapshot
from anabranch.runtime.base import forking
from anabranch.spi import FunctionSource, interrupt_safe

if TYPE_CHECKING:
    from anabranch.kernels.compiled import CompiledKernel

Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)

_COMPARED_NAMES = 1000
_COMPARED_LENGTH = 100
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_."

# One for all modules, since a cycle of imports spans several. Lookups never take it.
_changing = interrupt_safe(threading.RLock())


class Module:
    """A registry of kernels and host callables by name. Any thread may add to it or look in it at any time."""

    def __init__(self, name: str) -> None:
        self._name = _checked_name(name, "a module")
        self._functions: dict[str, Function] = {}
        self._imports: tuple[Module, ...] = ()

    @property
    def name(self) -> str:
        return self._name

    @overload
    def add(self, function: F, name: str | None = None, *, replace: bool = False) -> F: ...

    @overload
    def add(self, *, name: str | None = None, replace: bool = False) -> Callable[[F], F]: ...

    def add(self, function: Any = ..., name: str | None = None, *, replace: bool = False) -> Any:
        """Hold a kernel or host callable under `name`, or else under its own, and return it.

        As a decorator it is `@module.add`, or `@module.add(name=...)`.
        """
        if function is ...:
            return lambda function: self.add(function, name, replace=replace)
        if not callable(function):
            raise ModuleError.also(TypeError)(
                f"a module holds kernels and callables, not an object of type {type(function).__name__}",
                code="not-a-function",
                hint="write module.add(function, name), or @module.add(name=...) above a definition",
            )
        name = _checked_name(getattr(function, "__name__", None) if name is None else name, "a function")
        with _changing:
            if name in self._functions and not replace:
                raise ModuleError(
                    f"the module {self._name!r} already has a function {name!r}",
                    code="duplicate-function",
                    hint="choose another name, or pass replace=True",
                )
            self._functions[name] = function
        return function

    def import_module(self, other: Module) -> None:
        """Find in `other` the names that this module and its earlier imports lack, now and later."""
        if not isinstance(other, Module):
            message = f"only an ab.Module can be imported, not an object of type {type(other).__name__}"
            raise ModuleError.also(TypeError)(message, code="not-a-module", hint="for a file, use ab.load_module")
        with _changing:
            if any(module is self for module in other._search_order()):
                raise ModuleError(
                    f"importing {other._name!r} into {self._name!r} would make a cycle",
                    code="import-cycle",
                    hint="move what both need into a third module",
                )
            if other not in self._imports:
                self._imports += (other,)

    def get_function(self, name: str) -> Any:
        """The kernel or callable of that name, here or in an import, or else None."""
        if not isinstance(name, str):
            message = f"the name of a function is a str, not {type(name).__name__}"
            raise ModuleError.also(TypeError)(message, code="bad-name")
        found = self._functions.get(name)
        if found is not None:
            return found
        for module in self._search_order():
            found = module._find_here(name)
            if found is not None:
                return found
        return None

    def export(self, path: str | os.PathLike[str], compiled: CompiledKernel | Iterable[CompiledKernel] = ()) -> None:
        """Write the kernels and imports to one file, with these results of `kernel[grid].compile(...)`.

        If it fails, any old file stays whole.
        """
        from anabranch.modules.exporting import export

        export(self._snapshot({}), path, compiled)

    def __getitem__(self, name: str) -> Any:
        found = self.get_function(name)
        if found is None:
            raise self._miss(name)
        return found

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get_function(name) is not None

    def __iter__(self) -> Iterator[str]:
        """The present names, each once: its own in the order of adding, and then those of its imports."""
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return f"<Module {self._name!r}>"

    def _snapshot(self, taken: dict[Module, ModuleSnapshot]) -> ModuleSnapshot:
        """The module's contents. One that is imported along several paths is `taken` once."""
        if self not in taken:
            imports = [other._as_import(taken) for other in self._imports]
            taken[self] = ModuleSnapshot(self.name, self._functions.copy(), imports, bool(self._sources()))
        return taken[self]

    def _as_import(self, taken: dict[Module, ModuleSnapshot]) -> ModuleSnapshot | str:
        """The module's entry in the snapshot of one that imports it."""
        return self._snapshot(taken)

    def _sources(self) -> Sequence[FunctionSource]:
        """The plugins' sources, from which the module has further names of its own."""
        return ()

    def _problems(self) -> str | None:
        """The failures of plugins, which may explain why a name is not found."""
        return None

    def _find_here(self, name: str) -> Function | None:
        found = self._functions.get(name)
        if found is None:
            answers = (source.get_function(name) for source in self._sources())
            return next((answer for answer in answers if answer is not None), None)
        return found

    def _search_order(self) -> Iterator[Module]:
        """This module and all that it imports, depth first, each once."""
        seen, pending = set(), [self]
        while pending:
            module = pending.pop()
            if module not in seen:
                seen.add(module)
                yield module
                pending += reversed(module._imports)

    def _names(self, most: int | None = None) -> dict[str, None]:
        """The names here and in the imports, with no more than `most` from any one place."""
        names: list[str] = []
        for module in self._search_order():
            with _changing:
                names += itertools.islice(module._functions, most)
            for source in module._sources():
                names += itertools.islice(source.names(), most)
        return dict.fromkeys(names)

    def _miss(self, name: str) -> ModuleError:
        near = self._near(name)
        problems = [problem for module in self._search_order() if (problem := module._problems())]
        return ModuleError.also(KeyError)(
            f"the module {self._name!r} has no function {name!r}",
            code="no-such-function",
            note="; ".join(problems) or None,
            hint=f"did you mean {' or '.join(map(repr, near))}?" if near else "list(module) gives its names",
        )

    def _near(self, name: str) -> list[str]:
        """The names that resemble this one. Beyond a large module's first names, only one-letter typos are tried."""
        import difflib

        if len(name) > _COMPARED_LENGTH:
            return []
        candidates = self._names(_COMPARED_NAMES)
        typos = _typos(name)
        for module in self._search_order():
            candidates |= {typo: None for typo in typos if typo in module._functions}
        return difflib.get_close_matches(name, candidates, 3)


class SourcedModule(Module):
    """The module of a file that a plugin has loaded."""

    def __init__(self, name: str, source: FunctionSource) -> None:
        super().__init__(name)
        self._source = source

    def _sources(self) -> Sequence[FunctionSource]:
        return (self._source,)


def stored_module(name: str, kernels: Mapping[str, Function], imports: Iterable[Module]) -> Module:
    """A module from a file. Its imports were all made before it, so there is no cycle to look for."""
    module = Module(name)
    for key, kernel in kernels.items():
        module.add(kernel, key)
    module._imports = tuple(dict.fromkeys(imports))
    return module


def _typos(name: str) -> list[str]:
    """The names that differ from this one by one letter that was added, swapped, lost or changed."""
    found = []
    for at in range(len(name) + 1):
        start, rest = name[:at], name[at:]
        found += [start + rest[1:], start + rest[1:2] + rest[:1] + rest[2:]]
        found += [start + letter + end for letter in _NAME_CHARACTERS for end in (rest, rest[1:])]
    return found


def _checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name:
        raise ModuleError.also(ValueError if isinstance(name, str) else TypeError)(
            f"{what} needs a name, which is a str that is not empty, but it has {name!r}",
            code="bad-name",
            hint="pass name=...",
        )
    return name


@forking.in_child
def _after_fork() -> None:
    global _changing
    _changing = interrupt_safe(threading.RLock())
