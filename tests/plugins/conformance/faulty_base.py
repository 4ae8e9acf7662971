"""A sound backend for faults to be planted in: `sim`, without its own search for races and unset memory."""

import dataclasses

from anabranch import spi
from anabranch.spi import codegen
from anabranch_sim.backend import TARGET, SimBackend
from anabranch_sim.driver import SimDriver, SimQueue

FAULTS = {}
"""The parts of each faulty backend, by its name."""
EXPECTED = {}
"""The rule that must catch each."""


class Queue(SimQueue):
    pass


class Driver(SimDriver):
    queue_class = Queue

    def queue(self, options):
        return self.queue_class(self)


class Compiler(codegen.Rewriter):
    pass


class Backend(SimBackend):
    def __init__(self, name, part=None):
        self.name = name
        self.part = part if isinstance(part, type) else object
        changes = part if isinstance(part, dict) else {}
        self.target = dataclasses.replace(TARGET, backend=name, debug=False, **changes)

    def devices(self):
        return [spi.DeviceInfo(name=f"A device that is {self.name}", kind="gpu", target=self.target, priority=-1)]

    def compile(self, kernel, target):
        return super().compile(self.part(kernel).run() if issubclass(self.part, Compiler) else kernel, target)

    def open(self, index):
        driver = getattr(self.part, "driver_class", self.part if issubclass(self.part, Driver) else Driver)
        opened = driver(0, self.target.limits)
        if issubclass(self.part, Queue):
            opened.queue_class = self.part
        return opened


def fault(name, rule):
    """Registers a queue, a driver, a compiler or changes to the target as the one fault of a backend."""

    def register(part):
        FAULTS[name], EXPECTED[name] = part, rule
        return part

    return register
