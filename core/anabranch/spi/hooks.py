"""The hooks that a plugin may implement.

A plugin is a module in the entry-point group `anabranch`, with functions that `hookimpl` marks. Each plugin is loaded
apart: one that fails to import, exits, misspells a hook, or gives a backend a name that is taken shows in
`ab.backends()` with its error, and harms nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

from anabranch.spi.driver import Backend
from anabranch.spi.functions import FunctionSource, ModuleLoader
from anabranch.spi.observers import Observer

if TYPE_CHECKING:
    import click

hookspec = pluggy.HookspecMarker("anabranch")
hookimpl = pluggy.HookimplMarker("anabranch")
"""The decorator that marks a function of a plugin as its implementation of the hook of the same name."""


@hookspec
def anabranch_backends() -> Iterable[Backend]:
    """The plugin's backends, whether or not they can be used on this machine."""
    return ()


@hookspec
def anabranch_function_sources() -> Iterable[FunctionSource]:
    """The sources in which `ab.system_library` looks for a name that it does not hold itself."""
    return ()


@hookspec
def anabranch_module_loaders() -> Iterable[ModuleLoader]:
    """The plugin's readers of other kinds of file for `ab.load_module`."""
    return ()


@hookspec
def anabranch_observers() -> Iterable[Observer]:
    """The plugin's observers of the process's work. It is called once, when plugins load."""
    return ()


@hookspec
def anabranch_commands() -> Iterable[click.Command]:
    """The plugin's subcommands of `anabranch`. Only the command line calls this, so import click inside it."""
    return ()
