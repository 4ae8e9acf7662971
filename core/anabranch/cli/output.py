"""The console, the tables and the units with which the commands print."""

from __future__ import annotations

from rich import box
from rich.console import Console
from rich.table import Column, Table


def console() -> Console:
    """A console that reads nothing as markup, since names and messages come from drivers and plugins."""
    return Console(markup=False, emoji=False, highlight=False)


def table(*columns: str | Column) -> Table:
    """An empty table in the commands' style."""
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def size(nbytes: float) -> str:
    """A number of bytes in the largest binary unit that suits it."""
    for unit in ("bytes", "KiB", "MiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} GiB"
