"""What a real GPU allows less of than the software adapter: bindings, and time for one submission."""

import dataclasses
import math

import numpy as np
import pytest

import anabranch as ab
from anabranch.runtime.discovery.device_state import DeviceState

TABLE = np.arange(64, dtype=np.int32) * 3


@pytest.fixture(scope="module")
def opened():
    devices = []
    yield devices
    for device in devices:
        device.context.close()
        device._state.driver.close()


@pytest.fixture
def metal(webgpu, opened):
    """The adapter opened with Metal's 8 storage buffers, to which wgpu then holds it."""
    from anabranch_webgpu.backend import WebGpuBackend
    from anabranch_webgpu.discovery import targets

    if not opened:
        backend = WebGpuBackend()
        adapter = backend._adapters[webgpu.index]
        limits = {**adapter.handle.limits, targets.BUFFERS_LIMIT: 8, "max-storage-buffer-binding-size": 1 << 20}
        target = targets.make_target("metal", set(adapter.handle.features), limits, is_llvmpipe=True)
        info = dataclasses.replace(adapter.info, target=target)
        backend._adapters[webgpu.index] = adapter._replace(info=info)
        opened.append(ab.Device(DeviceState(backend, webgpu.index, info)))
    assert opened[0]._state.open()._device.limits[targets.BUFFERS_LIMIT] == 8
    with opened[0]:
        yield


@ab.kernel
def spread(count, arrays, step):
    i = ab.index()
    ab.atomic_add(count, 0, 1)
    for array in arrays:
        array[i] += step


@pytest.mark.usefixtures("metal")
@pytest.mark.parametrize("number", [7, 14])
def test_more_outputs_than_bindings_of_every_size_of_element(number):
    dtypes = np.resize(["f4", "i8", "u2", "i1", "f8", "i4"], number)
    hosts = [np.arange(at, at + 101).astype(dtype) for at, dtype in enumerate(dtypes)]
    count, arrays = ab.zeros(1, ab.int32), [ab.asarray(host) for host in hosts]
    for _ in range(2):
        spread[99](count, tuple(array[1:] for array in arrays), np.uint8(2))
    for host, array in zip(hosts, arrays, strict=True):
        host[1:100] += 4
        np.testing.assert_array_equal(array.numpy(), host)
    assert count.numpy()[0] == 198
    with pytest.raises(IndexError):
        (spread[101](count, tuple(array[1:] for array in arrays), np.uint8(2)), ab.synchronize())


@pytest.mark.usefixtures("metal")
def test_more_inputs_than_bindings_beside_a_table_and_a_loop_that_pauses():
    @ab.kernel
    def total(arrays, out, turns):
        i, found = ab.index(), 0
        for array in arrays:
            found += array[i]
        for turn in range(turns):
            found += TABLE[turn % 64]
        out[i] = found

    hosts, out = [np.arange(4, dtype=np.int32) << at for at in range(12)], np.zeros(4, np.int64)
    total[4](tuple(hosts), out, 70_000)
    np.testing.assert_array_equal(out, sum(hosts) + np.resize(TABLE, 70_000).sum())


@pytest.mark.usefixtures("metal")
def test_arrays_too_large_to_share_a_binding_are_refused_with_a_remedy():
    count, small = ab.zeros(1, ab.int32), [ab.zeros(4, ab.int32) for _ in range(6)]
    large = [ab.zeros(200_000, ab.int32) for _ in range(2)]
    with pytest.raises(ab.UnsupportedError, match="largest arrays first") as caught:
        spread[4](count, (*small, *large), 1)
    assert (caught.value.code, caught.value.location.filename) == ("too-many-buffers", __file__)
    spread[4](count, (*large, *small), 1)
    assert [array.numpy().sum() for array in (*large, *small)] == [4] * 8


@pytest.mark.parametrize(
    ("body", "items", "launches", "expected"),
    [
        ("a[0] = n", 128, 100, [12_800]),
        ("a[0] = n", 1 << 22, 9, [1 << 24, 1 << 24, 1 << 22]),
        ("for k in range(n): a[k] += k", 128, 3, [128] * 3),
        ("for k in range(n): a[k] += k", (2 << 20) + 128, 1, [1 << 20, 1 << 20, 128]),
    ],
)
def test_no_submission_has_work_that_could_add_up_to_seconds(webgpu, body, items, launches, expected):
    """With the code for a GPU, and a device that only takes note."""
    from unittest.mock import MagicMock

    from anabranch_webgpu.binary import Shader
    from anabranch_webgpu.driver.programs import WebGpuProgram
    from anabranch_webgpu.driver.recorder import CommandRecorder

    launch = ab.kernel_from_source(f"def work(a, n):\n    {body}")[items]
    compiled = launch.compile(np.zeros(4, np.int32), 4, target="webgpu:portable")
    device, sizes = MagicMock(), [0]
    dispatch = device.create_command_encoder().begin_compute_pass().dispatch_workgroups
    dispatch.side_effect = lambda *counts: sizes.append(sizes.pop() + 128 * math.prod(counts))
    device.queue.submit.side_effect = lambda commands: sizes.append(0)
    program = WebGpuProgram(
        device, Shader.from_binary(compiled._binary), compiled._specialisation.translation.kernel.abi
    )
    recorder = CommandRecorder(device)
    for _ in range(launches):
        recorder.launch(program, (items,), [None, None], bytes(8))
    recorder.finish()
    assert sizes == [*expected, 0]
