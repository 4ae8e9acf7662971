"""The suite's pytest plugin: its options, the `device` fixture, and settings that make a run repeatable."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

import hypothesis
import hypothesis.configuration
import pytest

import anabranch as ab
from anabranch_conformance.runner import defaults, known_failures, worker
from anabranch_conformance.runner.collection import DEVICE_PARAMETER, collector_for, is_in_rules_folder
from anabranch_conformance.runner.results import ResultCollector
from anabranch_conformance.runner.supervisor import Supervisor
from anabranch_conformance.support import capabilities
from anabranch_conformance.support.bare_driver import BareDriver

_SPECS = pytest.StashKey[list[str]]()
_DEVICE = pytest.StashKey[ab.Device]()

_DRIVER_SETTINGS = {"POCL_WORK_GROUP_SPECIALIZATION": "0"}
"""Environment variables for drivers, set unless the user has set them.

PoCL would compile each kernel again for each shape of group, which doubles its code generation.
"""


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("anabranch conformance").addoption
    add("--device", action="append", default=[], metavar="NAME", help="may be repeated (default: every device)")
    add("--seed", type=int, default=0, metavar="N", help="the seed of generated tests (default: 0)")
    add("--examples", type=int, default=defaults.EXAMPLES, metavar="N", help="the cases for each generated test")
    add("--known-failures", type=Path, metavar="FILE", help="a list of rules that may fail, one a line")
    add("--rule-workers", type=int, metavar="N", help="how many processes run rules; 0 runs them in pytest's own")
    add(
        "--rule-timeout",
        type=float,
        default=defaults.TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="a rule that makes no progress for this long has hung",
    )


@pytest.hookimpl(tryfirst=True)  # Hypothesis's own plugin reads the seed when it is configured.
def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.examples < 1:
        raise pytest.UsageError("--examples must be at least 1")
    if not 0 < option.rule_timeout <= 1e6:
        raise pytest.UsageError("the timeout must be more than 0 seconds, and at most a million")
    config.addinivalue_line("markers", "needs(*capabilities): skip on a device that lacks one of these capabilities")
    is_worker = config.pluginmanager.has_plugin(worker.PLUGIN_NAME)
    _use_scratch_folders(config, own_cache=not is_worker)
    _configure_hypothesis(config)
    if not is_worker:
        collector = ResultCollector(known_failures.read(option.known_failures) if option.known_failures else [])
        config.pluginmanager.register(collector)
        if workers := _worker_count(config):
            config.pluginmanager.register(Supervisor(config, collector, workers, option.rule_timeout))


def _worker_count(config: pytest.Config) -> int:
    """Returns how many worker processes to start.

    There are none under a debugger or xdist, and by default none unless the installed suite was asked for.
    """
    option = config.option
    if hasattr(config, "workerinput") or any(getattr(option, name, 0) for name in ("numprocesses", "usepdb", "trace")):
        return 0
    if option.rule_workers is not None:
        return max(int(option.rule_workers), 0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, defaults.MOST_WORKERS) if option.pyargs else 0


def _use_scratch_folders(config: pytest.Config, own_cache: bool) -> None:
    """Points the caches at temporary folders, so that a run neither uses the user's nor leaves files behind."""
    if not own_cache:  # A worker may be killed, so it leaves the tidying to its supervisor.
        hypothesis.configuration.set_hypothesis_home_dir(Path(config.option.basetemp).with_name("hypothesis"))
        return
    scratch = tempfile.TemporaryDirectory(prefix="anabranch-conformance-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("ANABRANCH_CACHE_DIR", str(Path(scratch.name, "cache")))
    for name in _DRIVER_SETTINGS.keys() - os.environ.keys():
        environment.setenv(name, _DRIVER_SETTINGS[name])
    hypothesis.configuration.set_hypothesis_home_dir(Path(scratch.name, "hypothesis"))
    config.add_cleanup(scratch.cleanup)
    config.add_cleanup(environment.undo)


def _configure_hypothesis(config: pytest.Config) -> None:
    """Makes Hypothesis draw the same examples in each run with the same `--seed` and `--examples`."""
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
        config.option.hypothesis_seed = str(config.option.seed)  # It would take the number 0 for no seed.


def pytest_report_header(config: pytest.Config) -> str:
    devices = ", ".join(config.option.device) or "every available device"
    return f"anabranch {ab.__version__}: {devices}; --seed {config.option.seed} --examples {config.option.examples}"


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    return collector_for(module_path, parent) if is_in_rules_folder(module_path) else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if DEVICE_PARAMETER in metafunc.fixturenames:
        metafunc.parametrize(DEVICE_PARAMETER, _device_specs(metafunc.config))


def _device_specs(config: pytest.Config) -> list[str]:
    """Returns the names of the devices under test.

    With no device at all, "auto" makes the rules fail with the reason, where an empty list would skip them.
    """
    if _SPECS not in config.stash:
        named = dict.fromkeys(spec.strip().lower() for spec in config.option.device)
        config.stash[_SPECS] = list(named) or [str(found) for found in ab.devices()] or ["auto"]
    return config.stash[_SPECS]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds the device and the capabilities that the rule used to its report, as data that can leave a worker."""
    report = yield
    if report.when == "teardown" and (chosen := item.stash.get(_DEVICE, None)):
        vars(report)["ab_capabilities"] = sorted(capabilities.relied_on)
        vars(report)["ab_device"] = {
            "device": str(chosen),
            "backend": chosen.backend,
            "name": chosen.name,
            "kind": chosen.kind,
            "capabilities": sorted(chosen.capabilities),
            "limits": dataclasses.asdict(chosen.limits),
        }
    return report


@pytest.fixture
def device(request: pytest.FixtureRequest, _device_spec: str) -> Iterator[ab.Device]:
    """Each device under test in turn, made current. A fault that the test leaves uncollected is an error."""
    try:
        chosen = request.node.stash[_DEVICE] = ab.device(_device_spec)
        chosen.context  # noqa: B018  (It opens the device.)
    except ab.BackendUnavailableError as error:
        reason = "; ".join(filter(None, [error.message, error.note, error.hint]))
        raise pytest.fail.Exception(f"BackendUnavailableError: {reason}", pytrace=False) from None
    capabilities.relied_on.clear()
    capabilities.require(chosen, *(name for marker in request.node.iter_markers("needs") for name in marker.args))
    with chosen:
        yield chosen
        ab.synchronize(chosen)


@pytest.fixture
def bare(device: ab.Device) -> Iterator[BareDriver]:
    """The device's driver, with no core in between."""
    with contextlib.closing(BareDriver(device)) as driver:
        yield driver
