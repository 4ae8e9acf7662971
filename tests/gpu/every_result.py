"""A pytest plugin for a run that cannot be repeated: every test runs, and a failure is told in full at once."""

import pytest

from anabranch_conformance.running.ledger import Ledger


class _Teller:
    def __init__(self, config):
        self._config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self._config.pluginmanager.get_plugin("terminalreporter").write_line(report.longreprtext)


def pytest_configure(config):
    config.pluginmanager.register(_Teller(config))
    patch = pytest.MonkeyPatch()
    patch.setattr(Ledger, "obstacle", lambda self, nodeid: None)  # It skips all that follows a failed basic rule.
    config.add_cleanup(patch.undo)
