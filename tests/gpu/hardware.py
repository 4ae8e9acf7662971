"""Where CUDA's own limits and habits could change an answer. run.py runs these on a GPU, and CI on the stand-in."""

import ctypes
import gc
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from cupy.cuda import driver, runtime
from streaming import PAIRS, Streaming

import anabranch as ab
from anabranch.codegen.checking_mode.history import History
from anabranch_conformance.support.slow_kernels import iterations_for, slow_copy

pytestmark = pytest.mark.usefixtures("device")

F = np.float32


@ab.kernel
def increment(a):
    a[ab.index()] += 1


def number_items(out):
    i, j, k = ab.index()
    out[i, j, k] += (i * out.shape[1] + j) * out.shape[2] + k + 1


@pytest.mark.parametrize(
    ("grid", "group"),
    [
        ((70_000, 1, 2), (1, 1, 2)),
        ((1, 140_002, 1), (1, 2, 1)),
        ((256, 2, 4), (128, 2, 2)),
        ((64 * 65_536 + 5, 1, 1), None),
        ((3, 37, 70), None),
    ],
)
def test_each_item_runs_once_past_cudas_limits_on_y_and_z(grid, group):
    out = ab.zeros(grid, np.int32)
    ab.kernel(number_items, group=group)[grid](out)
    np.testing.assert_array_equal(out.numpy().ravel(), np.arange(out.size) + 1)


def test_a_thread_with_several_items_stops_at_the_grids_end():
    for count in (1, 255, 768, 769, 1023, 1024, 1025, 2047):
        a = ab.zeros(2100, np.int32)
        increment[count](a)
        np.testing.assert_array_equal(a.numpy(), np.arange(2100) < count)


def outcome(kernel, grid, whole, arguments, device):
    """Whether a launch faults, and all that it left in memory."""
    arrays, has_faulted = [ab.asarray(each.copy(), device=device) for each in whole], False
    try:
        kernel[grid](*arguments(arrays))
        arrays[0].context.synchronize()
    except ab.KernelError:
        has_faulted = True
    # An array that a faulted launch wrote cannot be read, but a copy of it can.
    return has_faulted, [each.copy().numpy() for each in arrays]


def test_generated_streaming_kernels_agree_with_the_cpu_at_every_entry(device, monkeypatch):
    """Their launches are aligned and not, ragged, and faulty. The checking mode interprets each after every pass."""
    symbols, launched, get_function, launch = {}, set(), driver.moduleGetFunction, driver.launchKernel
    monkeypatch.setattr(
        driver, "moduleGetFunction", lambda *args: symbols.setdefault(f := get_function(*args), args[1]) and f
    )
    monkeypatch.setattr(driver, "launchKernel", lambda *args: launched.add(symbols.get(args[0])) or launch(*args))
    passes, add = set(), History.add
    monkeypatch.setattr(History, "add", lambda *args, **more: passes.add(args[1]) or add(*args, **more))
    is_brief = "CUPY_STAND_IN" in os.environ and "CUPY_STAND_IN_ALL" not in os.environ
    for seed in range(int(os.environ.get("STREAMING_KERNELS", len(PAIRS) if is_brief else 14))):
        made = Streaming(seed)
        ours, reference = (ab.kernel_from_source(made.source) for _ in range(2))
        for launch_of_it in made.launches():
            monkeypatch.setenv("ANABRANCH_OPTIMISER", "check" + ",low-thresholds" * (seed % 3 == 2))
            found = outcome(ours, *launch_of_it, device)
            monkeypatch.setenv("ANABRANCH_OPTIMISER", "off")
            np.testing.assert_equal(found, outcome(reference, *launch_of_it, "cpu"), f"seed {seed}:\n{made.source}")
    assert launched >= {"ab_stream_kernel", "ab_stream_kernel_scalar", "ab_stream_kernel_checked"}
    assert passes >= {"fold-offsets", "split-versions", "coarsen", "join-accesses", "bound-carried", "sign-indices"}


def test_a_fault_reaches_the_host_through_its_mirror_once_when_every_item_has_one():
    @ab.kernel
    def gather(table, keys, out):
        out[ab.index()] = table[keys[ab.index()]]

    table, keys, out = ab.ones(5, F), ab.full(1 << 14, 7, np.int32), ab.empty(1 << 14, F)
    with ab.Stream() as stream:
        gather[keys.size](table, keys, out)
        with pytest.raises(IndexError, match=r"index 7 .* 5"):
            stream.synchronize()
        keys[...] = 4
        for _ in range(1030):  # The ring comes round to the same record.
            gather[4](table, keys, out)
        stream.synchronize()


@pytest.mark.parametrize("group", [(1, 1), (1, 31), (3, 11), (7, 9), (32, 2), (33, 31), (32, 32)])
def test_group_operations_with_partial_warps(group):
    @ab.kernel(group=group)
    def combine(x, n, out, sums):
        i, j = ab.index()
        sums[0, i, j] = ab.group_cumsum(n[i, j])
        out[0, i, j] = ab.group_min(x[i, j])
        out[1, i, j] = ab.group_max(x[i, j])
        sums[1, i, j] = ab.group_sum(n[i, j])

    random, shape = np.random.default_rng(0), (3 * group[0], group[1])
    x, n = random.normal(size=shape).astype(F), random.integers(-(2**63), 2**63, shape)
    x[-1, -1] = np.nan
    out, sums = np.zeros((2, *shape), F), np.zeros((2, *shape), np.int64)
    combine[shape](x, n, out, sums)
    x, n, out, sums = x.reshape(3, -1), n.reshape(3, -1), out.reshape(2, 3, -1), sums.reshape(2, 3, -1)
    np.testing.assert_array_equal(sums[0], n.cumsum(axis=1))
    for found, reduce, values in ((sums[1], np.sum, n), (out[0], np.min, x), (out[1], np.max, x)):
        np.testing.assert_array_equal(found, np.broadcast_to(reduce(values, axis=1, keepdims=True), found.shape))


def test_all_of_the_shared_memory_can_be_used_beside_checks_and_group_operations(device):
    doubles = device.limits.shared_bytes // 8 - 1

    @ab.kernel(group=64)
    def fill(out, at):
        flags, numbers = ab.shared(3, np.uint8), ab.shared(doubles, np.float64)
        t = ab.local_index()
        for k in range(t, doubles, 64):
            numbers[k] = k
        if t < 3:
            flags[t] = 1
        ab.barrier()
        out[ab.index()] = ab.group_sum(numbers[at[t]]) + flags[t % 3]

    out, at = np.zeros(128), np.arange(doubles - 64, doubles)
    fill[128](out, at)
    assert set(out) == {at.sum() + 1}


def test_a_kernel_that_wants_many_registers_runs_in_the_largest_group():
    names = [f"v{k}" for k in range(48)]
    lines = [f"{name} = x[i] + {k}" for k, name in enumerate(names)]
    lines += [
        "for _ in range(iterations):",
        *(f"    {name} = {name} * 0.5 + {names[k - 1]}" for k, name in enumerate(names)),
    ]
    text = "def hungry(x, iterations):\n    " + "\n    ".join(["i = ab.index()", *lines, f"x[i] = {' + '.join(names)}"])
    kernel, x, expected = ab.kernel_from_source(text, group=1024), ab.ones(1024), ab.ones(1024, device="cpu")
    kernel[1024](x, 3)
    kernel[1024](expected, 3)
    np.testing.assert_allclose(x.numpy(), expected.numpy(), rtol=1e-12)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_a_float_that_no_integer_holds_is_clamped_and_nan_is_zero(real):
    @ab.kernel
    def truncate(x, a, b, c, d):
        i = ab.index()
        a[i], b[i], c[i], d[i] = np.int32(x[i]), np.uint32(x[i]), np.int64(x[i]), np.uint64(x[i])

    x, kinds = np.array([np.nan, -np.inf, -1e30, -2.75, 2.75, 1e30, np.inf], real), ("i4", "u4", "i8", "u8")
    found = [np.ones(x.size, kind) for kind in kinds]
    truncate[x.size](x, *found)
    for each, limits in zip(found, map(np.iinfo, kinds), strict=True):
        assert each.tolist() == [0, limits.min, limits.min, max(-2, limits.min), 2, limits.max, limits.max]


def test_subnormal_numbers_survive_arithmetic_and_atomic_addition():
    @ab.kernel
    def gather(x, halves, totals):
        i = ab.index()
        halves[i] = x[i] / 2
        ab.atomic_add(totals, 0, x[i])
        ab.atomic_add(totals, 1, F(0))

    tiny = np.finfo(F).smallest_subnormal
    halves, totals = np.zeros(100, F), np.array([0, tiny], F)
    gather[100](np.full(100, 2 * tiny), halves, totals)
    assert (set(halves), totals.tolist()) == ({tiny}, [200 * tiny, tiny])


def test_an_item_sees_what_another_stored_in_an_argument_before_a_barrier():
    @ab.kernel(group=96)
    def relay(cell, out):
        before = cell[0]
        ab.barrier()
        if ab.local_index() == 95:
            cell[0] = before + 1
        ab.barrier()
        out[ab.index()] = cell[0] - before

    out = np.zeros(96, np.int32)
    relay[96](np.array([5], np.int32), out)
    assert set(out) == {1}


@pytest.mark.parametrize("nbytes", [1, 64 << 10, (64 << 10) + 1, 3 << 20, 65 << 20])
@pytest.mark.parametrize("make", [np.empty, ab.pinned])
def test_copies_of_each_size_from_ordinary_and_pinned_memory(make, nbytes):
    source, target, a = make(nbytes, np.uint8), make(nbytes, np.uint8), ab.zeros(1, np.uint8)
    source[:] = np.resize(np.arange(251, dtype=np.uint8), nbytes)
    increment[1](a)
    a = ab.empty(nbytes, np.uint8)
    ab.copy(a, source)
    increment[1](a)
    with ab.Stream():
        done = ab.copy(target, a)
    other = ab.Stream()
    other.wait(done)
    other.synchronize()
    assert target[0] == 1
    assert np.array_equal(target[1:], source[1:])


def test_a_flow_outlives_its_kernel_and_replays_on_any_stream():
    def record(a):
        with ab.flow() as flow:
            ab.kernel_from_source("def add(a):\n    a[ab.index()] += 2")[a.size](a)
            a[:4] = a[4:]
        return flow

    a = ab.zeros(8, np.int32)
    flow = record(a)
    gc.collect()
    a.context.trim()
    with ab.Stream(priority=10**30):
        flow.replay(times=20)
    assert a.numpy().tolist() == [42] * 8


def test_a_flow_of_each_kind_of_work_is_one_graph_launch_for_each_replay(device, monkeypatch):
    """A flow that CUDA would not capture gives the same values, as a loop."""
    source = 'extern "C" __global__ void bump(int *a) { a[threadIdx.x] += threadIdx.x == 0; }'

    @ab.kernel(native={"cuda": source}, group=1)
    def bump(a): ...

    @ab.kernel(group=2)
    def swap(a):
        cells = ab.shared(15_000, np.int32)
        cells[ab.local_index()] = a[ab.index()]
        ab.barrier()
        a[ab.index()] = cells[1 - ab.local_index()]

    a, long = ab.zeros(4, np.int32), ab.zeros((70_000, 1, 1), np.int32)
    with ab.flow(fuse=False) as flow:
        bump[1](a)
        swap[2](a)
        a[2:] = a[:2]
        ab.kernel(number_items, group=(1, 1, 1))[long.shape](long)
    launched, launch_graph = [], runtime.graphLaunch
    monkeypatch.setattr(runtime, "graphLaunch", lambda *args: launched.append(launch_graph(*args)))
    monkeypatch.delattr(driver, "launchKernel")
    flow.replay(times=2)
    assert (len(launched), a.numpy().tolist(), long[-1].item()) == (2, [1, 2, 1, 2], 210_000)


def test_a_large_copy_behind_slow_work_holds_up_no_other_thread():
    slow, small, large = ab.Stream(), ab.zeros(64, np.int32), ab.zeros(65 << 20, np.uint8)
    source, target = ab.zeros(64, np.int32), ab.zeros(64, np.int32)

    def run(iterations):
        with slow:
            slow_copy[64](target, source, iterations)

    iterations = iterations_for(0.02, lambda iterations: (run(iterations), slow.synchronize()))
    increment[64](small)

    def read():
        with slow:
            large.numpy()

    def overtakes(launches):
        ab.synchronize()
        for _ in range(launches):
            run(iterations)
        end, reader = slow.record(), threading.Thread(target=read)
        reader.start()
        reader.join(0.05)
        increment[64](small)
        was_done = end.done
        reader.join()
        return not was_done

    assert any(map(overtakes, (10, 30, 90)))  # On a busy machine the work may end before this thread has its turn.


def test_the_stacks_of_the_largest_private_arrays_are_given_back(device):
    """The driver reserves one for each thread that the GPU can hold."""

    def use():
        @ab.kernel
        def scatter(out, step):
            cells = ab.private(16384, np.int32)
            for k in range(16384):
                cells[k * step % 16384] = k
            out[ab.index()] = cells[ab.index() * step]

        out = ab.zeros(32, np.int32)
        with ab.flow() as flow:
            scatter[32](out, 3)
        scatter[32](out, 5)
        assert runtime.deviceGetLimit(runtime.cudaLimitStackSize) >= 64 << 10
        with pytest.raises(ab.OutOfMemoryError):
            ab.empty(device.limits.allocation_bytes, np.uint8)
        assert runtime.deviceGetLimit(runtime.cudaLimitStackSize) == before
        out[...] = 0
        flow.replay()
        scatter[16](out, 5)
        assert out.numpy().tolist() == list(range(32))

    runtime.setDevice(device.index)
    before = runtime.deviceGetLimit(runtime.cudaLimitStackSize)
    use()
    gc.collect()
    device.context.trim()
    assert runtime.deviceGetLimit(runtime.cudaLimitStackSize) == before


def test_running_out_of_memory_leaves_the_device_usable(device):
    spare = ab.empty(16 << 20, np.uint8)
    with pytest.raises(ab.OutOfMemoryError, match="out of memory"):
        ab.empty(device.limits.allocation_bytes, np.uint8)
    increment[1](spare)
    assert ab.ones(3).numpy().sum() == 3


def test_a_new_thread_can_use_each_gpu_and_keeps_its_own_current_one():
    outcomes = []

    def work(gpu):
        for _ in range(2):
            before = driver.ctxGetCurrent()
            a = ab.zeros(4, np.int32, device=gpu)
            increment[4](a)
            is_kept = driver.ctxGetCurrent() == before or (before, gpu.index) == (0, 0)
            outcomes.append((a.to("cuda:0").numpy().tolist(), is_kept))

    gpus = [each for each in ab.devices() if each.backend == "cuda"]
    for gpu in gpus:
        thread = threading.Thread(target=work, args=(gpu,))
        thread.start()
        thread.join()
    assert outcomes == [([1] * 4, True)] * 2 * len(gpus)


class Offer:
    """An array that has only CUDA's array interface."""

    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = owner.__cuda_array_interface__ | changes


def test_an_object_with_only_the_cuda_array_interface_is_used_in_place_on_its_own_gpu():
    for gpu in (each for each in ab.devices() if each.backend == "cuda"):
        with ab.Context(gpu):
            owner = ab.arange(12, dtype=np.int32).reshape(4, 3)
            offer = Offer(owner[::-1, 1])
        imported = ab.asarray(offer)
        assert (imported.device, imported.numpy().tolist()) == (gpu, [10, 7, 4, 1])
        increment[4](offer)
        assert owner.numpy()[:, 1].tolist() == [2, 5, 8, 11]


@pytest.mark.parametrize(
    "changes",
    [
        {"data": (ctypes.addressof(ctypes.c_int.in_dll(ctypes.pythonapi, "Py_Version")), False)},
        {"data": (0, False)},
        {"data": None},
        {"shape": (1 << 45,)},
        {"shape": (-1,)},
        {"strides": (3,)},
        {"strides": (4, 4)},
        {"typestr": ">i4"},
        {"typestr": "nonsense"},
        {"stream": 0},
        {"mask": "anything"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_wrong_interface_is_refused_before_it_can_crash_the_device(changes):
    with pytest.raises(BufferError, match="cannot-share"):
        increment[1](Offer(ab.zeros(4, np.int32), **changes))


def test_a_read_only_interface_is_not_written():
    a = ab.zeros(4, np.int32)
    with pytest.raises(ab.LaunchError, match="read-only"):
        increment[4](Offer(a, data=(a.__cuda_array_interface__["data"][0], True)))


def test_native_code_may_be_a_template_in_a_namespace():
    source = """
#include <stdint.h>
namespace mine {
template <typename T> __global__ void scale(T *__restrict__ x, const int8_t by, int64_t n) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by + BONUS;
}
}"""

    @ab.kernel(native={"cuda": ab.Native(source, entry="mine::scale<float>", options=["-DBONUS=1"])})
    def scale(x, by: ab.int8, n: ab.int64): ...

    x = ab.ones(100, F)
    scale[97](x[3:], -3, 97)
    assert x.numpy().tolist() == [1] * 3 + [-2] * 97
    with pytest.raises(ab.UnsupportedError, match="cuda-launch-size"):
        scale.with_options(group=(1, 32))[70_000, 32](x, 1, 0)
    with pytest.raises(ab.UnsupportedError, match="cuda-launch-size"):
        scale.with_options(group=(128, 1, 1))[128, 1, 1](x, 1, 0)


def report_from_child(pipe):
    try:
        ab.device("cuda")
    except ab.BackendUnavailableError as error:
        gc.collect()
        pipe.send((error.message, ab.ones(2, device="auto").numpy().sum()))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_to_use_spawn():
    a = ab.zeros(4, np.int32)
    increment[4](a)
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=report_from_child, args=(theirs,))
    child.start()
    assert ours.poll(60)
    message, total = ours.recv()
    child.join()
    assert ("spawn" in message, total, child.exitcode, a.numpy().tolist()) == (True, 2, 0, [1] * 4)


def test_a_crash_on_the_device_is_a_lost_device_from_then_on(device):
    script = """
import sys, anabranch as ab
ab.set_default_device(sys.argv[1])
stray = ab.kernel_from_source("def stray(a, at):\\n    a[at] = 1", checked=False)
a = ab.empty(4)
stray[1](a, (1 << 29) if "Stand-in" not in a.device.name else 1024)
for attempt in (ab.synchronize, a.numpy, lambda: ab.empty(1 << 20), lambda: ab.Event().record().done):
    try:
        attempt()
    except ab.DeviceLostError as error:
        print(error.code, "restart" in error.hint)
print(ab.ones(2, device="cpu").numpy().sum())
"""
    result = subprocess.run([sys.executable, "-c", script, str(device)], capture_output=True, text=True, timeout=120)
    assert (result.stdout.splitlines(), result.stderr, result.returncode) == (["cuda-lost True"] * 4 + ["2.0"], "", 0)
