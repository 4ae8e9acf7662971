"""The parts of errors' hints that depend on the platform."""

from __future__ import annotations

import shlex
import sys


def pip_install(requirement: str) -> str:
    """Return the command that installs a requirement, for an error's hint, quoted for the user's shell.

    The shell of Windows has no single quotes.
    """
    quoted = shlex.quote(requirement)
    return (
        f'pip install "{requirement}"' if sys.platform == "win32" and quoted != requirement else f"pip install {quoted}"
    )
