"""Backends with one fault each, which show that the rules catch what they claim to.

`base` has the sound backends, and each other module plants one class of faults in them. This module is an anabranch
plugin that offers them all, and a pytest plugin that runs on each only the rule that must catch it.
"""

from anabranch import spi
from anabranch_sim.backend import TARGET, SimBackend
from faulty_backends import compilers, contracts, drivers, thresholds, values  # noqa: F401
from faulty_backends.base import EXPECTED, FAULTS, HostBackend, HostDriver, backend_with
from faulty_backends.fatal import CrashesOnAtomics, HangsOnReads

OTHERS = {
    "sound": None,
    "sound-host": HostDriver,
    "modest": {"capabilities": frozenset()},
    "inexact": {"capabilities": TARGET.capabilities - {"strict-math", "ieee-specials"}},
    "crashing": CrashesOnAtomics,
    "hanging": HangsOnReads,
}


@spi.hookimpl
def anabranch_backends():
    return [backend_with(name, part) for name, part in (FAULTS | OTHERS).items()]


def sound_twin(name):
    """The backend that a faulty one would be without its fault."""
    backend = backend_with(name, FAULTS[name])
    return (
        "sound" if isinstance(backend, SimBackend) else "sound-host" if isinstance(backend, HostBackend) else "opencl"
    )


def pytest_collection_modifyitems(config, items):
    from anabranch_conformance.runner.collection import rule_of

    chosen = [name for name in config.option.device if name in EXPECTED]
    wanted = {(spec, EXPECTED[name]) for name in chosen for spec in (name, sound_twin(name))}
    items[:] = [item for item in items if (rule := rule_of(item)) and (rule.spec, rule.name) in wanted]
