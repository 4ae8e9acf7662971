"""`anabranch cache`: shows or empties the disk cache of compiled kernels."""

from __future__ import annotations

import click

from anabranch.cli.output import size
from anabranch.runtime.cache import disk_cache


@click.group()
def cache() -> None:
    """Look at or empty the cache of compiled kernels."""


@cache.command()
def info() -> None:
    """Show where the cache is, and how full."""
    click.echo(f"Folder:   {click.format_filename(disk_cache.folder())}")
    click.echo(f"Contents: {_summary(disk_cache.entries())}")
    click.echo(f"Limit:    {size(disk_cache.LIMIT_BYTES)}")


@cache.command()
def clear() -> None:
    """Remove every entry. Other files in the folder are left alone."""
    found = set(disk_cache.entries())
    click.echo(f"Removed {_summary(disk_cache.clear())}.")
    left = [entry for entry in disk_cache.entries() if entry in found]
    if left:
        raise click.ClickException(f"could not remove {_summary(left)} from {disk_cache.folder()}")


def _summary(entries: list[disk_cache.Entry]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries)} {noun} ({size(sum(entry.nbytes for entry in entries))})"
