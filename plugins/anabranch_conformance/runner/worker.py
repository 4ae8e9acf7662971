"""The worker's side: a process that runs the rules that it is sent, so that a backend can take nothing else down.

It is pytest, with the supervisor's own arguments. Each message, in either direction, is one line of JSON.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import json
import os
import sys
from typing import Any

import pytest

import anabranch as ab
from anabranch_conformance.runner.collection import rule_of
from anabranch_conformance.support import heartbeat

PLUGIN_NAME = "anabranch-worker"


def key_of(item: pytest.Item) -> str:
    """Returns the name by which the supervisor and its workers know an item."""
    return f"{item.path}::{item.nodeid.partition('::')[2]}"


class RuleServer:
    """A pytest plugin that runs each rule named on standard input, and writes its reports to standard output."""

    __name__ = PLUGIN_NAME

    def __init__(self) -> None:
        # Whatever a driver prints goes to the log, where the supervisor finds it after a crash.
        self._requests = os.fdopen(os.dup(0), encoding="utf-8")
        self._replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._reports: list[pytest.TestReport] = []

    def _send(self, **message: Any) -> None:
        try:
            print(json.dumps(message, default=repr), file=self._replies, flush=True)
        except OSError:  # The supervisor was killed, and a long rule would go on for nobody.
            os._exit(1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.xmlpath = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Silences the terminal reporter, since the supervisor reports.

        It stays, as it holds the options for tracebacks.
        """
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter is not None:
            reporter._tw._file = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {key_of(item): item for item in session.items}
        config = session.config
        for request in map(json.loads, self._requests):
            item, self._reports = items[request["key"]], []
            heartbeat.start(request["seconds"], functools.partial(self._send, alive=True))
            # The next rule is not known, so all fixtures but the session's are torn down.
            config.hook.pytest_runtest_protocol(item=item, nextitem=session)
            usable = not any(report.failed for report in self._reports) or not _has_lost_its_device(item)
            heartbeat.stop()
            reports = [config.hook.pytest_report_to_serializable(config=config, report=each) for each in self._reports]
            self._send(reports=reports, usable=usable)
        return True


def _has_lost_its_device(item: pytest.Item) -> bool:
    """Clears any fault that a failed rule left behind, and returns whether the device would fail every later rule."""
    rule = rule_of(item)
    try:
        with contextlib.suppress(ab.KernelError):
            ab.synchronize(rule.spec if rule else None)
    except Exception:
        return True
    return False


if __name__ == "__main__":
    faulthandler.enable()
    # Running this module has imported the package, which pytest would warn of.
    options = ["--capture=sys", "-Wignore::pytest.PytestAssertRewriteWarning"]
    status = pytest.main([*sys.argv[1:], *options], plugins=[RuleServer()])
    sys.exit(0 if status == pytest.ExitCode.TESTS_FAILED else status)
