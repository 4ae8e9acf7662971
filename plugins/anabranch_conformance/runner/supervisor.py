"""Hands the rules to workers, and turns a worker's crash or hang into the failure of its rule."""

from __future__ import annotations

import queue
import time
from collections import deque
from typing import Any

import pytest

from anabranch_conformance.runner.results import ResultCollector
from anabranch_conformance.runner.worker import key_of
from anabranch_conformance.runner.worker_process import Inbox, WorkerProcess

_POLL_SECONDS = 0.25
_RULES_FOR_A_WORKER = 6
"""The fewest rules for each worker. With fewer, starting another costs more than it saves."""


class Supervisor:
    """A pytest plugin that replaces pytest's loop over the tests with a pool of workers."""

    def __init__(self, config: pytest.Config, collector: ResultCollector, workers: int, seconds: float) -> None:
        self._config = config
        self._collector = collector
        self._most_workers = workers
        self._seconds = seconds
        self._inbox: Inbox = queue.SimpleQueue()
        self._workers: list[WorkerProcess] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed or self._config.option.collectonly:
            return None
        waiting = deque(session.items)
        self._most_workers = min(self._most_workers, -(-len(waiting) // _RULES_FOR_A_WORKER))
        try:
            while waiting or self._busy():
                while waiting and self._start(waiting[0]):
                    waiting.popleft()
                if self._busy():
                    self._poll_workers()
                if session.shouldfail or session.shouldstop:
                    raise session.Failed(session.shouldfail or session.shouldstop)
            for worker in self._workers:
                worker.ask_to_exit()
            self._collector.problems += dict.fromkeys(filter(None, [each.wait_for_exit() for each in self._workers]))
        finally:
            for worker in self._workers:
                worker.kill()
        return True

    def _busy(self) -> list[pytest.Item]:
        """Returns the items that workers are running."""
        return [worker.item for worker in self._workers if worker.item is not None]

    def _basic_area(self, item: pytest.Item) -> str | None:
        """Returns the name of the item's area if that is a basic one, and otherwise None."""
        result = self._collector.results.get(item.nodeid)
        return result.rule.area.name if result is not None and result.rule.area.basic else None

    def _start(self, item: pytest.Item) -> bool:
        """Starts or skips a rule. Returns False if it must wait for a worker, or for the result of a basic rule."""
        basic_area = self._basic_area(item)
        if any(self._basic_area(other) not in (None, basic_area) for other in self._busy()):
            return False
        if self._collector.reason_to_skip(item.nodeid):
            self._config.hook.pytest_runtest_protocol(item=item, nextitem=None)  # The collector skips it.
            return True
        while len(self._workers) < self._most_workers:
            self._workers.append(WorkerProcess(self._config, self._inbox))
        idle = next((worker for worker in self._workers if worker.item is None), None)
        if idle is not None:
            idle.assign(item, key_of(item), self._seconds / 4 if basic_area else self._seconds)
        return idle is not None

    def _poll_workers(self) -> None:
        """Handles one message from a worker, and any worker that has crashed or hung."""
        # Deaths are noted first, so that a worker's last message is read before its death is blamed on a rule.
        deaths = {worker: worker.death() for worker in self._workers if worker.item is not None}
        try:
            worker, message = self._inbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            pass
        else:
            deaths.pop(worker, None)
            self._receive(worker, message)
        for worker, death in deaths.items():
            if death is not None and self._inbox.empty():
                self._report_death(worker, *death)

    def _receive(self, worker: WorkerProcess, message: dict[str, Any]) -> None:
        worker.extend_deadline()
        if "reports" in message and worker.item is not None:
            hook = self._config.hook
            reports = [hook.pytest_report_from_serializable(config=self._config, data=d) for d in message["reports"]]
            self._publish(worker, reports)
            if not message["usable"]:
                self._retire(worker)

    def _report_death(self, worker: WorkerProcess, outcome: str, details: str) -> None:
        """Fails the rule that a dead or hung worker was running, and retires the worker."""
        item = worker.item
        assert item is not None
        seconds = time.monotonic() - worker.started
        reports = [
            pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "setup"),
            pytest.TestReport(
                item.nodeid, item.location, {}, "failed", details, "call", (), seconds, ab_outcome=outcome
            ),
            pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown"),
        ]
        self._publish(worker, reports)
        self._retire(worker)

    def _retire(self, worker: WorkerProcess) -> None:
        worker.kill()
        self._workers.remove(worker)

    def _publish(self, worker: WorkerProcess, reports: list[pytest.TestReport]) -> None:
        """Hands a worker's reports to pytest's hooks, as if the rule had run in this process."""
        item, worker.item = worker.item, None
        assert item is not None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in reports:
            report.nodeid = item.nodeid
            if isinstance(report.longrepr, list):  # JSON has no tuples.
                report.longrepr = tuple(report.longrepr)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
