"""Faults that crash or hang the process, for the tests of the runner."""

import ctypes
import os
import threading

from anabranch import spi
from faulty_backends.base import Compiler, Queue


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
