"""The rules that keep fusion from changing a result, by name, so that tests can switch each off and see it missed."""

from __future__ import annotations

RULES: dict[str, str] = {}
"""What each rule requires, by its name."""

switched_off: set[str] = set()
"""The names of the rules that are ignored. Only tests add any."""


class Rule:
    """A condition that a rewrite must meet."""

    def __init__(self, name: str, requirement: str) -> None:
        self.name = name
        RULES[name] = requirement

    def holds(self, condition: object) -> bool:
        return bool(condition) or self.name in switched_off
