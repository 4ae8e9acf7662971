"""No result depends on how the calling thread flushes or rounds, and its mode is left as it was."""

import contextlib
import ctypes
import inspect
import pickle
import platform
import sys

import needs
import numpy as np
import pytest
from runtime_rig import python

import anabranch as ab

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"), reason="it knows only these fenv_t"
)

MODES = ["flush", "up", "down", "to-zero"]


@contextlib.contextmanager
def mode(name):
    """Sets the bits of MXCSR or FPCR, and checks at the end that they are still the same."""
    if platform.machine() == "x86_64":
        word, flags, bits = 7, 0x3F, {"flush": 0x8040, "down": 0x2000, "up": 0x4000, "to-zero": 0x6000}
    else:
        word, flags, bits = 0, 0, {"flush": 1 << 24, "up": 1 << 22, "down": 2 << 22, "to-zero": 3 << 22}
    libm, (before, chosen, after) = ctypes.CDLL(None), ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(before)
    chosen[:] = before
    chosen[word] |= bits[name]
    libm.fesetenv(chosen)
    try:
        yield
    finally:
        libm.fegetenv(after)
        libm.fesetenv(before)
        assert after[word] | flags == chosen[word] | flags


@pytest.fixture(params=["cpu", "sim", "opencl"])
def device(request):
    with needs.device(request.param) as chosen:
        yield chosen


@ab.kernel(math="strict")
def third(x, out):
    i = ab.index()
    out[i] = x[i] / np.float32(3)


def samples(size):
    """Subnormals, and numbers whose thirds round up and down, of both signs."""
    return np.resize(np.array([1e-39, -1e-39, 1, -1, 5, -5], np.float32), size)


def same(found, expected):
    return np.asarray(found).tobytes() == np.asarray(expected).tobytes()


@pytest.mark.parametrize("name", MODES)
def test_a_launch_of_any_size(device, name):
    for size in (6, 60_000, 3_000_000)[: 1 if device.backend == "sim" else 3]:  # On cpu, each has other threads.
        x, host = samples(size), np.zeros(size, np.float32)
        with mode(name):
            third[size](x, host)
            queued, replayed = ab.empty_like(x), ab.empty_like(x)
            third[size](ours := ab.asarray(x), queued)
            with ab.flow():
                third[size](ours, replayed)
            found = [host, queued.numpy(), replayed.numpy()]
        assert all(same(each, x / np.float32(3)) for each in found)


@pytest.mark.parametrize("spec", ["cpu", "opencl"])
def test_threads_that_start_in_another_mode(spec):
    needs.device(spec)
    script = f"""import contextlib, ctypes, platform
{"".join(map(inspect.getsource, (mode, third.__wrapped__, samples, same)))}
x, out = samples(3_000_000), np.zeros(3_000_000, np.float32)
with mode("flush"), mode("up"), ab.device({spec!r}):
    third[x.size](x, out)
print(same(out, x / np.float32(3)))
with ab.device({spec!r}):
    third[x.size](x, out)
print(same(out, x / np.float32(3)))
"""
    result = python(script, env={"ANABRANCH_NUM_THREADS": "3"})
    assert (result.stdout.split(), result.stderr) == (["True", "True"], "")


@pytest.mark.parametrize("name", MODES)
@pytest.mark.parametrize("options", [{}, {"tune": [{"group": 1}]}])
def test_constants_that_are_folded(name, options, monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))

    def fold(out, given: ab.Const[ab.float32]):
        out[0], out[1], out[2] = np.float32(1e-39) / np.float32(3), np.float32(1) / np.float32(3), 1 / 3
        out[3], out[4] = np.float32(-0.1), given

    launched, compiled, plain = (ab.kernel(fold, math="strict", **options) for _ in range(3))
    out = np.zeros(5)
    with ab.device("cpu"):
        with mode(name):
            launched[1](out, 0.1)
            source = compiled[1].compile(out, 0.1, target="sim").source
        assert source == plain[1].compile(out, 0.1, target="sim").source
    assert same(out, [*(samples(3)[::2] / np.float32(3)), 1 / 3, np.float32(-0.1), np.float32(0.1)])


@pytest.mark.parametrize("name", MODES)
@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        ("ab.float32", [0.1, -0.1, 1e-39, 1e300]),
        ("ab.float32", [np.float32(1e-39), 2**24 + 1, np.int64(-(2**24) - 1)]),
        ("ab.float64", [np.float32(1e-39), 1e-310, 2**53 + 1, np.int64(-(2**53) - 1)]),
        ("bool", [1e-310]),
    ],
)
def test_numbers_that_are_packed_or_assigned(cpu, name, annotation, values):
    store = ab.kernel_from_source(f"def store(out, value: {annotation}):\n    out[0] = value")
    dtype = eval(annotation)

    def results(value):
        store[1](out := ab.empty(1, dtype), value)
        with np.errstate(over="ignore"):
            return [each.numpy() for each in (out, ab.full(2, value, dtype)[1:], ab.asarray([value], dtype))]

    for value in values:
        expected = results(value)
        with mode(name):
            found = results(value)
        assert same(found, expected), value


AWKWARD = """
def store(out, scale=1 / 3):
    out[0], out[1], out[2], out[3] = 1e-310, 0.1, 1 / 3, 0.0
    out[4], out[5] = scale, GIVEN[0] / np.float32(3)
"""
GIVEN = (np.float32(1e-39), 1e-310, 0.1)
STORED = [1e-310, 0.1, 1 / 3, 0.0, 1 / 3, GIVEN[0] / np.float32(3)]


def stored_by(kernel):
    kernel[1](out := np.ones(6))
    return out


@pytest.mark.parametrize("name", MODES)
def test_defining_and_explaining(cpu, name):
    guarded = "def k(out, n):\n    if np.float64(n > n) + 1e-310 > 0: out[n] = 1"
    compiled = ab.kernel_from_source(guarded, math="strict")[1].compile(np.ones(1), 0, target="sim")
    with mode(name):
        kernel = ab.kernel_from_source(AWKWARD, {"GIVEN": GIVEN}, math="strict")
        explanation = compiled.explain()
    assert same(stored_by(kernel), STORED)
    assert explanation == compiled.explain()


@pytest.mark.parametrize("name", MODES)
@pytest.mark.parametrize("step", ["import", "define"])
def test_source_is_found_whichever_mode_python_compiled_it_in(cpu, tmp_path, name, step):
    (path := tmp_path / "awkward.py").write_text(AWKWARD)
    scope = {"np": np, "GIVEN": GIVEN}
    with mode(name) if step == "import" else contextlib.nullcontext():
        exec(compile(AWKWARD, str(path), "exec"), scope)
    scope["store"].__defaults__ = (STORED[4],)
    with mode(name):
        kernel = ab.kernel(scope["store"], math="strict")
    assert same(stored_by(kernel), STORED)


@pytest.mark.parametrize("name", MODES)
def test_storing_and_loading(cpu, tmp_path, name):
    module = ab.Module("awkward")
    kernel = module.add(ab.kernel_from_source(AWKWARD, {"GIVEN": GIVEN}, math="strict"))
    module.export(tmp_path / "plain.abm")
    with mode(name):
        module.export(tmp_path / "other.abm")
        loaded, pickled = ab.load_module(tmp_path / "plain.abm")["store"], pickle.dumps(kernel)
        unpickled = pickle.loads(pickle.dumps(loaded))
    assert (tmp_path / "other.abm").read_bytes() == (tmp_path / "plain.abm").read_bytes()
    assert pickled == pickle.dumps(kernel)
    assert same([stored_by(loaded), stored_by(unpickled)], [STORED] * 2)


def test_an_error_leaves_the_mode_alone(cpu):
    with mode("up"), pytest.raises(ab.KernelError):
        third[7](samples(6), samples(6))
