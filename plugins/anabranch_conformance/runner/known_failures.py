"""A backend author's list of the rules that the backend is known to fail."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from anabranch_conformance.runner.patterns import RulePattern


class KnownFailure(NamedTuple):
    """One line of the list. `place` is its file and line number."""

    pattern: RulePattern
    reason: str
    place: str


def read(path: Path) -> list[KnownFailure]:
    """Reads a list. Each line is a pattern, and then `#` and the reason."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise pytest.UsageError(f"cannot read the known failures in {path}: {error}") from None
    entries = []
    for number, line in enumerate(lines, 1):
        pattern, reason = _split(f" {line}")
        if pattern:
            entries.append(KnownFailure(RulePattern(pattern), reason or "no reason given", f"{path}:{number}"))
    return entries


def _split(line: str) -> tuple[str, str]:
    """Splits a line into its pattern and its reason. A `#` between brackets is part of a parameter."""
    marks = [match.start() for match in re.finditer(r"\s#|$", line)]
    end = next((at for at in marks if line.count("[", 0, at) == line.count("]", 0, at)), marks[0])
    return line[:end].strip(), line[end + 2 :].strip()
