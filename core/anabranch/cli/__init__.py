"""The `anabranch` command."""

from anabranch.cli.root import main

__all__ = ["main"]
