"""Ways out that depend on the platform."""

from __future__ import annotations

import shlex
import sys


def pip_install(requirement: str) -> str:
    """The command that installs a requirement, quoted for this system's shell. Windows's has no single quotes."""
    quoted = shlex.quote(requirement)
    return (
        f'pip install "{requirement}"' if sys.platform == "win32" and quoted != requirement else f"pip install {quoted}"
    )
