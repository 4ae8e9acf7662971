"""The entry point that pytest loads in every project. It does nothing unless the suite is asked for by name.

Other projects have their own `--device` and `--seed`, and their own Hypothesis settings.
"""

from __future__ import annotations

import pytest

PACKAGE = "anabranch_conformance"


def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    if any(PACKAGE in argument for argument in args):
        early_config.pluginmanager.import_plugin(f"{PACKAGE}.plugin")
