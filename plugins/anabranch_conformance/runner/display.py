"""The output of `anabranch conformance`: progress while it runs, then failures, a table by area and the verdict."""

from __future__ import annotations

import shlex
import sys
from collections import Counter
from typing import Any

import pytest
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from anabranch_conformance.runner.results import FAILURES, ResultCollector

_MOST_SHOWN_IN_FULL = 3
"""How many of the failures in one area are printed in full."""
_COLUMNS = {
    "Passed": ("passed",),
    "Failed": FAILURES,
    "Known": ("known",),
    "Skipped": ("skipped",),
    "Not run": ("blocked", "not run"),
}


class ReportDisplay:
    """A pytest plugin that shows progress: a bar on a terminal, and otherwise a line for each area."""

    def __init__(self) -> None:
        self.collector = ResultCollector([])
        self._console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._left: Counter[str] = Counter()
        self._progress = Progress(
            TextColumn("{task.description:<20}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_interactive,
        )
        self._task = self._progress.add_task("", total=None)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        (self.collector,) = (
            each for each in session.config.pluginmanager.get_plugins() if isinstance(each, ResultCollector)
        )
        self._left.update(result.rule.area.name for result in self.collector.results.values())
        self._progress.update(self._task, total=self._left.total())
        self._progress.start()

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid not in self.collector.results:
            return
        result = self.collector.results[nodeid]
        area = result.rule.area.name
        self._left[area] -= 1
        self._progress.update(self._task, advance=1, description=area)
        if result.outcome in FAILURES:
            self._console.print(f"{result.outcome.upper()} {result.rule.name} on {result.rule.spec}", style="red")
        if self._progress.disable and not self._left[area] and result.outcome != "blocked":
            total = len(self.collector.results)
            self._console.print(f"[{total - self._left.total():>{len(str(total))}}/{total}] {area}")

    def pytest_unconfigure(self) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def show(self, report: dict[str, Any]) -> None:
        """Prints a finished report."""
        for device in report["devices"]:
            self._show_failures(device, report)
            self._console.print(f"\n{device['device']}  {device.get('name', '')}".rstrip(), style="bold")
            self._console.print(_table(device), soft_wrap=False)
            reasons = Counter((rule["outcome"], rule["message"]) for rule in device["rules"])
            for (outcome, reason), count in reasons.items():
                if label := {"skipped": "skipped", "blocked": "not run", "known": "known to fail"}.get(outcome):
                    self._console.print(f"{count:>5} {label}: {reason}")
        self._console.print()
        for problem in report["problems"]:
            self._console.print(problem, style="red")
        for device in report["devices"]:
            self._console.print(f"{device['device']} {_verdict(device, report)}.", style="bold")

    def _show_failures(self, device: dict[str, Any], report: dict[str, Any]) -> None:
        shown: Counter[str] = Counter()
        options = f"--device {_quoted(device['device'])} --seed {report['seed']} --examples {report['examples']}"
        for rule in device["rules"]:
            if rule["outcome"] in FAILURES:
                shown[rule["area"]] += 1
                if shown[rule["area"]] <= _MOST_SHOWN_IN_FULL:
                    self._console.print(f"\n=== {rule['name']} ({rule['area']})", style="bold red")
                    self._console.print(rule["message"])
                    self._console.print(f"To run it again: anabranch conformance {options} {_quoted(rule['name'])}")
        for area, count in shown.items():
            if count > _MOST_SHOWN_IN_FULL:
                self._console.print(f"\n{count - _MOST_SHOWN_IN_FULL} more failed in {area}; --json has them in full.")


def _quoted(word: str) -> str:
    """Quotes a word as one argument for this system's shell. Windows's has no single quotes."""
    quoted = shlex.quote(word)
    return '"' + word.replace('"', '""') + '"' if sys.platform == "win32" and quoted != word else quoted


def _table(device: dict[str, Any]) -> Table:
    numbers = (Column(heading, justify="right") for heading in (*_COLUMNS, "Seconds"))
    table = Table("Area", *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    total = {"name": "all", "counts": device["counts"], "seconds": sum(area["seconds"] for area in device["areas"])}
    for area in (*device["areas"], total):
        counts = [_count(area, column) for column in _COLUMNS]
        style = "red" if _count(area, "Failed") else "bold" if area is total else None
        table.add_row(area["name"], *(str(count or "") for count in counts), f"{area['seconds']:.1f}", style=style)
    return table


def _count(part: dict[str, Any], column: str) -> int:
    """Returns the number in one column of the table, for an area or a device."""
    return sum(part["counts"].get(outcome, 0) for outcome in _COLUMNS[column])


def _verdict(device: dict[str, Any], report: dict[str, Any]) -> str:
    failed, known, not_run = (_count(device, column) for column in ("Failed", "Known", "Not run"))
    if device["conforms"]:
        return "conforms"
    if failed or report["problems"]:
        return f"does not conform: {failed} failed, {not_run} not run"
    if not_run:
        return f"has no verdict: the run was stopped with {not_run} to go"
    if known:
        return f"has no failure but the {known} known"
    return "passed the chosen rules, which are only a part of the suite"
