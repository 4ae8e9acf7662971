"""A device for testing the core: it counts calls, fails on request, and runs work only when waited for and not gated.

The work itself is done by the cpu driver, one command at a time.
"""

import atexit
import collections
import dataclasses
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from functools import partial

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch.runtime.discovery.device_state import DeviceState, find_backend

PATIENCE = 60

_scripts = tempfile.TemporaryDirectory()
atexit.register(_scripts.cleanup)


@ab.kernel
def increment(a):
    a[ab.index()] += 1


@ab.kernel
def assign(dst, src):
    i = ab.index()
    dst[i] = src[i]


def numbers(size=8, device=None):
    return ab.asarray(np.arange(size, dtype=np.int32), device=device)


def python(script, *, env=None, background=False):
    """Run a script with `ab` and `np` imported, from a file so that it can define kernels."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False, dir=_scripts.name) as file:
        file.write("import os, sys\nimport numpy as np\nimport anabranch as ab\n" + textwrap.dedent(script))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", file.name]
    options = {"env": {**os.environ, "ANABRANCH_DEVICE": "cpu", **(env or {})}, "text": True}
    if background:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
    return subprocess.run(command, capture_output=True, timeout=PATIENCE, **options)


class Gate:
    """Holds back all later work of a stream's queue until it is opened."""

    def __init__(self, stream=None):
        self.is_open = False
        queue = (stream or ab.current_stream())._state.timeline.queue
        queue.pending.append(self)
        queue.driver.gates.append(self)

    def open(self):
        self.is_open = True

    def passed(self):
        return self.is_open


class RigMark(spi.Mark):
    def __init__(self, queue, options):
        self.queue, self.options, self.reached = queue, options, False

    def passed(self):
        self.queue.advance(self)
        return self.reached

    def wait(self, timeout):
        self.queue.driver.called("poll" if timeout == 0 else "block")
        deadline = time.monotonic() + timeout
        while not self.passed():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
        return True


class RigQueue(spi.Queue):
    def __init__(self, driver, options=None, handle=None):
        self.driver, self.options, self.handle = driver, options, handle
        self.pending = collections.deque()

    def advance(self, goal):
        with self.driver.lock:
            while not goal.reached:
                step = self.pending[0]
                if isinstance(step, RigMark) and step.queue is self:
                    step.reached = True
                elif isinstance(step, partial):
                    step()
                    self.driver.inner_queue.mark(spi.MarkOptions()).wait(PATIENCE)
                elif not step.passed():
                    return
                self.pending.popleft()

    def _defer(self, name, *args):
        self.driver.called(name)
        self.pending.append(partial(getattr(self.driver.inner_queue, name), *args))

    def launch(self, *args):
        self._defer("launch", *args)

    def copy(self, *args):
        self._defer("copy", *args)

    def write(self, *args):
        self._defer("write", *args)

    def read(self, *args):
        self._defer("read", *args)

    def mark(self, options):
        self.driver.called("mark")
        self.pending.append(RigMark(self, options))
        return self.pending[-1]

    def wait(self, mark):
        self.driver.called("wait")
        if mark.queue is not self:
            self.pending.append(mark)

    def close(self):
        assert not any(isinstance(step, partial) for step in self.pending)
        self.driver.queues.discard(self)


class PlainDriver(spi.Driver):
    """Has no extension, so the host cannot see its memory."""

    capabilities = frozenset({"float64", "int64", "small-ints", "ieee-specials", "strict-math", "atomics64"})

    def __init__(self):
        self.inner = ab.device("cpu")._state.open()
        self.inner_queue = self.inner.queue(spi.QueueOptions())
        self.lock = threading.RLock()
        self.calls = collections.Counter()
        self.hook = None
        self.gates, self.queues, self.buffers = [], set(), {}
        self.capacity = 1 << 40

    def called(self, name):
        self.calls[name] += 1
        if self.hook is not None:
            self.hook(name)

    def allocate(self, nbytes):
        self.called("allocate")
        if sum(self.buffers.values()) + nbytes > self.capacity:
            raise ab.OutOfMemoryError("the rig is full", code="out-of-memory")
        buffer = self.inner.allocate(nbytes)
        self.buffers[buffer] = nbytes
        return buffer

    def free(self, buffer):
        steps = [step for queue in list(self.queues) for step in list(queue.pending) if isinstance(step, partial)]
        assert not any(buffer in _buffers_of(step) for step in steps), "a buffer was freed while queued work uses it"
        del self.buffers[buffer]
        self.inner.free(buffer)

    def load(self, binary, abi):
        self.called("load")
        return self.inner.load(binary, abi)

    def queue(self, options):
        self.called("queue")
        queue = RigQueue(self, options)
        self.queues.add(queue)
        return queue

    def close(self):
        self.inner_queue.close()


def _buffers_of(step):
    return step.args[2] if step.func.__name__ == "launch" else [arg for arg in step.args if isinstance(arg, int)]


class HostDriver(PlainDriver, spi.AddressedDriver):
    capabilities = PlainDriver.capabilities | {"dlpack"}
    dlpack_device = (1, 0)

    def address(self, buffer):
        return buffer

    def borrow(self, address, nbytes):
        return address


class CudaLikeDriver(HostDriver, spi.ExternalStreamDriver, spi.PinningDriver):
    dlpack_device = (2, 0)

    def __init__(self):
        super().__init__()
        self.external = {}

    def stream_handle(self, queue):
        return queue.handle or id(queue)

    def external_queue(self, handle):
        return self.external.setdefault(handle, RigQueue(self, handle=handle))

    def pinned(self, nbytes):
        self.called("pinned")
        return memoryview(bytearray(nbytes))


def make_device(driver, *, without=(), **limits):
    cpu = ab.device("cpu")._state.target
    target = dataclasses.replace(
        cpu, capabilities=driver.capabilities - set(without), limits=dataclasses.replace(cpu.limits, **limits)
    )
    device = ab.Device(DeviceState(find_backend("cpu"), 0, spi.DeviceInfo(name="rig", kind="gpu", target=target)))
    device._state.driver = driver
    return device
