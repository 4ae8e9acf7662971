"""Sound backends for faults to be planted in.

Most faults go into `sim`, without its own search for races and unset memory. Those that need gigabytes, speed, threads
or an extension go into `cpu`, through the classes whose names begin with Host.
"""

import dataclasses
import functools

from anabranch import spi
from anabranch.spi import codegen
from anabranch_cpu.backend import CpuBackend
from anabranch_cpu.driver import CpuDriver
from anabranch_cpu.programs import Kernel
from anabranch_cpu.queues import CpuQueue
from anabranch_opencl.backend import OpenClBackend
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
    target_changes = ()


class Backend(SimBackend):
    def __init__(self, name, part=None):
        self.name = name
        self.part = part if isinstance(part, type) else object
        changes = part if isinstance(part, dict) else dict(getattr(part, "target_changes", ()))
        self.target = dataclasses.replace(TARGET, **{"backend": name, "debug": False, **changes})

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


class HostQueue(CpuQueue):
    """In `cpu` a write is a copy, and a copy is a launch. Here each can be overridden alone."""

    def launch(self, program, grid, buffers, params):
        (self.launch_kernel if isinstance(program, Kernel) else super().launch)(program, grid, buffers, params)

    def launch_kernel(self, program, grid, buffers, params):
        super().launch(program, grid, buffers, params)

    def run(self, program, grid, buffers, params):
        return False  # A short launch would otherwise pass by a fault that is planted in `launch`.

    def write(self, dst, at, data):
        super().copy(dst, at, self._native.address(data), 0, data.nbytes)

    def read(self, src, at, into):
        super().copy(self._native.address(into), 0, src, at, into.nbytes)


class Borrowed(spi.Queue):
    """A queue over another's stream."""

    launch = copy = write = read = mark = wait = None

    def __init__(self, queue):
        self.launch, self.copy, self.write, self.read = queue.launch, queue.copy, queue.write, queue.read
        self.mark, self.wait, self.address = queue.mark, queue.wait, getattr(queue, "address", None)

    def close(self):
        pass


class HostDriver(CpuDriver, spi.PinningDriver, spi.ExternalStreamDriver):
    queue_class = HostQueue

    def __init__(self):
        super().__init__(1)
        self.streams = {}

    def queue(self, options):
        queue = self.queue_class(self._pool)
        self.streams[queue.address] = queue
        return queue

    def pinned(self, nbytes):
        return memoryview(bytearray(nbytes))

    def stream_handle(self, queue):
        return queue.address

    def external_queue(self, handle):
        return Borrowed(self.streams.get(handle) or self.queue(spi.QueueOptions()))


class HostCompiler(codegen.Rewriter):
    pass


class HostBackend(CpuBackend):
    def __init__(self, name, part=HostDriver):
        self.name, self.part = name, part

    def devices(self):
        (info,) = super().devices()
        return [dataclasses.replace(info, priority=-1, target=dataclasses.replace(info.target, backend=self.name))]

    def target(self, arch):
        return dataclasses.replace(super().target(arch), backend=self.name)

    def compile(self, kernel, target):
        return super().compile(self.part(kernel).run() if issubclass(self.part, HostCompiler) else kernel, target)

    def open(self, index):
        opened = (self.part if issubclass(self.part, HostDriver) else HostDriver)()
        if issubclass(self.part, HostQueue):
            opened.queue_class = self.part
        return opened


class NativeBackend(OpenClBackend):
    """For faults that need native source. A subclass may stand between the core and each launch."""

    def __init__(self, name):
        super().__init__()
        self.name = name

    def devices(self):
        info = super().devices()[0]
        return [dataclasses.replace(info, priority=-1, target=dataclasses.replace(info.target, backend=self.name))]

    def compile(self, kernel, target):
        return super().compile(kernel, dataclasses.replace(target, backend="opencl"))

    def compile_native(self, kernel, target):
        return super().compile_native(kernel, dataclasses.replace(target, backend="opencl"))

    def launch(self, launch, *args):
        launch(*args)

    def open(self, index):
        def queue(options):
            sound = sound_queue(options)
            changed = Borrowed(sound)
            changed.launch, changed.close = functools.partial(self.launch, sound.launch), sound.close
            return changed

        opened = super().open(index)
        sound_queue, opened.queue = opened.queue, queue
        return opened


def backend_with(name, part):
    if isinstance(part, type) and issubclass(part, spi.Backend):
        return part(name)
    is_host = isinstance(part, type) and issubclass(part, HostQueue | HostDriver | HostCompiler)
    return (HostBackend if is_host else Backend)(name, part)


def fault(name, rule):
    """Registers a queue, a driver, a compiler, a backend or changes to the target as the one fault of a backend."""

    def register(part):
        assert name not in FAULTS
        FAULTS[name], EXPECTED[name] = part, rule
        return part

    return register
