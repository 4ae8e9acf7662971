"""Runs the suite for the command line, untouched by the pytest configuration of the folder or the environment."""

from __future__ import annotations

import contextlib
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path

import click
import pytest

from anabranch_conformance.runner import report
from anabranch_conformance.runner.collection import PACKAGE_FOLDER, rule_files
from anabranch_conformance.runner.display import ReportDisplay
from anabranch_conformance.runner.patterns import RulePattern, Selection

_PACKAGE = "anabranch_conformance"
_ISOLATION = (
    *("-c", os.devnull, f"--rootdir={PACKAGE_FOLDER}", "--noconftest", "--import-mode=importlib"),
    *("-p", "no:cacheprovider", "-p", "hypothesispytest", "-p", f"{_PACKAGE}.plugin"),
    *("--tb=short", "--color=no", "--capture=no"),
)


def run(rules: Sequence[str], options: Sequence[str], seed: int, examples: int, json_path: Path | None) -> int:
    """Runs the chosen rules, prints the report, and returns the exit status."""
    arguments = [*_ISOLATION, *options, f"--seed={seed}", f"--examples={examples}"]
    patterns = _patterns(rules)
    modules = dict.fromkeys(module for pattern in patterns for module in _modules(pattern))
    arguments += ["--pyargs", *(modules or [_PACKAGE])]
    display, output = ReportDisplay(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as environment,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        environment.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            environment.delenv(name, raising=False)
        status = pytest.main(arguments, plugins=[display, Selection(patterns)])
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise click.UsageError("no rule was chosen")
    if status == pytest.ExitCode.USAGE_ERROR:
        errors = [line.removeprefix("ERROR: ") for line in output.getvalue().splitlines() if line.startswith("ERROR")]
        raise click.UsageError("\n".join(errors))
    stopped = status == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in output.getvalue()
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not stopped:
        raise click.ClickException(f"the suite could not run:\n{output.getvalue()}")
    data = report.build(display.collector, seed, examples)
    display.show(data)
    if json_path is not None:
        json_path.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")
    return int(status)


def _patterns(words: Sequence[str]) -> list[RulePattern]:
    """Parses the command line's words. The report prints "RULE on DEVICE", which a shell makes three words."""
    return [RulePattern(text.strip()) for text in "\0".join(words).replace("\0on\0", " on ").split("\0") if words]


def _modules(pattern: RulePattern) -> list[str]:
    """Returns the modules that may hold the pattern's rules, so that pytest need not import the others."""
    start, star, _ = pattern.name.partition("::")[0].partition("*")
    files = rule_files()
    if found := [file for file in files if file == start or (star and file.startswith(start))]:
        return [f"{_PACKAGE}.{file}" for file in found]
    raise click.UsageError(f"there is no file of rules named {start + star!r}; there are {', '.join(files)}")
