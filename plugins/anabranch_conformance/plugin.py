"""The suite's pytest plugin: its options, the `device` fixture, and settings that make a run repeatable."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import hypothesis
import hypothesis.configuration
import pytest

import anabranch as ab
from anabranch_conformance.capabilities import require

DEFAULT_EXAMPLES = 25
_SPECS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("anabranch conformance")
    group.addoption(
        "--device",
        action="append",
        default=[],
        metavar="NAME",
        help="a device to test; may be repeated (default: every available device)",
    )
    group.addoption("--seed", type=int, default=0, metavar="N", help="the seed of generated tests (default: 0)")
    group.addoption(
        "--examples",
        type=int,
        default=DEFAULT_EXAMPLES,
        metavar="N",
        help=f"how many examples each generated test tries (default: {DEFAULT_EXAMPLES})",
    )


@pytest.hookimpl(tryfirst=True)  # Hypothesis's own plugin reads the seed when it is configured.
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "needs(*capabilities): skip on a device that lacks one of these capabilities")
    _use_scratch_folders(config)
    _configure_hypothesis(config)


def _use_scratch_folders(config: pytest.Config) -> None:
    """A run neither trusts nor fills the user's cache of compiled kernels, and leaves no files behind."""
    scratch = tempfile.TemporaryDirectory(prefix="anabranch-conformance-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("ANABRANCH_CACHE_DIR", str(Path(scratch.name, "cache")))
    hypothesis.configuration.set_hypothesis_home_dir(Path(scratch.name, "hypothesis"))
    config.add_cleanup(scratch.cleanup)
    config.add_cleanup(environment.undo)


def _configure_hypothesis(config: pytest.Config) -> None:
    if config.option.examples < 1:
        raise pytest.UsageError("--examples must be at least 1")
    hypothesis.settings.register_profile(
        "anabranch",
        max_examples=config.option.examples,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[phase for phase in hypothesis.Phase if phase is not hypothesis.Phase.explain],
    )
    hypothesis.settings.load_profile("anabranch")
    if getattr(config.option, "hypothesis_seed", None) is None:
        config.option.hypothesis_seed = config.option.seed


def pytest_report_header(config: pytest.Config) -> str:
    devices = ", ".join(config.option.device) or "every available device"
    return f"anabranch {ab.__version__}: {devices}; --seed {config.option.seed} --examples {config.option.examples}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_device_spec" in metafunc.fixturenames:
        metafunc.parametrize("_device_spec", _device_specs(metafunc.config))


def _device_specs(config: pytest.Config) -> list[str]:
    """With no device at all, "auto" makes every rule fail with the reason, where an empty list would skip them."""
    if _SPECS not in config.stash:
        config.stash[_SPECS] = config.option.device or [str(found) for found in ab.devices()] or ["auto"]
    return config.stash[_SPECS]


@pytest.fixture
def device(request: pytest.FixtureRequest, _device_spec: str) -> Iterator[ab.Device]:
    """Each device under test in turn, made current. A fault that the test leaves uncollected is an error."""
    chosen = ab.device(_device_spec)
    for marker in request.node.iter_markers("needs"):
        require(chosen, *marker.args)
    with chosen:
        yield chosen
        ab.synchronize(chosen)
