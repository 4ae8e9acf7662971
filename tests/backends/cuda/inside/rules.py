"""The stand-in refuses each mistake that a GPU would punish."""

import ctypes
import functools
import os
import threading

import numpy as np
import pytest
from cupy.cuda import driver, nvrtc, runtime
from cupy_stand_in import state, streams
from cupy_stand_in.state import Violation

SOURCE = """
#define KERNEL extern "C" __global__ void
KERNEL store(int *a, int at) { a[at] = 1; }
KERNEL __launch_bounds__(64) bounded(int *a, int at) {}
KERNEL early_exit(int *a, int at) { if (threadIdx.x == 3) return; __syncthreads(); }
KERNEL two_barriers(int *a, int at) {
    if (threadIdx.x % 2) __syncthreads();
    else __syncthreads();
}
KERNEL full_mask(int *a, int at) { a[threadIdx.x] = __shfl_up_sync(0xffffffffu, at, 1); }
KERNEL own_lane_missing(int *a, int at) { a[0] = __shfl_up_sync(1u, at, 1); }
KERNEL absent_source(int *a, int at) { a[threadIdx.x] = __shfl_down_sync(0xffu, at, 1); }
KERNEL no_barrier(int *a, int at) {
    __shared__ int cell;
    cell = 0;
    __syncthreads();
    if (threadIdx.x == 0) cell = at;
    a[threadIdx.x] = cell;
}
KERNEL overflow(int *a, int at) { a[0] = at + 2147483647; }
KERNEL misaligned(int *a, int at) { *(int *)((char *)a + at) = 1; }
KERNEL misaligned_vector(int *a, int at) { *(float4 *)a = *(const float4 *)(a + at); }
KERNEL past_shared(int *a, int at) { __shared__ int cells[4]; cells[at] = 1; a[0] = cells[0]; }
"""
ADD_TINY = """
extern "C" __global__ void add_tiny(float *a, int at) {
    __shared__ float fixed[SIZE];
    extern __shared__ float dynamic[];
    float *cells[] = {a, fixed, fixed + SIZE - 1, dynamic};
    for (int i = 0; i < 4; i++) {
        *cells[i] = 0;
        atomicAdd(cells[i], __int_as_float(at));
        a[i] = *cells[i];
    }
}
"""
OWN_STATICS = """
template <typename T> __device__ int length() { static const int n = SIZE; const int *volatile at = &n; return *at; }
extern "C" __global__ void own_statics(int *a, int at) { a[0] = length<int>(); }
"""


def cubin(source=SOURCE, arch="sm_75"):
    program = nvrtc.createProgram(source, "k.cu", [], [])
    nvrtc.compileProgram(program, [f"-arch={arch}"])
    return nvrtc.getCUBIN(program)


@pytest.fixture(scope="module")
def image():
    return cubin() + b"\0"


class Bench:
    def __init__(self, image):
        runtime.setDevice(0)
        self.image = image
        self.module = driver.moduleLoadData(image)
        self.stream = runtime.streamCreateWithPriority(runtime.streamNonBlocking, 0)
        self.memory = runtime.malloc(4096)
        self.host = np.zeros(1 << 16, np.int32)
        self.gate = threading.Event()

    def launch(self, name="store", at=0, sizes=(1, 1, 1, 1, 1, 1), shared=0, pointer=None):
        values = (ctypes.c_uint64 * 2)(pointer or self.memory, at)
        table = (ctypes.c_uint64 * 2)(ctypes.addressof(values), ctypes.addressof(values) + 8)
        function = driver.moduleGetFunction(self.module, name)
        driver.launchKernel(function, *sizes, shared, self.stream, ctypes.addressof(table), 0)

    def load(self, source):
        self.module = driver.moduleLoadData(cubin(source) + b"\0")

    def run(self, name, threads, at=0, shared=0):
        self.launch(name, at, (1, 1, 1, threads, 1, 1), shared)
        runtime.streamSynchronize(self.stream)
        self.copy(self.host.ctypes.data, self.memory, 4096)
        return self.host[:threads]

    def copy(self, dst, src, nbytes):
        runtime.memcpyAsync(dst, src, nbytes, runtime.memcpyDefault, self.stream)

    def event(self, flags=0):
        event = runtime.eventCreateWithFlags(flags)
        runtime.eventRecord(event, self.stream)
        return event

    def hold(self):
        with state.changed:
            streams.stream(self.stream).add(lambda: self.gate.wait() and None)

    def capture(self):
        runtime.streamBeginCapture(self.stream)

    def free_early(self, free, what):
        self.hold()
        self.launch()
        threading.Timer(0.01, self.open_gate).start()
        with state.changed:  # The gate stays shut until the free is waiting.
            free(what)
        runtime.streamSynchronize(self.stream)

    def open_gate(self):
        with state.changed:
            self.gate.set()


@pytest.fixture
def bench(image):
    made = Bench(image)
    yield made
    made.gate.set()
    streams.streams.pop(made.stream, None)
    state.GPUS[0].sticky = 0
    (state.FOLDER / "violations").write_text("")


def elsewhere(action):
    """On a new thread."""
    raised = []

    def attempt():
        try:
            action()
        except Violation as error:
            raised.append(error)

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    for error in raised:
        raise error


def event_of_gpu_1():
    runtime.setDevice(1)
    return runtime.eventCreateWithFlags(0)


SHARED = runtime.eventInterprocess | runtime.eventDisableTiming
MISTAKES = {
    "no context": lambda b: elsewhere(b.launch),
    "opened device 0": lambda b: elsewhere(functools.partial(runtime.eventQuery, event_of_gpu_1())),
    "while GPU 1 was current": lambda b: (runtime.setDevice(1), b.launch()),
    "a stream of GPU 0": lambda b: (runtime.setDevice(1), b.event()),
    r"\(1, 65536, 1, .* past CUDA's limits": lambda b: b.launch(sizes=(1, 65536, 1, 1, 1, 1)),
    r"65\) is past CUDA's limits": lambda b: b.launch(sizes=(1, 1, 1, 1, 1, 65)),
    r"\(0, .* past CUDA's limits": lambda b: b.launch(sizes=(0, 1, 1, 1, 1, 1)),
    "more threads than its kernel allows": lambda b: b.launch("bounded", sizes=(1, 1, 1, 65, 1, 1)),
    "without opting in": lambda b: b.launch(shared=49 << 10),
    "not in memory that a GPU can reach": lambda b: b.launch(pointer=b.host.ctypes.data),
    "was given": lambda b: runtime.malloc(np.int64(8)),
    "overrun their allocation": lambda b: b.copy(b.memory + 8, b.host.ctypes.data, 4096),
    "overlap": lambda b: b.copy(b.memory, b.memory + 4, 8),
    "not in live device memory": lambda b: (runtime.free(b.memory), b.copy(b.memory, b.host.ctypes.data, 4)),
    "not a live allocation": lambda b: (runtime.free(b.memory), runtime.free(b.memory)),
    "not a live stream": lambda b: (runtime.streamDestroy(b.stream), b.launch()),
    "not a live module": lambda b: (driver.moduleUnload(b.module), b.launch()),
    "blocked behind other work": lambda b: (b.hold(), b.copy(b.host.ctypes.data, b.memory, 4)),
    "a blocking stream": lambda b: runtime.streamCreateWithPriority(0, 0),
    "per-thread stream": lambda b: runtime.eventRecord(b.event(), 2),
    "cannot be timed": lambda b: b.event(runtime.eventInterprocess),
    "untimed": lambda b: runtime.eventElapsedTime(b.event(), b.event(runtime.eventDisableTiming)),
    "unfinished": lambda b: (b.hold(), runtime.eventElapsedTime(b.event(), b.event())),
    "the legacy stream": lambda b: runtime.streamBeginCapture(1),
    "during its capture": lambda b: (b.capture(), runtime.streamSynchronize(b.stream)),
    "from outside": lambda b: (b.capture(), runtime.streamWaitEvent(b.stream, runtime.eventCreateWithFlags(0))),
    "recorded in a capture": lambda b: (b.capture(), b.event()),
    "ordinary host memory was captured": lambda b: (b.capture(), b.copy(b.memory, b.host.ctypes.data, 4)),
    "free may synchronise": lambda b: (b.capture(), runtime.free(b.memory)),
    "loading a module may synchronise": lambda b: (b.capture(), driver.moduleLoadData(b.image)),
    "only the base": lambda b: runtime.ipcGetMemHandle(runtime.malloc(2 << 20) + 256),
    "exposes its neighbours": lambda b: runtime.ipcGetMemHandle(b.memory),
    "its own interprocess handle": lambda b: runtime.ipcOpenEventHandle(runtime.ipcGetEventHandle(b.event(SHARED))),
    "only an interprocess event": lambda b: runtime.ipcGetEventHandle(b.event()),
    "NVRTC warned": lambda b: cubin("__global__ void ab_k_kernel(long long first_x) { int unused; }"),
}
WRONG_WORK = [
    ("same barrier", lambda b: b.run("early_exit", 8)),
    ("same barrier", lambda b: b.run("two_barriers", 8)),
    ("a lane that does not take part", lambda b: b.run("full_mask", 40)),
    ("leaves out its caller", lambda b: b.run("own_lane_missing", 2)),
    ("leaves undefined", lambda b: b.run("overflow", 1, at=1)),
    ("leaves undefined", lambda b: b.run("misaligned", 1, at=2)),
    ("leaves undefined", lambda b: b.run("misaligned_vector", 1, at=6)),
    ("leaves undefined", lambda b: b.run("past_shared", 1, at=4)),
    ("memory or code was freed", lambda b: b.free_early(runtime.free, b.memory)),
    ("memory or code was freed", lambda b: b.free_early(driver.moduleUnload, b.module)),
]


@pytest.mark.parametrize("rule", MISTAKES)
def test_a_wrong_call_is_refused_and_written_down(bench, rule):
    with pytest.raises(Violation, match=rule) as caught:
        MISTAKES[rule](bench)
    assert str(caught.value) in (state.FOLDER / "violations").read_text()


@pytest.mark.parametrize(("rule", "mistake"), WRONG_WORK)
def test_wrong_work_fails_when_it_runs(bench, rule, mistake):
    with pytest.raises(runtime.CUDARuntimeError):
        mistake(bench)
    assert rule in (state.FOLDER / "violations").read_text()


def test_what_a_gpu_gets_wrong_silently_is_wrong_here_too(bench):
    assert bench.run("full_mask", 32, at=7).tolist() == [7] * 32
    assert [each == 7 for each in bench.run("absent_source", 8, at=7)] == [True] * 7 + [False]
    assert set(bench.run("no_barrier", 64, at=7)) == {0, 7}
    assert bench.host[100] != 0


def test_a_float_atomic_flushes_in_global_memory_alone_whatever_was_loaded_before(bench):
    """The arrays are large, so that the shared memory of one module lies far from that of the others."""
    for size in (12000, 12001, 12002, 2):
        bench.load(f"#define SIZE {size}{ADD_TINY}")
        bench.run("add_tiny", 1, at=1, shared=4)
        assert bench.host[:4].tolist() == [0, 1, 1, 1]


def test_modules_do_not_share_the_static_variables_of_their_templates(bench):
    for size in (3, 5):
        bench.load(f"#define SIZE {size}{OWN_STATICS}")
        assert bench.run("own_statics", 1)[0] == size


def test_a_stray_store_is_sticky_and_a_query_only_returns_it(bench):
    event = bench.event()
    with pytest.raises(runtime.CUDARuntimeError, match="IllegalAddress"):
        bench.run("store", 1, at=1024)
    assert runtime.eventQuery(event) == 700
    with pytest.raises(runtime.CUDARuntimeError, match="IllegalAddress"):
        runtime.malloc(8)


def test_a_cubin_needs_its_last_byte_and_its_own_architecture(bench, image):
    for code, status in ((image[:-1], 200), (cubin("", "sm_90") + b"\0", 209)):
        with pytest.raises(driver.CUDADriverError) as caught:
            driver.moduleLoadData(code)
        assert caught.value.status == status


def test_work_is_pending_until_it_runs_and_captured_work_does_not(bench):
    bench.hold()
    event = bench.event()
    assert (runtime.eventQuery(event), runtime.eventQuery(runtime.eventCreateWithFlags(0))) == (600, 0)
    bench.gate.set()
    bench.capture()
    bench.launch(at=5)
    graph = runtime.graphInstantiate(runtime.streamEndCapture(bench.stream))
    assert bench.run("store", 8)[5] != 1
    runtime.graphLaunch(graph, bench.stream)
    assert bench.run("store", 8)[5] == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_may_call_nothing(bench):
    child = os.fork()
    if not child:
        try:
            runtime.free(bench.memory)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert "forked child" in (state.FOLDER / "violations").read_text()
