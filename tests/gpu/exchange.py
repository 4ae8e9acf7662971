"""Arrays and streams shared with CuPy and PyTorch. Each producer is slow, so a missing wait gives a wrong value."""

import gc
import time

import cupy
import numpy as np
import pytest

import anabranch as ab

SIZE = 64
SLOW_INCREMENT = """
extern "C" __global__ void slow_increment(int *a, int turns) {
    unsigned delay = 1;
    for (int k = 0; k < turns; k++) delay = delay * 69069u | 1u;
    a[threadIdx.x + 1 - (delay & 1u)] += 1;
}"""


@ab.kernel
def slow_increment(a, turns):
    delay = np.uint32(1)
    for _ in range(turns):
        delay = (delay * np.uint32(69069)) | np.uint32(1)
    a[ab.index() + 1 - int(delay & np.uint32(1))] += 1


@pytest.fixture
def turns(device):
    """Enough for the kernel to take 20 ms."""
    a = ab.zeros(SIZE, np.int32)
    slow_increment[SIZE](a, 1)
    for count in (4**power for power in range(5, 15)):
        ab.synchronize()
        start = time.perf_counter()
        slow_increment[SIZE](a, count)
        ab.synchronize()
        if time.perf_counter() - start > 0.02:
            break
    return count


class CuPy:
    def __init__(self, index):
        self.device = cupy.cuda.Device(index)
        self.upload = self.from_interface = cupy.asarray
        self.from_dlpack, self.download = cupy.from_dlpack, cupy.asnumpy
        self._kernel = cupy.RawKernel(SLOW_INCREMENT, "slow_increment")

    def new_stream(self):
        """It, and the context manager that makes it current."""
        stream = cupy.cuda.Stream(non_blocking=True)
        return stream, stream

    def adopt(self, ours):
        return cupy.cuda.Stream.from_external(ours)

    def slow_increment(self, a, turns):
        self._kernel((1,), (SIZE,), (a, np.int32(turns)))


class Named:
    def __init__(self, stream):
        self.stream = stream

    def __cuda_stream__(self):
        return 0, self.stream.cuda_stream


class PyTorch:
    def __init__(self, index):
        self.torch = torch = pytest.importorskip("torch", reason="PyTorch is not installed")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.device = torch.cuda.device(index)
        self.from_dlpack = torch.from_dlpack
        self._name = f"cuda:{index}"

    def upload(self, host):
        return self.torch.from_numpy(host).to(self._name)

    def download(self, a):
        return a.cpu().numpy()

    def from_interface(self, offer):
        # Most versions of PyTorch ignore the interface's stream.
        ab.synchronize()
        return self.torch.as_tensor(offer, device=self._name)

    def new_stream(self):
        stream = self.torch.cuda.Stream()
        return stream if hasattr(stream, "__cuda_stream__") else Named(stream), self.torch.cuda.stream(stream)

    def adopt(self, ours):
        return self.torch.cuda.stream(self.torch.cuda.ExternalStream(ours.__cuda_stream__()[1]))

    def slow_increment(self, a, turns):
        self.torch.cuda._sleep(50_000_000)
        a.add_(1)


@pytest.fixture(params=[CuPy, PyTorch])
def other(request, device):
    library = request.param(device.index)
    with library.device:
        library.slow_increment(library.upload(numbers()), 1)  # Loading code would synchronise the device.
        yield library


class Offer:
    def __init__(self, owner):
        self.owner, self.__cuda_array_interface__ = owner, owner.__cuda_array_interface__


def numbers(added=0):
    return np.arange(SIZE, dtype=np.int32) + added


def test_their_array_is_used_in_place_after_their_work(other, turns):
    with other.new_stream()[1]:
        theirs = other.upload(numbers())
        other.slow_increment(theirs, turns)
        ours = ab.from_dlpack(theirs)
        np.testing.assert_array_equal(ours.numpy(), numbers(1))
        other.slow_increment(theirs, turns)
        slow_increment[SIZE](theirs, turns)
        np.testing.assert_array_equal(other.download(theirs), numbers(3))
    del theirs
    gc.collect()
    other.upload(numbers(-9))
    np.testing.assert_array_equal(ours.numpy(), numbers(3))


@pytest.mark.parametrize("way", ["from_dlpack", "from_interface"])
@pytest.mark.parametrize("on_a_new_stream", [False, True])
def test_our_array_is_used_in_place_after_our_work(other, turns, way, on_a_new_stream):
    ours = ab.asarray(numbers())
    with other.new_stream()[1] if on_a_new_stream else other.device:
        with ab.Stream():
            slow_increment[SIZE](ours, turns)
        theirs = getattr(other, way)(ours if way == "from_dlpack" else Offer(ours))
        np.testing.assert_array_equal(other.download(theirs), numbers(1))
        assert theirs.__cuda_array_interface__["data"][0] == ours.__cuda_array_interface__["data"][0]
        del ours
        ab.full(SIZE, -9, np.int32).numpy()
        np.testing.assert_array_equal(other.download(theirs), numbers(1))


def test_the_stream_in_their_interface_is_waited_for(other, turns):
    stream, current = other.new_stream()
    with current:
        theirs = other.upload(numbers())
        other.slow_increment(theirs, turns)
        offer = Offer(theirs)
        if offer.__cuda_array_interface__["version"] < 3:  # PyTorch's names no stream.
            offer.__cuda_array_interface__ |= {"version": 3, "stream": stream.__cuda_stream__()[1]}
    np.testing.assert_array_equal(ab.asarray(offer).numpy(), numbers(1))


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_both_queue_work_on_one_stream(other, turns, whose):
    if whose == "theirs":
        stream, current = other.new_stream()
        shared = ab.Stream.from_external(stream)
    else:
        shared = ab.Stream()
        current = other.adopt(shared)
    with shared, current:
        ours = ab.asarray(numbers())
        theirs = other.from_dlpack(ours)
        for _ in range(2):
            slow_increment[SIZE](ours, turns)
            other.slow_increment(theirs, turns)
    shared.synchronize()
    np.testing.assert_array_equal(ours.numpy(), numbers(4))
