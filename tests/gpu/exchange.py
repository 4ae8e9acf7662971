"""Arrays and streams shared with CuPy and PyTorch. Each producer is slow, so a missing wait gives a wrong value."""

import contextlib
import gc

import cupy
import numpy as np
import pytest
from cupy.cuda import runtime
from hand_written import Kernel

import anabranch as ab
from anabranch_conformance.support.slow_kernels import iterations_for, late_index

SIZE = 64
SECONDS = 0.02
SLOW_SUCCESSORS = """
extern "C" __global__ void slow_successors(int *dst, const int *src, int iterations, unsigned zero) {
    unsigned state = threadIdx.x;
    for (int k = 0; k < iterations; k++) state = (state * 69069u + 1u) ^ (state >> 7);
    dst[threadIdx.x] = src[threadIdx.x + (state & zero)] + 1;
}"""
_calibrated = {}


@ab.kernel
def slow_increment(a, iterations, zero=0):
    a[late_index(iterations, zero)] += 1


def calibrated(name, launch):
    """The iterations that make a launch slow. This also loads its code, which may synchronise the device."""

    def run(iterations):
        launch(iterations)
        runtime.deviceSynchronize()

    run(1)
    if name not in _calibrated:
        _calibrated[name] = iterations_for(SECONDS, run)
    return _calibrated[name]


@pytest.fixture
def iterations(device):
    a = ab.zeros(SIZE, np.int32)
    runtime.setDevice(device.index)
    return calibrated("ours", lambda iterations: slow_increment[SIZE](a, iterations))


class CuPy:
    def __init__(self, device):
        self.device = cupy.cuda.Device(device.index)
        self.upload = self.from_interface = cupy.asarray
        self.from_dlpack, self.download = cupy.from_dlpack, cupy.asnumpy
        self._kernel = Kernel(device, SLOW_SUCCESSORS, "slow_successors")

    def new_stream(self):
        """It, and the context manager that makes it current."""
        stream = cupy.cuda.Stream(non_blocking=True)
        return stream, stream

    def adopt(self, ours):
        return cupy.cuda.Stream.from_external(ours)

    def slow_successors(self, dst, src, iterations):
        current = dst.__cuda_array_interface__["stream"]
        self._kernel.bound((1,), (SIZE,), (dst, src, np.int32(iterations), np.uint32(0)), current)()


class Named:
    def __init__(self, stream):
        self.stream = stream

    def __cuda_stream__(self):
        return 0, self.stream.cuda_stream


class PyTorch:
    def __init__(self, device):
        self.torch = torch = pytest.importorskip("torch", reason="PyTorch is not installed")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.device = torch.cuda.device(device.index)
        self.from_dlpack = torch.from_dlpack
        self._name = str(device)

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
        self._adopted = ours
        return self.torch.cuda.stream(self.torch.cuda.ExternalStream(ours.__cuda_stream__()[1]))

    def slow_successors(self, dst, src, iterations):
        self.torch.cuda._sleep(16 * iterations)
        self.torch.add(src, 1, out=dst)


@pytest.fixture(params=[CuPy, PyTorch])
def other(request, device):
    library = request.param(device)
    with library.device:
        a = library.upload(numbers())
        library.iterations = calibrated(request.param, lambda iterations: library.slow_successors(a, a, iterations))
        yield library


class Offer:
    def __init__(self, owner):
        self.owner, self.__cuda_array_interface__ = owner, owner.__cuda_array_interface__


def numbers(added=0):
    return np.arange(SIZE, dtype=np.int32) + added


def test_their_array_is_used_in_place_after_their_work(other, iterations):
    with other.new_stream()[1]:
        theirs = other.upload(numbers())
        other.slow_successors(theirs, theirs, other.iterations)
        ours = ab.from_dlpack(theirs)
        np.testing.assert_array_equal(ours.numpy(), numbers(1))
        other.slow_successors(theirs, theirs, other.iterations)
        slow_increment[SIZE](theirs, iterations)
        np.testing.assert_array_equal(other.download(theirs), numbers(3))
    del theirs
    gc.collect()
    other.upload(numbers(-9))
    np.testing.assert_array_equal(ours.numpy(), numbers(3))


@pytest.mark.parametrize("method", ["from_dlpack", "from_interface"])
@pytest.mark.parametrize("on_a_new_stream", [False, True])
def test_our_array_is_used_in_place_after_our_work(other, iterations, method, on_a_new_stream):
    ours = ab.asarray(numbers())
    with other.new_stream()[1] if on_a_new_stream else other.device:
        with ab.Stream():
            slow_increment[SIZE](ours, iterations)
        theirs = getattr(other, method)(ours if method == "from_dlpack" else Offer(ours))
        np.testing.assert_array_equal(other.download(theirs), numbers(1))
        assert theirs.__cuda_array_interface__["data"][0] == ours.__cuda_array_interface__["data"][0]
        del ours
        ab.full(SIZE, -9, np.int32).numpy()
        np.testing.assert_array_equal(other.download(theirs), numbers(1))


def test_the_stream_in_their_interface_is_waited_for(other):
    stream, current = other.new_stream()
    with current:
        theirs = other.upload(numbers())
        other.slow_successors(theirs, theirs, other.iterations)
        offer = Offer(theirs)
        if offer.__cuda_array_interface__["version"] < 3:  # PyTorch's names no stream.
            offer.__cuda_array_interface__ |= {"version": 3, "stream": stream.__cuda_stream__()[1]}
    np.testing.assert_array_equal(ab.asarray(offer).numpy(), numbers(1))


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_both_queue_work_on_one_stream(other, iterations, whose):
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
            slow_increment[SIZE](ours, iterations)
            other.slow_successors(theirs, theirs, other.iterations)
    shared.synchronize()
    np.testing.assert_array_equal(ours.numpy(), numbers(4))


@pytest.mark.parametrize("method", ["from_dlpack", "from_interface"])
@pytest.mark.parametrize("where", ["default", "new", "destroyed", "ours"])
def test_our_memory_is_not_reused_while_their_queued_work_reads_it(other, method, where):
    with contextlib.closing(ab.Context()) as context, context:
        ab.full(2 * SIZE, -9, np.int32).numpy()  # Loads the code that fills.
        out = other.upload(numbers())
        if where == "default":
            current = contextlib.nullcontext()
        else:
            current = other.adopt(ab.Stream()) if where == "ours" else other.new_stream()[1]
        runtime.deviceSynchronize()
        with current:
            ours = ab.asarray(numbers(5))
            other.slow_successors(
                out, getattr(other, method)(ours if method == "from_dlpack" else Offer(ours)), other.iterations
            )
        if where == "destroyed":
            del current
        del ours
        ab.full(SIZE, -9, np.int32).numpy()
        runtime.deviceSynchronize()
    np.testing.assert_array_equal(other.download(out), numbers(6))


@pytest.mark.parametrize("is_closed", [False, True])
def test_the_stream_in_our_interface_lives_as_long_as_the_array(device, iterations, is_closed):
    context = ab.Context()
    with ab.Stream(context):
        ours = ab.asarray(numbers())
        slow_increment[SIZE](ours, iterations)
        offer = Offer(ours)
    gc.collect()
    context.synchronize()
    context.close() if is_closed else context.trim()
    np.testing.assert_array_equal(cupy.asnumpy(cupy.asarray(offer)), numbers(1))


def test_managed_memory_is_used_in_place(device, iterations):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        theirs = cupy.asarray(numbers())
    assert theirs.__dlpack_device__()[0] == 13
    slow_increment[SIZE](theirs, iterations)
    with ab.device("cpu"):
        ours = ab.from_dlpack(theirs)
    assert (ours.device.backend, ours.__cuda_array_interface__["data"][0]) == ("cuda", theirs.data.ptr)
    np.testing.assert_array_equal(ours.numpy(), numbers(1))
