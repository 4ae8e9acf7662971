"""The backend on a real OpenCL device, beyond what the conformance suite asks of every backend."""

import contextlib
import gc
import itertools
import os
import subprocess
import sys
import weakref

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch.spi import codegen
from anabranch_conformance import oracle
from anabranch_opencl.compiler.dialect import OpenClC

cl = needs.module("pyopencl", "anabranch[opencl]")
build = needs.module("anabranch_opencl.compiler.build")
pytestmark = pytest.mark.usefixtures("opencl")


@pytest.fixture
def opencl():
    with needs.device("opencl") as device:
        yield device


@pytest.fixture
def found(opencl):
    return opencl._state.backend._found[opencl.index]


def grow(x):
    i = ab.index()
    x[i] = 2 * x[i] + 1


def test_an_array_goes_round_the_backends_with_events_waited_across_them():
    kernel, array, done = ab.kernel(grow), ab.arange(1000, dtype=np.float32, device="cpu"), None
    for name in ("cpu", "opencl", "sim", "opencl", "cpu"):
        with ab.Stream(name) as stream:
            if done is not None:
                stream.wait(done)
            array = array.to(name)
            kernel[array.size](array)
            earlier, done = done, stream.record()
        done.synchronize()
        assert earlier is None or earlier.done
        assert array.device.backend == name
    np.testing.assert_array_equal(array.numpy(), 32 * np.arange(1000) + 31)


def test_another_backend_waits_for_pending_opencl_work(opencl, found):
    x, stream, gate = ab.zeros(1), ab.Stream(), cl.UserEvent(found.context)
    cl.enqueue_barrier(stream._state.timeline.queue._queue, wait_for=[gate])
    try:
        with stream:
            x[...] = 1
        pending = stream.record()
        with pytest.raises(TimeoutError):
            pending.synchronize(timeout=0.01)
        assert not pending.done
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    other = ab.Stream("cpu")
    other.wait(pending)
    other.synchronize()
    assert pending.done


def test_a_pending_copy_keeps_its_host_memory_and_a_finished_one_does_not(opencl, found):
    driver = opencl._state.backend.open(opencl.index)
    queue, buffer, gate = driver.queue(spi.QueueOptions()), driver.allocate(8), cl.UserEvent(found.context)
    cl.enqueue_barrier(queue._queue, wait_for=[gate])
    try:
        host = np.ones(8, np.uint8)
        queue.write(buffer, 0, memoryview(host))
        host = weakref.ref(host)
        assert not queue.mark(spi.MarkOptions()).wait(0)
        gc.collect()
        assert host() is not None
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert queue.mark(spi.MarkOptions(blocking=True)).wait(60)
    assert host() is None


def test_a_second_compile_loads_the_cached_binary(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    built, real = [], build.build_program
    monkeypatch.setattr(build, "build_program", lambda *args: built.append(type(args[2])) or real(*args))
    x = np.ones(3)
    for _ in range(2):
        ab.kernel(grow)[3](x)
    assert built == [str, bytes, bytes]
    assert x.tolist() == [7, 7, 7]


def test_a_build_failure_has_the_drivers_log(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(OpenClC, "coordinate", lambda *_: "no_such_name")
    with pytest.raises(ab.CompileError, match="no_such_name") as caught:
        ab.kernel(grow)[3](np.ones(3))
    assert caught.value.code == "opencl-refused"


def test_a_binary_that_is_junk_is_refused(opencl):
    with pytest.raises(ab.CompileError, match="INVALID_BINARY"):
        opencl._state.open().load(spi.Binary(code=b"junk" * 99, source=""), spi.ir.Abi("k", 1, None, (), ""))


def test_exhausted_memory_is_our_error_and_freed_memory_can_be_used_again(opencl, found):
    driver, largest = opencl._state.backend.open(opencl.index), opencl.limits.allocation_bytes
    with pytest.raises(ab.OutOfMemoryError):
        driver.allocate(largest + 1)
    # The buffers are never used, so they take no memory.
    held = [driver.allocate(largest) for _ in range(found.handle.global_mem_size // largest)]
    with pytest.raises(ab.OutOfMemoryError, match="bytes left"):
        driver.allocate(largest)
    driver.free(held.pop())
    for buffer in (driver.allocate(largest), *held):
        driver.free(buffer)


def test_generated_code_has_no_warnings(found):
    @ab.kernel(group=(3, 2))
    def varied(flags, small, floats, counts):
        i, j = ab.index()
        unread = ab.shared(6, np.float32)
        unread[i] = 1
        k = small[i] // small[j]
        while k > 0 and flags[k] != flags[i]:
            k = (k >> small[j]) - 1
        running = ab.group_cumsum(floats[j])
        floats[i] = np.tanh(running) if k == -(2**63) else np.nan
        small[j] = floats[k] * floats[j] + 1
        ab.atomic_min(floats, 0, -np.inf)
        ab.atomic_cas(counts, 0, 1, abs(k))

    arrays = [ab.empty(6, dtype) for dtype in (bool, np.int8, np.float32, np.uint64)]
    source = varied[3, 2].compile(*arrays).source
    program = build.build_program(found, "varied", source, ["-Werror"])
    assert "warning" not in program.get_build_info(found.handle, cl.program_build_info.LOG)
    with pytest.raises(ab.CompileError, match="division by zero"):
        build.build_program(found, "warned", source + "int warned(void) { return 1 / 0; }", ["-Werror"])


@pytest.mark.parametrize("group", [None, 4])
def test_the_largest_private_array_fits(group):
    def spread(at, out):
        i = ab.index()
        own = ab.private(8192, np.float64)
        own[at[i]] = i
        if group:
            ab.barrier()
        out[i] = own[at[i]]

    out = np.zeros(4096)
    ab.kernel(group=group)(spread)[4096](np.arange(4096) * 2, out)
    np.testing.assert_array_equal(out, np.arange(4096))


def test_private_arrays_that_would_overflow_a_cpus_stack_are_refused():
    @ab.kernel(group=1024)
    def huge(at, out):
        own = ab.private(8192, np.float64)
        own[at[0]] = 1
        ab.barrier()
        out[ab.index()] = own[at[1]]

    with pytest.raises(ab.UnsupportedError, match="private"):
        huge[1024](np.zeros(2, int), np.zeros(1024))


def test_a_cache_folder_that_cannot_be_made_is_only_a_miss(tmp_path):
    script = tmp_path / "adds.py"
    script.write_text(
        """
import numpy as np, anabranch as ab

@ab.kernel
def add(x):
    x[ab.index()] += 3

with ab.device("opencl"):
    x = np.zeros(2)
    add[2](x)
    print(x)
"""
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(script / "cache"), "POCL_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("[3. 3.]\n", "")


def test_exit_is_silent_with_work_queued(tmp_path):
    script = tmp_path / "leaves.py"
    script.write_text(
        """
import numpy as np, anabranch as ab

@ab.kernel
def slow(x):
    for k in range(10**6):
        x[ab.index()] = x[ab.index()] * 0.5 + k

ab.set_default_device("opencl")
x, host, stream = ab.asarray(np.ones(8)), np.empty(8), ab.Stream()
with stream:
    slow[8](x)
    copied = ab.copy(host, x)
"""
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("element", ["x[a + b * i]", "x[min(max(i + a, 0), b)]", "x[a] + x[b - i]"])
def test_the_host_never_chooses_the_quick_program_for_a_launch_that_faults(found, monkeypatch, element):
    verdicts, passes = [], codegen.LaunchTest.passes
    monkeypatch.setattr(codegen.LaunchTest, "passes", lambda *args: verdicts.append(passes(*args)) or verdicts[-1])
    source = f"def probe(a, b, x, out):\n    i = ab.index()\n    out[i] = {element}\n"
    kernel = ab.kernel_from_source(source)
    for a, b, length in itertools.product([-9, -1, 0, 2, 2**31, 2**63 - 1], [-1, 0, 1, 3, 2**32 + 1], [2, 6]):
        x, out, expected = np.arange(1.0, length + 1), np.zeros(4), np.zeros(4)
        faults = oracle.run(source, (4,), [a, b, x, expected]).faults
        with pytest.raises(ab.KernelError) if faults else contextlib.nullcontext():
            kernel[4](a, b, x, out)
        assert faults or out.tolist() == expected.tolist(), (a, b, length)
    assert set(verdicts) == {False, True}


def answering(monkeypatch, question, answer, kernels="ab_"):
    """Make the driver say that of each kernel whose name starts so."""
    ask, question = cl.Kernel.get_work_group_info, getattr(cl.kernel_work_group_info, question)

    def lie(kernel, asked, device):
        return answer if asked == question and kernel.function_name.startswith(kernels) else ask(kernel, asked, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lie)


@pytest.mark.parametrize("is_enforced", [False, True])
def test_a_limit_that_every_kernel_gets_counts_only_if_the_driver_enforces_it(monkeypatch, is_enforced):
    answering(monkeypatch, "WORK_GROUP_SIZE", 8, kernels="")
    if is_enforced:
        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *args: cl.Context([]))
    x = np.zeros(32)
    with pytest.raises(ab.UnsupportedError, match="at most 8") if is_enforced else contextlib.nullcontext():
        ab.kernel(group=32)(grow)[32](x)
    assert x.tolist() == [not is_enforced] * 32


@pytest.mark.parametrize(
    ("question", "answer", "code", "hint"),
    [("WORK_GROUP_SIZE", 8, "opencl-launch-size", "at most 8"), ("LOCAL_MEM_SIZE", 1 << 40, "shared-limit", "smaller")],
)
def test_what_the_driver_says_of_the_built_kernel_is_heeded(monkeypatch, question, answer, code, hint):
    answering(monkeypatch, question, answer)
    x = np.zeros(16)
    with pytest.raises(ab.UnsupportedError) as caught:
        ab.kernel(group=16)(grow)[16](x)
    assert (caught.value.code, caught.value.location.filename, hint in caught.value.hint) == (code, __file__, True)
    if code == "opencl-launch-size":
        ab.kernel(tune=[{"group": 16}, {"group": 8}])(grow)[16](x)
        assert x.tolist() == [1] * 16


def test_a_driver_that_counts_all_local_memory_twice_refuses_nothing_that_fits(opencl, monkeypatch):
    from anabranch_opencl.compiler import kernel_limits

    monkeypatch.setattr(kernel_limits, "local_bytes", lambda *args, ask=kernel_limits.local_bytes: 2 * ask(*args))
    size = opencl.limits.shared_bytes // 4

    @ab.kernel(group=2)
    def swap(x):
        cells = ab.shared(size, np.int32)
        cells[x[ab.index()]] = ab.index() + 5
        ab.barrier()
        x[ab.index()] = cells[1 - x[ab.index()]]

    swap[2](x := np.arange(2))
    assert x.tolist() == [6, 5]


def test_times_are_in_the_unit_that_was_measured(opencl, monkeypatch):
    if "timing" not in opencl.capabilities:
        pytest.skip("the device has no timer")
    monkeypatch.setattr("anabranch_opencl.driver.clocks.seconds_per_tick", lambda read: read() and 2.0)
    queue = opencl._state.backend.open(opencl.index).queue(spi.QueueOptions())
    start, end = (queue.mark(spi.MarkOptions(timing=True)) for _ in range(2))
    assert end.wait(60)
    assert end.seconds_since(start) == 2 * (end.event.profile.end - start.event.profile.end) > 0
