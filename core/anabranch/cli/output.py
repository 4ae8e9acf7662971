"""How the commands print."""

from __future__ import annotations

from rich import box
from rich.console import Console
from rich.table import Column, Table


def console() -> Console:
    """Names and messages come from drivers and plugins, so nothing in them is read as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def table(*columns: str | Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} GiB"
