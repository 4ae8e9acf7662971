"""The entry point that pytest loads in every project. It adds the fixture `ab_device`, and imports nothing until used.

The suite's own plugin is loaded only when the suite is asked for by name: other projects have their own `--device`
and `--seed`, and their own Hypothesis settings.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import anabranch as ab

PACKAGE = "anabranch_conformance"


def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    if any(PACKAGE in argument for argument in args):
        early_config.pluginmanager.import_plugin(f"{PACKAGE}.plugin")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("anabranch").addoption(
        "--ab-device",
        action="append",
        default=[],
        metavar="NAME",
        help="a device for the fixture ab_device; may be repeated (default: every available device)",
    )


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "ab_device" not in metafunc.fixturenames or _chooses_its_own(metafunc):
        return
    import anabranch as ab

    # With no device at all, "auto" fails with the reason, where an empty list would skip the test.
    specs = metafunc.config.option.ab_device or [str(device) for device in ab.devices()] or ["auto"]
    metafunc.parametrize("ab_device", specs, indirect=True)


def _chooses_its_own(metafunc: pytest.Metafunc) -> bool:
    """Returns whether the test parametrizes `ab_device` itself."""
    for marker in metafunc.definition.iter_markers("parametrize"):
        names = marker.args[0] if marker.args else marker.kwargs["argnames"]
        if "ab_device" in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return True
    return False


@pytest.fixture
def ab_device(request: pytest.FixtureRequest) -> Iterator[ab.Device]:
    """Runs the test once on each anabranch device, which is current. A fault that it leaves uncollected is an error."""
    import anabranch as ab

    with ab.device(getattr(request, "param", None)) as device:
        yield device
        ab.synchronize(device)
