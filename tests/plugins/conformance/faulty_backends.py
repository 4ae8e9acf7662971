"""An anabranch plugin with the faulty backends, and a pytest plugin that runs on each only the rule that catches it."""

import ctypes
import os
import threading

import faulty_compilers  # noqa: F401
import faulty_contracts  # noqa: F401
import faulty_drivers  # noqa: F401
import faulty_thresholds  # noqa: F401
import faulty_values  # noqa: F401
from faulty_base import EXPECTED, FAULTS, Compiler, HostBackend, HostDriver, Queue, backend_with

from anabranch import spi
from anabranch_sim.backend import TARGET, SimBackend


class CrashesOnAtomics(Compiler):
    def rewrite_effect(self, old):
        if isinstance(old, spi.ir.Atomic) and old.kind == "cas":
            os.write(2, b"the driver's last words\n")
            os.abort()
        super().rewrite_effect(old)


class HangsOnReads(Queue):
    def read(self, src, at, into):
        if os.name == "posix":
            ctypes.PyDLL(None).sleep(3600)  # It holds the GIL, as a careless driver would.
        threading.Event().wait()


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
