"""The group that holds our own subcommands and those of plugins."""

from __future__ import annotations

import functools
from typing import Any

import click

from anabranch import Error, __version__
from anabranch.cli.cache import cache
from anabranch.cli.demo import demo
from anabranch.cli.devices import devices
from anabranch.runtime.discovery import plugins


class _Root(click.Group):
    """The group of all subcommands. It shows one of our errors as a message, with no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *self._plugin_commands(ctx)})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or self._plugin_commands(ctx).get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise click.ClickException("\n".join(filter(None, [error.message, error.note, error.hint]))) from error

    def _plugin_commands(self, ctx: click.Context) -> dict[str, click.Command]:
        """The plugins' commands, collected once for each run, and only if our own are not enough."""
        if __name__ not in ctx.meta:
            ctx.meta[__name__] = self._collect()
        found: dict[str, click.Command] = ctx.meta[__name__]
        return found

    def _collect(self) -> dict[str, click.Command]:
        """Ask each plugin for its commands, and warn of one that fails or whose command's name is taken."""
        warn = functools.partial(click.echo, err=True)
        found: dict[str, click.Command] = {}
        for plugin, commands, problem in plugins.contributions("anabranch_commands", click.Command):
            if problem:
                warn(f"Warning: no commands from {plugin}: {problem}")
            for command in commands:
                if not command.name or command.name in self.commands or command.name in found:
                    warn(f"Warning: the plugin {plugin} cannot add a command named {command.name!r}")
                else:
                    found[command.name] = command
        return found


main = _Root(
    "anabranch",
    commands=[cache, demo, devices],
    help="Python kernels on any CPU or GPU.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(__version__, prog_name="anabranch")(main)
