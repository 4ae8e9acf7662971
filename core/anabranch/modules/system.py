"""`ab.system_library`: the process's own module, which also finds the algorithms and what plugins offer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from anabranch.modules.registry import Function, Module
from anabranch.modules.snapshots import SYSTEM, ModuleSnapshot
from anabranch.runtime.discovery import plugins
from anabranch.spi import FunctionSource


class _Algorithms(FunctionSource):
    """The functions of `ab.algorithms`, which is imported at the first lookup."""

    def get_function(self, name: str) -> Function | None:
        from anabranch import algorithms

        return getattr(algorithms, name) if name in algorithms.__all__ else None

    def names(self) -> Iterable[str]:
        from anabranch import algorithms

        return algorithms.__all__


class _PluginSource(FunctionSource):
    """A plugin's source. Where it fails, the names of other plugins are still found."""

    def __init__(self, plugin: str, source: FunctionSource, failures: dict[str, str]) -> None:
        self._plugin = plugin
        self._source = source
        self._failures = failures

    def get_function(self, name: str) -> Function | None:
        try:
            return self._source.get_function(name)
        except Exception as error:
            self._note(error)
            return None

    def names(self) -> Iterable[str]:
        try:
            yield from self._source.names()
        except Exception as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        self._failures[self._plugin] = plugins.describe_failure(error)


class SystemLibrary(Module):
    """The class of `ab.system_library`."""

    def __init__(self) -> None:
        super().__init__("system")
        self._failures: dict[str, str] = {}

    def __reduce__(self) -> str:
        """Pickle it by name, since each process has its own."""
        return "system_library"

    @cached_property
    def _offered(self) -> Sequence[FunctionSource]:
        found: list[FunctionSource] = [_Algorithms()]
        offers = plugins.contributions("anabranch_function_sources", FunctionSource)  # type: ignore[type-abstract]
        for plugin, sources, problem in offers:
            found += [_PluginSource(plugin, source, self._failures) for source in sources]
            if problem:
                self._failures[plugin] = problem
        return found

    def _as_import(self, taken: dict[Module, ModuleSnapshot]) -> str:
        return SYSTEM

    def _sources(self) -> Sequence[FunctionSource]:
        return self._offered

    def _problems(self) -> str | None:
        return "; ".join(f"{plugin}: {problem}" for plugin, problem in self._failures.copy().items()) or None


system_library: Module = SystemLibrary()
