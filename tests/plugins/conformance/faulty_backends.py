"""An anabranch plugin with the faulty backends, and a pytest plugin that runs on each only the rule that catches it."""

import ctypes
import os
import threading

import faulty_compilers  # noqa: F401
import faulty_drivers  # noqa: F401
from faulty_base import EXPECTED, FAULTS, Backend, Compiler, Queue

from anabranch import spi
from anabranch_sim.backend import TARGET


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
    "modest": {"capabilities": frozenset()},
    "inexact": {"capabilities": TARGET.capabilities - {"strict-math", "ieee-specials"}},
    "crashing": CrashesOnAtomics,
    "hanging": HangsOnReads,
}


@spi.hookimpl
def anabranch_backends():
    return [Backend(name, part) for name, part in (FAULTS | OTHERS).items()]


def pytest_collection_modifyitems(items):
    from anabranch_conformance.running.rules import rule_of

    def is_wanted(rule):
        return rule.name in EXPECTED.values() if rule.spec == "sound" else rule.name == EXPECTED[rule.spec]

    items[:] = [item for item in items if is_wanted(rule_of(item))]
