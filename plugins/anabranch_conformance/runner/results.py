"""Keeps the result of each rule, applies the known failures, and skips what depends on a failed rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import pytest

from anabranch_conformance.runner.areas import AREAS, Area
from anabranch_conformance.runner.collection import Rule, put_in_order
from anabranch_conformance.runner.known_failures import KnownFailure

FAILURES = ("failed", "crashed", "hung")
_HANGS_TO_GIVE_UP = 2


@dataclass
class RuleResult:
    """The outcome of one rule, with its message and its time."""

    rule: Rule
    outcome: str = "not run"
    """One of "not run", "passed", "skipped", "blocked" by another rule, "known" to fail, and `FAILURES`."""
    message: str = ""
    seconds: float = 0.0
    capabilities: set[str] = field(default_factory=set)
    """The capabilities that the rule asked for and got."""


class ResultCollector:
    """A pytest plugin that puts the rules in order and records their results.

    It reads the extra attributes `ab_outcome`, `ab_capabilities` and `ab_device` of a report that has them.
    """

    def __init__(self, known: list[KnownFailure]) -> None:
        self.results: dict[str, RuleResult] = {}
        """The result of each rule, by pytest's node id."""
        self.devices: dict[str, dict[str, Any]] = {}
        """The description of each device that was opened, by the name under which it was asked for."""
        self.problems: list[str] = []
        """Failures that belong to no rule."""
        self.is_whole = False
        """Whether the whole suite was asked for."""
        self._known = known
        self._basic_failures: dict[str, Rule] = {}
        self._hangs: Counter[tuple[str, Area]] = Counter()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        count = len(items)
        yield
        for item, rule in put_in_order(items).items():
            self.results[item.nodeid] = RuleResult(rule)
        self.is_whole = len(items) == count and "anabranch_conformance" in config.args

    def reason_to_skip(self, nodeid: str) -> str | None:
        """Returns the earlier failure or hang that makes a rule not worth running, or None."""
        if nodeid not in self.results:
            return None
        _, spec, area, _ = self.results[nodeid].rule
        failed = self._basic_failures.get(spec)
        if failed is not None and AREAS.index(failed.area) < AREAS.index(area):
            return f"it depends on {failed.area.name}, where {failed.name} failed"
        if self._hangs[spec, area] >= (1 if area.basic else _HANGS_TO_GIVE_UP):
            return f"earlier rules of {area.name} hung"
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if reason := self.reason_to_skip(item.nodeid):
            self.results[item.nodeid].outcome = "blocked"
            pytest.skip(reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if report.nodeid in self.results:
            self._record(self.results[report.nodeid], report)
        return (yield)

    def _record(self, result: RuleResult, report: pytest.TestReport) -> None:
        result.seconds += report.duration
        result.capabilities.update(getattr(report, "ab_capabilities", ()))
        if description := getattr(report, "ab_device", None):
            self.devices[result.rule.spec] = description
        if report.failed:
            self._record_failure(result, report)
        elif report.skipped:
            result.outcome = "blocked" if result.outcome == "blocked" else "skipped"
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
            result.message = reason.removeprefix("Skipped: ")
        elif report.when == "call":
            result.outcome = "passed"

    def _record_failure(self, result: RuleResult, report: pytest.TestReport) -> None:
        rule = result.rule
        if known := next((entry for entry in self._known if entry.pattern.covers(rule)), None):
            result.outcome, result.message = "known", known.reason
            report.outcome, report.wasxfail = "skipped", known.reason
        elif result.outcome not in FAILURES:
            result.outcome, result.message = getattr(report, "ab_outcome", "failed"), report.longreprtext
            self._hangs[rule.spec, rule.area] += result.outcome == "hung"
            if rule.area.basic:
                self._basic_failures.setdefault(rule.spec, rule)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Fails a run of the whole suite if a known failure matches no rule, or only rules that pass."""
        specs = {result.rule.spec for result in self.results.values()}
        for pattern, _, place in self._known if self.is_whole else ():
            outcomes = {result.outcome for result in self.results.values() if pattern.covers(result.rule)}
            if not outcomes and any(map(pattern.is_for, specs)):
                self.problems.append(f"{place}: there is no rule {pattern.text}")
            elif "passed" in outcomes and outcomes <= {"passed", "skipped"}:
                self.problems.append(f"{place}: {pattern.text} passes, so take it off the list")
        if self.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        blocked = Counter(
            (result.rule.spec, result.message) for result in self.results.values() if result.outcome == "blocked"
        )
        for (spec, reason), count in blocked.items():
            terminalreporter.write_line(f"Not run on {spec}, {count} in all: {reason}", yellow=True)
        for problem in self.problems:
            terminalreporter.write_line(problem, red=True)
