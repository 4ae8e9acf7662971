"""A pytest plugin for a run that cannot be repeated: every test runs, and a failure is told in full at once."""

import pytest

from anabranch_conformance.runner.results import ResultCollector


class _FailurePrinter:
    def __init__(self, config):
        self._config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self._config.pluginmanager.get_plugin("terminalreporter").write_line(report.longreprtext)


def pytest_configure(config):
    config.pluginmanager.register(_FailurePrinter(config))
    patch = pytest.MonkeyPatch()
    # The suite would skip all that follows a failed basic rule.
    patch.setattr(ResultCollector, "reason_to_skip", lambda self, nodeid: None)
    config.add_cleanup(patch.undo)
