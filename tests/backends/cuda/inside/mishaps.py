"""What the backend does when the driver is busy, refuses or fails, which only the stand-in can arrange."""

import contextlib
import gc
import os
import runpy
import signal
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest
from cuda_rig import ROOT
from cupy.cuda import driver, nvrtc, runtime
from cupy_stand_in import memory, state, streams

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

PATIENCE = 10


@ab.kernel
def increment(a):
    a[ab.index()] += 1


def behind(stream):
    return streams.streams[stream.__cuda_stream__()[1]]


@pytest.fixture
def held():
    """A stream that runs nothing until the event is set."""
    increment[1](ab.zeros(1, np.int32))  # Loading code waits for the device.
    stream, gate = ab.Stream(), threading.Event()
    with state.changed:
        behind(stream).add(lambda: gate.wait() and None)
    yield stream, gate
    gate.set()


def test_higher_priorities_are_cudas_lower_numbers():
    assert [behind(ab.Stream(priority=each)).priority for each in (-3, 0, 2, 10**30)] == [0, 0, -2, -5]


def test_a_c_function_gets_the_current_stream_and_later_work_follows_it(held, tmp_path):
    build = runpy.run_path(str(ROOT / "docs/examples/ffi/filters.py"))["build"]
    stream_of = ab.load_module(build(ROOT / "tests/plugins/ffi/probes.c", tmp_path / "probes.so"))["stream_of"]
    (stream, gate), a = held, ab.zeros(1, np.int32)
    with stream:
        assert stream_of(a) == stream.__cuda_stream__()[1]
    with ab.Stream() as other:
        increment[1](a)
    with pytest.raises(TimeoutError):
        other.synchronize(timeout=0.05)
    gate.set()
    assert a.item() == 1


@pytest.mark.parametrize("group", [None, 64])
def test_code_for_more_items_than_32_bits_can_count_draws_no_warning(group):
    """The stand-in raises if NVRTC warns."""
    compiled = increment.with_options(group=group)[2**31 + 64].compile(ab.zeros(1, np.int32))
    assert "first_x + blockIdx.x" in compiled.source


@pytest.mark.parametrize("shape", [(3000,), (37, 70)])
def test_the_checking_mode_finds_nothing_wrong_with_a_coarsened_kernel(monkeypatch, shape):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "check")
    a = np.zeros(shape, np.int32)
    ab.kernel_from_source("def increment(a):\n    a[ab.index()] += 1")[shape](a)
    assert (a == 1).all()


@pytest.mark.parametrize(("index", "current"), [(0, 0), (0, 1), (1, 1), (1, 0)])
def test_a_launch_and_a_wait_make_few_calls_and_leave_the_current_device_alone(monkeypatch, index, current):
    a, calls, query = ab.zeros(4, np.int32, device=f"cuda:{index}"), [], runtime.eventQuery
    stream = ab.current_stream(a.context)
    for _ in range(20):  # Events are made, and a stream's first pieces of work get a batch each.
        increment[4](a)
        stream.synchronize()
    runtime.setDevice(current)
    monkeypatch.setattr(runtime, "eventQuery", lambda event: finish(stream) or query(event))
    for module in (driver, runtime):
        for name, call in vars(module).copy().items():
            if isinstance(call, types.FunctionType) and not name.startswith("_"):
                monkeypatch.setattr(module, name, lambda *args, n=name, c=call: calls.append(n) or c(*args))
    increment[4](a)
    stream.synchronize()
    monkeypatch.undo()
    assert [name for name in calls if not name.startswith("ctx")] == ["launchKernel", "eventRecord", "eventQuery"]
    assert index != current or len(calls) == 5 + index, calls
    assert (state.current().index, a.numpy().tolist()) == (current, [21] * 4)
    runtime.setDevice(0)


def finish(stream):
    """Wait with no call, so that one poll is enough."""
    with state.changed:
        behind(stream).synchronize()


def test_vector_accesses_are_chosen_by_the_pointer_and_not_by_the_offset(monkeypatch):
    """Another library's view has an offset of 0, whatever its address."""
    runtime.setDevice(0)
    owner, launch, functions = cupy.asarray(np.zeros(80, np.int32)), driver.launchKernel, []
    monkeypatch.setattr(driver, "launchKernel", lambda *args: functions.append(args[0]) or launch(*args))
    for start in (0, 1, 4):
        interface = owner.__cuda_array_interface__ | {"shape": (64,), "data": (owner.data.ptr + 4 * start, False)}
        increment[64](ab.asarray(types.SimpleNamespace(__cuda_array_interface__=interface)))
    ab.current_stream().synchronize()
    assert functions[0] == functions[2] != functions[1]
    assert cupy.asnumpy(owner).tolist() == [1, 2, 2, 2] + [3] * 60 + [2, 1, 1, 1] + [0] * 12


@pytest.mark.parametrize("make", [np.zeros, ab.pinned])
def test_copies_do_not_wait_for_a_busy_stream(held, make):
    (stream, gate), size = held, 1 << 18
    source, target, a = make(size, np.int32), make(size, np.int32), ab.empty(size, np.int32)
    source[:], target[:] = 4, 0
    with stream:
        ab.copy(a, source)
        increment[size](a)
        done = ab.copy(target, a)
    with pytest.raises(TimeoutError):
        done.synchronize(0.01)
    assert not target.any()
    gate.set()
    done.synchronize()
    assert set(target) == {5}


@pytest.mark.parametrize("nbytes", [8, 65 << 20])
def test_ctrl_c_ends_a_read_of_any_size(held, nbytes):
    (stream, gate), a = held, ab.empty(nbytes, np.uint8)
    with stream:
        a[:1] = np.array([9], np.uint8)
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            a.numpy()
        gate.set()
        assert a[0].item() == 9


COPIES = {
    "numpy": lambda a, host: a.numpy(),
    "assign": lambda a, host: a.__setitem__(..., host),
    "copy in": lambda a, host: ab.copy(a, host),
    "copy out": lambda a, host: ab.copy(host, a),
    "many smaller ones": lambda a, host: [ab.copy(host[: 60 << 20], a[: 60 << 20]) for _ in range(5)],
}


@pytest.mark.parametrize("method", COPIES)
@pytest.mark.parametrize("is_followed", [False, True])
def test_a_copy_that_waits_for_its_stream_holds_up_no_other_thread(held, method, is_followed):
    """If it `is_followed`, the stream is busy again by the time that the work before the copy is done."""
    (stream, gate), second_gate = held, threading.Event()
    a, host, small = ab.empty(65 << 20, np.uint8), np.zeros(65 << 20, np.uint8), ab.empty(1, np.int32)

    def copy():
        with stream:
            COPIES[method](a, host)

    def launch():
        with ab.Stream():
            increment[1](small)
            return small.item()

    with ThreadPoolExecutor(2) as threads:
        try:
            copying = threads.submit(copy)
            time.sleep(0.3)
            if is_followed:
                with state.changed:
                    behind(stream).add(lambda: second_gate.wait() and None)
                gate.set()
                time.sleep(0.1)
            threads.submit(launch).result(PATIENCE)
        finally:
            gate.set()
            second_gate.set()
        copying.result()


def test_copies_pin_only_so_much_memory_behind_a_busy_stream(held):
    (stream, gate), a, host = held, ab.empty(65 << 20, np.uint8), np.zeros(65 << 20, np.uint8)

    def pinned():
        return sum(block.nbytes for block in list(memory.blocks.values()) if block.gpu is None)

    before = pinned()
    threading.Timer(0.5, gate.set).start()
    with stream:
        for _ in range(12):
            ab.copy(host[: 48 << 20], a[: 48 << 20])
    assert gate.is_set()
    assert pinned() - before <= 6 * (48 << 20)


def test_closing_a_dropped_stream_holds_up_no_other_thread(held):
    """Its fault records are freed, which waits for the whole device."""
    (_, gate), at = held, ab.empty(1, np.int32)
    stream = ab.current_stream()
    with ab.Stream() as dropped:
        increment[1](at)
    dropped.synchronize()
    del dropped

    def launch():
        with stream:
            increment[1](at)

    with ThreadPoolExecutor(2) as threads:
        try:
            threads.submit(ab.Stream, at.context)
            time.sleep(0.2)
            threads.submit(launch).result(PATIENCE)
        finally:
            gate.set()


@contextlib.contextmanager
def held_consumer(handle):
    gate = threading.Event()
    runtime.setDevice(0)
    with state.changed:
        streams.stream(handle).add(lambda: gate.wait() and None)
    try:
        yield gate
    finally:
        gate.set()


def address_of(array):
    """It tells no consumer."""
    return array._view.lease().buffer


@pytest.mark.parametrize("named", ["default", "theirs", "destroyed", "none", "interface"])
def test_exported_memory_is_reused_once_its_consumer_is_done_and_nobody_waits_for_that(named):
    theirs = cupy.cuda.Stream(non_blocking=True)
    handle = 1 if named == "default" else theirs.ptr
    with contextlib.closing(ab.Context()) as context, context, held_consumer(handle) as gate:
        a = ab.empty(64)
        address = address_of(a)
        a.__cuda_array_interface__ if named == "interface" else a.__dlpack__(stream=-1 if named == "none" else handle)
        if named == "destroyed":
            del theirs
        del a
        kept = [ab.empty(64) for _ in range(3)]
        assert address not in map(address_of, kept)
        gate.set()
        deadline = time.monotonic() + PATIENCE
        while address_of(kept[-1]) != address:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            kept.append(ab.empty(64))


def test_a_consumer_on_the_default_stream_costs_no_wait_for_the_device(monkeypatch):
    monkeypatch.delattr(runtime, "deviceSynchronize")
    with contextlib.closing(ab.Context()) as context, context:
        cupy.from_dlpack(ab.empty(64))
        context.trim()
        assert context.memory().cached == 0


@pytest.mark.parametrize("ending", ["trim", "close", "pile up"])
def test_exported_memory_is_given_back_only_after_its_consumer_is_done(ending):
    theirs = cupy.cuda.Stream(non_blocking=True)
    with contextlib.closing(ab.Context()) as context, context, held_consumer(theirs.ptr) as gate:
        ab.empty(100 << 20, np.uint8).__dlpack__(stream=theirs.ptr)
        threading.Timer(0.2, gate.set).start()
        if ending == "pile up":
            for _ in range(3):
                ab.empty(100 << 20, np.uint8).__dlpack__(stream=theirs.ptr)
        else:
            getattr(context, ending)()
        assert gate.is_set()


def test_imported_memory_that_is_passed_on_is_held_until_its_last_consumer_is_done():
    runtime.setDevice(0)
    owner = cupy.asarray(np.zeros(4))
    life = weakref.ref(owner)
    with contextlib.closing(ab.Context()) as context, context:
        passed_on = ab.from_dlpack(owner)
        passed_on.__dlpack__(stream=1)
        context.synchronize()
        with held_consumer(1):
            del owner, passed_on
            ab.empty(1)
            assert life() is not None
        context.trim()
        assert life() is None


def test_the_stream_that_an_interface_names_goes_after_the_array():
    with ab.Stream():
        a = ab.empty(4)
        named = a.__cuda_array_interface__["stream"]
    context = a.context
    context.synchronize()
    context.trim()
    assert named in streams.streams
    del a
    context.trim()
    assert named not in streams.streams


def test_host_memory_that_cuda_does_not_know_is_refused_though_it_has_a_device_pointer(monkeypatch):
    look_up = runtime.pointerGetAttributes

    def as_on_grace_hopper(address):
        found = look_up(address)
        return type(found)(found.device, address, address, found.type)

    class Offer:
        host = np.zeros(4)
        __cuda_array_interface__ = host.__array_interface__

    monkeypatch.setattr(runtime, "pointerGetAttributes", as_on_grace_hopper)
    with pytest.raises(BufferError, match="not memory that CUDA has allocated or pinned"):
        ab.asarray(Offer())


def test_a_launch_with_no_memory_for_its_stacks_says_what_takes_the_memory(monkeypatch):
    @ab.kernel
    def hoard(out, at):
        cells = ab.private(16384, np.int32)
        cells[at] = 1
        out[0] = cells[2 * at]

    out = ab.zeros(1, np.int32)
    monkeypatch.setattr(state.GPUS[0], "free_bytes", 1 << 20)
    with pytest.raises(ab.OutOfMemoryError, match=r"65,5\d\d bytes of private arrays .* take 53\d,\d+,\d+ bytes"):
        hoard[1](out, 0)


def test_a_flow_that_cuda_will_not_make_a_graph_of_runs_with_a_warning(monkeypatch):
    monkeypatch.setattr(runtime, "graphInstantiate", lambda graph: runtime.check_status(801))
    a = ab.zeros(4, np.int32)
    with pytest.warns(RuntimeWarning, match="runs as a loop.*NotSupported"), ab.flow() as flow:
        increment[4](a)
    flow.replay(times=2)
    assert a.numpy().tolist() == [3] * 4


def test_a_flow_is_one_graph_launch_for_each_replay(monkeypatch):
    a = ab.zeros(4, np.int32)
    with ab.flow() as flow:
        increment[4](a)
        increment[2](a)
    monkeypatch.delattr(driver, "launchKernel")
    flow.replay(times=3)
    assert a.numpy().tolist() == [8, 8, 4, 4]


def test_a_flow_still_runs_if_another_library_spoils_its_capture(monkeypatch):
    begin, spoiled = runtime.streamBeginCapture, []

    def begin_and_spoil(*args):
        begin(*args)
        with pytest.raises(runtime.CUDARuntimeError) as caught:
            runtime.deviceSynchronize()
        spoiled.append(caught.value.status)

    monkeypatch.setattr(runtime, "streamBeginCapture", begin_and_spoil)
    a = ab.zeros(4, np.int32)
    with ab.flow() as flow:
        increment[4](a)
    flow.replay(times=2)
    assert (spoiled, a.numpy().tolist()) == ([900], [3] * 4)


def test_nothing_is_left_in_the_driver():
    def use(turn):
        context = ab.Context()
        with context, ab.Stream():
            a = ab.empty(1000, np.int32, interprocess=True)
            ab.Array.open(a.export())[...] = np.arange(1000)
            with ab.flow():
                ab.kernel_from_source("def clear(a):\n    a[ab.index()] = 0")[1000](a)
            ab.Event.open(ab.Event(interprocess=True).record().export()).synchronize()
            ab.Event(timing=True, blocking=True).fire()
            assert not a.numpy().any()
        context.close()

    def census():
        gc.collect()
        ab.empty(1)
        ab.current_device().context.trim()
        tables = memory.blocks, streams.streams, streams.events, driver._modules, runtime._graphs, runtime._executables
        return np.array([len(table) for table in tables])

    counts = []
    for turn in range(9):
        use(turn)
        counts.append(census())
    # The pools of events and of pinned memory may reach their peak late, but not grow with each turn.
    assert (counts[-1] - counts[2] <= [2, 0, 4, 0, 0, 0]).all(), counts


def test_a_stream_of_another_gpu_or_no_stream_at_all_is_refused():
    with pytest.raises(ab.ContextError, match="another GPU"):
        ab.Stream.from_external(ab.Stream("cuda:1"))
    with pytest.raises(TypeError, match="not-a-stream"):
        ab.zeros(1).__dlpack__(stream="default")


@pytest.mark.parametrize("handle", [0, 1, 2])
def test_cudas_default_streams_can_be_adopted(handle):
    class Default:
        def __cuda_stream__(self):
            return 0, handle

    with ab.Stream.from_external(Default()) as stream:
        assert (ab.ones(3).numpy().sum(), stream.__cuda_stream__()) == (3, (0, 1))


def test_memory_of_another_gpu_is_refused():
    class Offer:
        owner = ab.zeros(4, device="cuda:1")
        __cuda_array_interface__ = owner.__cuda_array_interface__

    with pytest.raises(BufferError, match="it is on cuda:1"):
        ab.asarray(Offer(), device="cuda:0")
    with pytest.raises(BufferError, match="cpu:0 cannot use"):
        ab.asarray(Offer(), device="cpu")


@pytest.mark.parametrize(
    ("call", "status", "kind", "code"),
    [
        ("moduleLoadData", 222, ab.CompileError, "cuda-refused"),
        ("moduleLoadData", 2, ab.OutOfMemoryError, "cuda-memory"),
        ("launchKernel", 2, ab.OutOfMemoryError, "cuda-memory"),
        ("launchKernel", 701, ab.UnsupportedError, "cuda-launch-size"),
        ("launchKernel", 702, ab.DeviceLostError, "cuda-lost"),
        ("launchKernel", 810, ab.DeviceLostError, "cuda-lost"),
        ("launchKernel", 911, ab.DeviceLostError, "cuda-lost"),
    ],
)
def test_a_refusal_is_our_error_at_the_users_line_with_the_drivers_words(monkeypatch, call, status, kind, code):
    def refuse(*args):
        raise driver.CUDADriverError(status)

    kernel, a = ab.kernel_from_source("def clear(a):\n    a[ab.index()] = 0"), ab.ones(4, np.int32)
    with monkeypatch.context() as patch:
        patch.setattr(driver, call, refuse)
        with pytest.raises(kind) as caught:
            kernel[4](a)
    assert (caught.value.code, caught.value.note) == (code, f"CUDA_ERROR {status}")
    assert status != 222 or "update NVIDIA's driver" in caught.value.hint
    assert ("def clear(a)" if call == "moduleLoadData" else "kernel[4](a)") in str(caught.value)
    kernel[2](a)
    assert a.numpy().tolist() == [0, 0, 1, 1]


def test_too_much_pinned_memory_is_our_error():
    for nbytes in (1 << 40, 1 << 62):
        with pytest.raises(ab.OutOfMemoryError):
            ab.pinned(nbytes, np.uint8)


def test_a_cubin_made_offline_runs_with_no_compiler(tmp_path, monkeypatch):
    @ab.kernel
    def triple(a):
        a[ab.index()] *= 3

    a, module = ab.ones(4, np.int32, device="cuda:1"), ab.Module("shipped")
    module.add(triple)
    module.export(tmp_path / "shipped", compiled=[triple[4].compile(a, target="cuda:sm_90")])
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.delattr(nvrtc, "compileProgram")
    ab.load_module(tmp_path / "shipped")["triple"][4](a)
    assert a.numpy().tolist() == [3] * 4


def test_auto_takes_the_first_gpu():
    assert str(ab.device("auto")) == "cuda:0"
