"""The entry point that adds `anabranch conformance`.

Every process that lists its devices imports this module, so it is light.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from anabranch.spi import hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def anabranch_commands() -> list[click.Command]:
    from anabranch_conformance.runner.command_line import conformance

    return [conformance]
