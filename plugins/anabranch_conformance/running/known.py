"""A backend author's list of the rules that the backend is known to fail."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import pytest


class KnownFailure(NamedTuple):
    pattern: str
    reason: str
    place: str

    def covers(self, name: str) -> bool:
        """`*` stands for any text. A file covers its rules, and a rule its parameters."""
        expression = ".*".join(map(re.escape, self.pattern.split("*")))
        return re.fullmatch(rf"{expression}(::.*|\[.*)?", name) is not None


def read(path: Path) -> list[KnownFailure]:
    """Each line is a rule, and then `#` and the reason."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise pytest.UsageError(f"cannot read the known failures in {path}: {error}") from None
    entries = []
    for number, line in enumerate(lines, 1):
        pattern, reason = (part.strip() for part in f" {line}".partition(" #")[::2])
        if pattern:
            entries.append(KnownFailure(pattern, reason or "no reason given", f"{path}:{number}"))
    return entries
