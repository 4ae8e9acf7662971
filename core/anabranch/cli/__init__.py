"""The `anabranch` command.

`root` is the group, to which plugins add commands. `cache`, `demo` and `devices` are one command each, and print
through `output`. `samples` holds the demo's kernels.
"""

from anabranch.cli.root import main

__all__ = ["main"]
