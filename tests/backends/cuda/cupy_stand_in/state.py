"""The stand-in's GPUs, each thread's current one, and how a broken rule is reported."""

import functools
import itertools
import os
import threading
from pathlib import Path

from cupy_backends.cuda.api import runtime as real_runtime

CUDARuntimeError = real_runtime.CUDARuntimeError
FOLDER = Path(os.environ["CUPY_STAND_IN"])
INVALID_VALUE, OUT_OF_MEMORY, NOT_READY, ILLEGAL_ADDRESS, LAUNCH_FAILED = 1, 2, 600, 700, 719
PROCESSORS, THREADS_PER_PROCESSOR = 4, 2048

changed = threading.Condition(threading.RLock())
"""It guards all the state, and is notified whenever a stream has done something."""
handles = itertools.count(0x1000, 0x10)


class CUDADriverError(RuntimeError):
    """The real one asks the driver for its text."""

    def __init__(self, status):
        super().__init__(f"CUDA_ERROR {status}")
        self.status = status


class Violation(AssertionError):
    """On a GPU this would be undefined, or an error that no correct caller meets."""


def require(condition, rule):
    """A broken rule is also written down, since the caller may swallow the exception."""
    if not condition:
        with (FOLDER / "violations").open("a") as file:
            print(rule, file=file)
        raise Violation(rule)


class Gpu:
    def __init__(self, index, arch, shared_kib):
        self.index, self.arch, self.shared_bytes = index, arch, shared_kib << 10
        self.context = next(handles)
        self.total = self.free_bytes = 8 << 30
        self.is_started = False
        self.sticky = 0
        self.streams = []
        self.stack = 1024

    def resize_stacks(self, nbytes):
        """Whether there is memory for a stack of that size for each thread that the GPU can hold."""
        more = (nbytes - self.stack) * PROCESSORS * THREADS_PER_PROCESSOR
        if more > self.free_bytes:
            return False
        self.free_bytes, self.stack = self.free_bytes - more, nbytes
        return True


GPUS = [Gpu(0, 75, 64), Gpu(1, 90, 227)]
thread = threading.local()
_started_in = []


def start():
    """As in CUDA, a process that was forked after this cannot use the driver."""
    _started_in[:] = _started_in or [os.getpid()]
    if _started_in != [os.getpid()]:
        raise CUDARuntimeError(3)


def current():
    return getattr(thread, "gpu", None)


def in_context(error):
    """For a call that acts on the thread's current context, and fails once that has crashed."""

    def decorate(function):
        @functools.wraps(function)
        def checked(*args):
            require(_started_in in ([], [os.getpid()]), f"{function.__name__} was called in a forked child")
            require(current() is not None, f"{function.__name__} was called by a thread with no context")
            require(all(type(arg) in (int, bytes, str) for arg in args), f"{function.__name__} was given {args}")
            with changed:
                if current().sticky and function.__name__ != "_query":
                    raise error(current().sticky)
                return function(*args)

        return checked

    return decorate


def look_up(table, handle, what):
    require(handle in table, f"{handle:#x} is not a live {what}")
    return table[handle]


def owned(resource, what):
    require(
        resource.gpu is current(),
        f"{what} of GPU {resource.gpu.index} was used while GPU {current().index} was current",
    )
    return resource
