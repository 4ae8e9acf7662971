"""A module as plain data, which is what gets exported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SYSTEM = "system"
"""Among imports, the system library of the process that loads the file."""


@dataclass(frozen=True, eq=False)
class ModuleSnapshot:
    """The contents of a module at one moment."""

    name: str
    functions: Mapping[str, object]
    imports: Sequence[ModuleSnapshot | str]
    """Each is a module, or `SYSTEM`."""
    uses_plugins: bool
    """Whether it also finds functions through plugins."""
