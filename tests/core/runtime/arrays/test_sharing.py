"""Exchange with libraries whose arrays and streams are on a device, and with older DLPack producers."""

import gc
import weakref

import numpy as np
import pytest
from runtime_rig import Gate, RigMark, increment, numbers

import anabranch as ab
from anabranch.runtime.interop import dlpack


class Producer:
    """Offers host memory as if it were on a device."""

    def __init__(self, host, device=(2, 0)):
        self.host, self.device, self.stream = host, device, None

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.stream = stream
        return dlpack.produce(self.host, self.device, max_version)


class Older(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def handle_of(stream):
    version, handle = stream.__cuda_stream__()
    assert version == 0
    return handle


@pytest.mark.parametrize("kind", [Producer, Older])
def test_device_memory_is_used_in_place_after_its_producers_work(cuda_rig, kind):
    host = np.zeros((4, 3), np.int32)
    producer = kind(host[::-1, 1])
    a, alive = ab.from_dlpack(producer), weakref.ref(producer.host)
    assert producer.stream == handle_of(ab.current_stream())
    del producer
    increment[4](a)
    del a
    assert alive() is not None
    ab.synchronize()
    gc.collect()
    assert host.tolist() == [[0, 1, 0]] * 4
    assert alive() is None


def test_an_import_holds_back_other_streams_too(cuda_rig):
    Gate()
    a = ab.from_dlpack(Producer(np.zeros(4, np.int32)))
    with ab.Stream() as other:
        increment[4](a)
    assert not other.done


def test_an_export_makes_the_consumers_stream_wait_and_not_the_host(cuda_rig):
    a = numbers()
    with ab.Stream():
        gate = Gate()
        increment[8](a)
    assert a.__dlpack_device__() == (2, 0)
    capsule = a[2:].__dlpack__(stream=77, max_version=(1, 0))
    assert dlpack._device_field(capsule)[:] == [2, 0]
    (mark,) = cuda_rig.external[77].pending
    assert isinstance(mark, RigMark)
    assert not mark.wait(0)
    gate.open()
    assert mark.wait(0)
    assert np.asarray(dlpack.consume(capsule)).tolist() == [3, 4, 5, 6, 7, 8]
    a.__dlpack__(stream=-1)
    assert list(cuda_rig.external) == [77]


def test_a_copy_for_the_host_is_made_only_if_allowed(cuda_rig):
    a = numbers()
    assert np.from_dlpack(a, device="cpu").tolist() == list(range(8))
    with pytest.raises(BufferError):
        np.from_dlpack(a, device="cpu", copy=False)


def test_the_cuda_array_interface(cuda_rig):
    a = numbers()
    interface = a[6::-2].__cuda_array_interface__
    assert interface == {
        "version": 3,
        "data": (a.__cuda_array_interface__["data"][0] + 24, False),
        "shape": (4,),
        "strides": (-8,),
        "typestr": np.dtype(np.int32).str,
        "stream": handle_of(ab.current_stream()),
    }


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64"])
def test_halves_and_complex_numbers_on_a_device_go_both_ways(cuda_rig, dtype):
    ours = ab.asarray([1.5, -2], dtype)

    class Theirs:
        __cuda_array_interface__, dtype = ours.__cuda_array_interface__, f"theirs.{ours.dtype}"

    for imported in (ab.from_dlpack(Theirs()), ab.from_dlpack(Producer(ours.numpy()))):
        assert (imported.dtype, imported.numpy().tolist()) == (dtype, [1.5, -2])


def test_bfloat16_is_shared_between_processes_by_name(cpu):
    if "interprocess" not in cpu.device.capabilities:
        pytest.skip("cpu lacks interprocess here")
    halves = ab.empty(2, ab.bfloat16, interprocess=True)
    halves[...] = [1.5, -2]
    assert ab.Array.open(halves.export()).numpy().tolist() == [1.5, -2]


def test_other_devices_have_no_cuda_protocols(cpu):
    assert not hasattr(numbers(), "__cuda_array_interface__")
    assert not hasattr(ab.Stream(), "__cuda_stream__")
    with pytest.raises(ab.UnsupportedError):
        ab.Stream.from_external(object())
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        ab.from_dlpack(Producer(np.zeros(1)), device=cpu)


def test_an_external_streams_own_work_is_waited_for(cuda_rig):
    class Theirs:
        def __cuda_stream__(self):
            return 0, 99

    stream = ab.Stream.from_external(Theirs())
    assert handle_of(stream) == 99
    gate = Gate(stream)
    assert not stream.done
    gate.open()
    assert stream.done


@pytest.mark.parametrize("stream", [None, -1, 99])
def test_exported_memory_is_reused_only_behind_its_consumers_stream(cuda_rig, stream):
    class Theirs:
        def __cuda_stream__(self):
            return 0, 99 if stream == 99 else 1

    a, gate = ab.empty(8), Gate(ab.Stream.from_external(Theirs()))
    buffer = a._view.lease().buffer
    a.__dlpack__(stream=stream)
    del a
    other = ab.empty(8)
    assert other._view.lease().buffer != buffer
    gate.open()
    assert ab.empty(8)._view.lease().buffer == buffer


def test_pinned_memory_comes_from_the_driver(cuda_rig):
    host = ab.pinned((2, 3), ab.float32)
    assert (host.shape, host.dtype, host.flags.writeable, cuda_rig.calls["pinned"]) == ((2, 3), np.float32, True, 1)


def test_an_older_host_producer_gives_writable_memory(cpu):
    host = np.zeros(3)
    ab.from_dlpack(Older(host, (1, 0)))[...] = 2
    ab.synchronize()
    assert host.tolist() == [2, 2, 2]


def test_an_older_producer_is_believed_where_it_says_that_its_memory_is_read_only(cuda_rig):
    class Immutable(Older):
        @property
        def __cuda_array_interface__(self):
            return {"data": (self.host.ctypes.data, True)}

    host = np.zeros(3, np.int32)
    with pytest.raises(ab.LaunchError, match="read-only"):
        increment[3](Immutable(host))
    assert not host.any()


def test_a_copy_fills_a_masked_array_that_hides_nothing(cpu):
    masked = np.ma.array(np.zeros(3), mask=False)
    ab.copy(masked, ab.ones(3)).synchronize()
    assert masked.tolist() == [1, 1, 1]
