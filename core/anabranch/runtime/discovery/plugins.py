"""Finds the plugins in the entry-point group `anabranch`. Each is loaded apart, so a broken one harms no other."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from anabranch.errors import hide_package
from anabranch.runtime.base import forking
from anabranch.runtime.discovery.observers import ObserverSet
from anabranch.spi import SPI_VERSION, Backend, interrupt_safe
from anabranch.spi.observers import Observer

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    import pluggy

GROUP = "anabranch"

T = TypeVar("T")


class FoundBackend(NamedTuple):
    """A backend under its own name, or what is wrong with a plugin under its entry point's name."""

    name: str
    backend: Backend | None
    problem: str | None = None


class Plugin(NamedTuple):
    """A plugin that loaded. It has a manager of its own, so that a failure in a hook has one culprit."""

    name: str
    manager: pluggy.PluginManager

    def collect(self, hook: str, kind: type[T]) -> list[T]:
        """All that the plugin's implementations of a hook return, which must be instances of `kind`."""
        found = []
        for result in getattr(self.manager.hook, hook)():
            if not isinstance(result, Iterable) or isinstance(result, str):
                raise TypeError(f"{hook}() must return a list of {kind.__name__} objects, not {result!r}")
            for item in result:
                if not isinstance(item, kind):
                    raise TypeError(f"{hook}() gave {item!r}, which is not an instance of {kind.__name__}")
                found.append(item)
        return found


class Installed(NamedTuple):
    """The plugins that were loaded, and their backends and observers."""

    plugins: tuple[Plugin, ...]
    backends: tuple[FoundBackend, ...]
    observers: tuple[Observer, ...]


_loaded: Installed | None = None
_loading = False
_lock = interrupt_safe(threading.RLock())


def discover() -> tuple[FoundBackend, ...]:
    """The backends that loaded, and then the broken plugins. No two have one name."""
    return _installed().backends


def contributions(hook: str, kind: type[T]) -> Iterator[tuple[str, list[T], str | None]]:
    """For each plugin that loaded: its name, what it returns from a hook, and the problem if that fails."""
    for plugin in _installed().plugins:
        try:
            yield plugin.name, plugin.collect(hook, kind), None
        except (Exception, SystemExit) as error:
            yield plugin.name, [], describe_failure(error)


def load(entry_points: Iterable[EntryPoint]) -> Installed:
    """Load these plugins. Where two backends have one name, the earlier keeps it."""
    plugins = []
    sound: dict[str, FoundBackend] = {}
    broken = []
    observers = []
    for entry_point in entry_points:
        try:
            plugin = _register(entry_point)
            backends = plugin.collect("anabranch_backends", Backend)  # type: ignore[type-abstract]
            _check(backends, taken=set(sound))
            observers += plugin.collect("anabranch_observers", Observer)  # type: ignore[type-abstract]
        except (Exception, SystemExit) as error:
            broken.append(FoundBackend(entry_point.name, None, describe_failure(error)))
            continue
        plugins.append(plugin)
        sound |= {backend.name: FoundBackend(backend.name, backend) for backend in backends}
    return Installed(tuple(plugins), _with_distinct_names([*sound.values(), *broken]), tuple(observers))


def _installed() -> Installed:
    global _loaded, _loading
    with _lock:
        if _loaded is None:
            if _loading:
                raise RuntimeError("a plugin may not look for backends or devices while it is being loaded")
            _loading = True
            try:
                _loaded = load(_entry_points())
            finally:
                _loading = False
            _hide_packages(_loaded)
            ObserverSet(_loaded.observers).install()
        return _loaded


def _entry_points() -> list[EntryPoint]:
    """The entry points. Ours come first, so that no other plugin takes the name of a built-in backend."""
    from importlib.metadata import entry_points

    found = entry_points(group=GROUP)
    distributions = {entry_point.dist for entry_point in found if entry_point.dist is not None}
    ours = {distribution for distribution in distributions if distribution.name == "anabranch"}
    return sorted(found, key=lambda entry_point: (entry_point.dist not in ours, entry_point.name))


def _register(entry_point: EntryPoint) -> Plugin:
    import pluggy

    from anabranch.spi import hooks

    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hooks)
    manager.register(entry_point.load(), name=entry_point.name)
    manager.check_pending()
    return Plugin(entry_point.name, manager)


def _check(backends: list[Backend], taken: set[str]) -> None:
    for backend in backends:
        name, version = getattr(backend, "name", None), getattr(backend, "spi_version", None)
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_.-]*", name) or name == "auto":
            raise ValueError(f"{name!r} cannot name a backend: use lower-case letters and digits, but not 'auto'")
        if name in taken:
            raise ValueError(f"another backend is already named {name!r}")
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"the backend {name!r} must state its spi_version, not {version!r}")
        if version > SPI_VERSION:
            raise ValueError(
                f"the backend {name!r} needs version {version} of the driver interface, "
                f"and this is version {SPI_VERSION}: upgrade anabranch"
            )
        taken.add(name)


def _hide_packages(loaded: Installed) -> None:
    """Keep errors from pointing into backends, function sources and module loaders: they work on the user's behalf."""
    modules = [type(found.backend).__module__ for found in loaded.backends if found.backend is not None]
    for plugin in loaded.plugins:
        for hook in (plugin.manager.hook.anabranch_function_sources, plugin.manager.hook.anabranch_module_loaders):
            modules += [implementation.function.__module__ for implementation in hook.get_hookimpls()]
    for module in modules:
        hide_package(str(module).partition(".")[0])


def describe_failure(error: BaseException) -> str:
    return f"the plugin is broken: {type(error).__name__}: {error}"


def _with_distinct_names(found: list[FoundBackend]) -> tuple[FoundBackend, ...]:
    named: dict[str, FoundBackend] = {}
    for entry in found:
        name = entry.name
        while name in named:
            name += " (duplicate)"
        named[name] = entry._replace(name=name)
    return tuple(named.values())


@forking.in_child
def _after_fork() -> None:
    global _lock, _loading
    _lock, _loading = interrupt_safe(threading.RLock()), False
