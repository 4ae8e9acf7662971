"""The hooks that a plugin in the entry-point group `anabranch` may implement."""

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


@hookspec
def anabranch_backends() -> Iterable[Backend]:
    """The plugin's backends, whether or not they can be used on this machine."""
    return ()


@hookspec
def anabranch_function_sources() -> Iterable[FunctionSource]:
    """Where `ab.system_library` looks for a name that it does not hold itself."""
    return ()


@hookspec
def anabranch_module_loaders() -> Iterable[ModuleLoader]:
    """Readers of other kinds of file for `ab.load_module`."""
    return ()


@hookspec
def anabranch_observers() -> Iterable[Observer]:
    """Observers of the process's work."""
    return ()


@hookspec
def anabranch_commands() -> Iterable[click.Command]:
    """The plugin's subcommands of `anabranch`. Only the command line calls this, so import click inside it."""
    return ()
