"""A call that reads or writes host memory comes after the queued work that uses it, in whichever context.

The rig runs nothing until it is waited for, so a missing wait always shows.
"""

import numpy as np
import pytest
from runtime_rig import Gate, HostDriver, PlainDriver, assign, increment, make_device, numbers

import anabranch as ab


class Relay:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def copied_into():
    ab.copy(host := np.zeros(8, np.int32), numbers())
    return host


def imported():
    increment[8](ab.from_dlpack(host := np.arange(-1, 7, dtype=np.int32)))
    return host


def exported():
    host = np.from_dlpack(array := ab.zeros(8, ab.int32))
    array[...] = numbers()
    return host


def launched(host):
    assign[8](out := ab.empty(8, ab.int32), host)
    return out


def launched_twice_over(host):
    both = ab.kernel_from_source("def both(out, a, b):\n    i = ab.index()\n    out[i] = min(a[i], b[i])")
    both[8](out := ab.empty(8, ab.int32), host, host[:])
    return out


def assigned(value):
    out = ab.empty(8, ab.int32)
    out[::-1][::-1] = value
    return out


def uploaded(host):
    ab.copy(out := ab.empty(8, ab.int32), host)
    return out


READERS = {
    "asarray": ab.asarray,
    "converted": lambda host: ab.asarray(host, ab.float32),
    "in-a-list": lambda host: ab.asarray([[host]])[0, 0],
    "memoryview": lambda host: ab.asarray(memoryview(host), ab.float32),
    "dlpack": lambda host: assigned(Relay(host)),
    "from_dlpack": ab.from_dlpack,
    "full": lambda host: ab.full(8, host),
    "assign": assigned,
    "copy": uploaded,
    "launch": launched,
    "overlapping": launched_twice_over,
    "algorithm": ab.algorithms.sort,
}

WRITERS = {
    "launch": lambda host: increment[8](host),
    "copy": lambda host: ab.copy(host, ab.ones(8, ab.int32)).synchronize(),
    "strided-copy": lambda host: ab.copy(host[::-1], ab.ones(8, ab.int32)).synchronize(),
}


@pytest.fixture(params=["same", "plain", "host"])
def later(request):
    """Gives the context of the later call: that of the earlier one, or another, with or without the host's memory."""
    drivers = {"plain": PlainDriver, "host": HostDriver}
    return lambda first: first if request.param == "same" else make_device(drivers[request.param]()).context


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("driver", "write"),
    [(PlainDriver, copied_into), (HostDriver, copied_into), (HostDriver, imported), (HostDriver, exported)],
)
def test_a_read_follows_a_pending_write(driver, write, later, read):
    with make_device(driver()).context as first:
        with ab.Stream():
            host = write()
        with later(first):
            assert READERS[read](host).numpy().tolist() == list(range(8))


@pytest.mark.parametrize("write", WRITERS)
def test_a_write_follows_a_pending_read(rig, later, write):
    host = np.arange(8, dtype=np.int32)
    with ab.Stream():
        array = uploaded(host)
    with later(array.context):
        WRITERS[write](host)
    assert array.numpy().tolist() == list(range(8))
    assert host[0] == 1


def test_nothing_waits_for_work_on_other_memory_or_for_another_read(rig):
    host = np.arange(16, dtype=np.int32)
    with ab.Stream() as held:
        Gate()
        uploaded(host[:8])
        ab.copy(host[8:], numbers())
    assert ab.asarray(host[:8]).numpy().tolist() == list(range(8))
    assert not held.done
