"""The patterns by which the command line and a list of known failures select rules."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence

import pytest

from anabranch_conformance.runner.collection import Rule, rule_of


class RulePattern:
    """The name of a file, a rule, or a rule with its parameters, as the report or pytest prints it.

    `*` stands for any text. A file covers its rules, and a rule its parameters. "on DEVICE" may follow.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        placed = re.fullmatch(r"(.*\S)\s+on\s+([\w.:-]+)", text)
        name = placed[1] if placed else text
        self._device: str | None = placed[2].lower() if placed else None
        self.name = re.sub(r"^(?:[^\[]*[/\\])?(\w+)\.py(?=$|::)", r"\1", name)
        self._expression = re.compile(".*".join(map(re.escape, self.name.split("*"))) + r"(::.*|\[.*)?")

    def is_for(self, spec: str) -> bool:
        """Returns whether the pattern names that device, or none."""
        return self._device is None or self._device in _spellings(spec)

    def covers(self, rule: Rule) -> bool:
        """Returns whether the pattern matches the rule, its function or its file."""
        # A `*` that stood for the device would change what a pattern such as "*cpu*" has always meant.
        return self.is_exactly(rule) or (self.is_for(rule.spec) and bool(self._expression.fullmatch(rule.name)))

    def is_exactly(self, rule: Rule) -> bool:
        """Returns whether the pattern is the rule's whole name, with `*` taken literally."""
        return self.is_for(rule.spec) and self.name in (rule.name, *map(rule.name_with, _spellings(rule.spec)))


def _spellings(spec: str) -> tuple[str, str]:
    """Returns both names of a device: the report says "sim:0" of what was asked for as "sim"."""
    backend, colon, _ = spec.partition(":")
    return spec, backend if colon else f"{backend}:0"


class Selection:
    """A pytest plugin that keeps the rules which some patterns cover, or all if there are none."""

    def __init__(self, patterns: Sequence[RulePattern]) -> None:
        self._patterns = patterns

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        if self._patterns and not session.testsfailed:
            rules = {item: rule_of(item) for item in items}
            known = [rule for rule in rules.values() if rule is not None]
            chosen = {rule for pattern in self._patterns for rule in _chosen_by(pattern, known)}
            items[:] = [item for item in items if rules[item] in chosen]


def _chosen_by(pattern: RulePattern, rules: list[Rule]) -> list[Rule]:
    """Returns the rules that a pattern selects, and raises if there are none.

    An exact name comes first, since a parameter may be `*`.
    """
    if found := list(filter(pattern.is_exactly, rules)) or list(filter(pattern.covers, rules)):
        return found
    names = {rule.name if "[" in pattern.name else rule.name.partition("[")[0] for rule in rules}
    nearest = "".join(f"; the nearest is {name!r}" for name in difflib.get_close_matches(pattern.name, names, n=1))
    devices = ", ".join(dict.fromkeys(rule.spec for rule in rules))
    raise pytest.UsageError(f"there is no rule {pattern.text!r} on the devices under test ({devices}){nearest}")
