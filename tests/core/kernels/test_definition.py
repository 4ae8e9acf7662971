"""`ab.kernel` and its options, compiling without running, and what makes a kernel compile again."""

import gc
import pickle
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anabranch as ab
from anabranch.kernels import launch, specialisation_cache

GAIN = 2


@pytest.fixture(autouse=True)
def compiles(tmp_path, monkeypatch):
    """The names of the kernels that reach the cpu backend, with an empty cache."""
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    names, backend = [], ab.device("cpu")._state.backend
    compile = backend.compile

    def counted(kernel, target):
        names.append(kernel.name)
        return compile(kernel, target)

    with ab.device("cpu"):
        ab.zeros(4), ab.zeros(4, ab.int64)
        monkeypatch.setattr(backend, "compile", counted)
        yield names


@ab.kernel
def fill(out, value):
    """Store one value everywhere."""
    out[ab.index()] = value


def result(kernel):
    out = np.zeros(1)
    kernel[1](out)
    return out[0]


def test_a_kernel_looks_like_its_function():
    assert (fill.__name__, fill.__doc__, fill.__module__) == ("fill", "Store one value everywhere.", __name__)
    assert isinstance(fill, ab.Kernel)
    assert "fill" in repr(fill)
    assert pickle.loads(pickle.dumps(fill)) is fill
    with pytest.raises(TypeError):
        list(fill)


def test_with_options_changes_a_copy_and_keeps_the_rest():
    @ab.kernel(float_type=ab.float32)
    def tenth(out):
        out[0] = len(out) / 10

    assert result(tenth.with_options(float_type=ab.float64)) == 0.1
    assert result(tenth.with_options(math="strict")) == result(tenth) == float(np.float32(0.1))


@pytest.mark.parametrize(
    "options",
    [
        {"group": 0},
        {"group": (1,) * 9},
        {"group": 2.0},
        {"group": ()},
        {"math": "quick"},
        {"float_type": ab.int32},
        {"float_type": np.float16},
        {"float_type": None},
        {"checked": "no"},
        {"flow_only": None},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_where_it_is_given(options):
    for define in (ab.kernel, fill.with_options):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be") as caught:
            define(**options)
        assert (caught.value.code, caught.value.location.filename) == ("bad-option", __file__)


def test_an_unknown_option_is_refused():
    with pytest.raises(ab.Error, match="no option 'fastmath'"):
        fill.with_options(fastmath=True)


def test_kernel_from_source_takes_the_last_function():
    namespace = {"SHIFT": 1}
    text = """
        def helper(x):
            return math.sqrt(x) + SHIFT

        def last(out):
            out[ab.index()] = helper(np.float64(16)) + 0.1
    """
    assert result(ab.kernel_from_source(text, namespace)) == 5.1
    assert namespace == {"SHIFT": 1}
    decorated = ab.kernel_from_source("@ab.kernel(float_type=ab.float32)\ndef k(x): x[0] = len(x) / 10", checked=False)
    assert result(decorated) == float(np.float32(0.1))


def test_a_body_of_dots_is_not_mistaken_for_one_that_does_nothing():
    with pytest.raises(ab.UnsupportedError, match="no code for cpu"):
        ab.kernel_from_source("def later(): ...")[1]()
    ab.kernel_from_source("def nothing(): pass")[1]()


def test_flow_only_kernels_run_only_in_flows():
    only, out = fill.with_options(flow_only=True), ab.zeros(1)
    for value in (1.0, 2.0):
        with pytest.raises(ab.OutsideFlowError):
            only[1](out, 9.0)
        with ab.flow():
            only[1](out, value)
        assert out.item() == value


def test_compile_runs_nothing_and_spares_the_launch_its_compile(compiles):
    kernel, out = fill.with_options(), ab.zeros(4)
    compiled = kernel[4].compile(out, value=1.0)
    assert isinstance(compiled.binary, bytes)
    assert "double" in compiled.source
    assert not out.numpy().any()
    assert kernel[9].compile(np.zeros(2), 3.0, target=" CPU:0 ").binary == compiled.binary
    kernel[4](out, 1.0)
    assert compiles == ["fill"]


def test_compile_for_an_architecture_needs_a_backend_that_can():
    with pytest.raises(ab.BackendUnavailableError):
        fill[1].compile(np.zeros(1), 1.0, target="nonesuch:big")
    with pytest.raises(ab.UnsupportedError, match="present"):
        fill[1].compile(np.zeros(1), 1.0, target="sim:big")


def test_compile_for_another_architecture():
    binaries = {fill[1].compile(np.zeros(1), 1.0, target=f"cpu:{arch}").binary for arch in ("avx2", "avx512")}
    assert len(binaries) == 2


def test_each_signature_compiles_once_however_they_alternate(compiles, monkeypatch):
    monkeypatch.setattr(launch, "_RECENT", 2)
    kernel, out = fill.with_options(), ab.zeros(4)
    for _ in range(3):
        for value in (1, 2.0, np.float32(3), np.int32(4)):
            kernel[4](out, value)
            assert out.numpy().tolist() == [value] * 4
    assert len(compiles) == 4


def test_a_busy_signature_comes_to_be_tried_first():
    kernel, out = fill.with_options(), ab.zeros(4)
    kernel[4](out, 1)
    (busy,) = recent = kernel[4]._recent
    kernel[4](out, 2.0)
    assert recent.index(busy) == 1
    for value in range(launch._LATE_HITS):
        kernel[4](out, value)
    assert recent.index(busy) == 0
    assert out.numpy().tolist() == [value] * 4


def test_six_racing_first_launches_compile_once(compiles):
    kernel, start = fill.with_options(), threading.Barrier(6)

    def first_launch(value):
        out = ab.zeros(4, device="cpu")
        start.wait()
        kernel[4](out, value)
        return out.numpy().tolist()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(first_launch, range(6))) == [[value] * 4 for value in range(6)]
    assert compiles == ["fill"]


def test_the_next_launch_uses_the_new_value_of_whatever_was_compiled_in(monkeypatch):
    def helper():
        return GAIN

    closed, table, settings = 10, np.array([100.0]), types.SimpleNamespace(level=1000)

    @ab.kernel
    def total(out):
        out[0] = helper() + closed + table[ab.index()] + abs(settings.level)

    assert result(total) == result(total) == 1112
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert result(total) == 1113
    closed = 20
    assert result(total) == 1123
    table[0] = 200
    assert result(total) == 1223
    settings.level = 2000
    assert result(total) == 2223
    monkeypatch.setitem(globals(), "abs", lambda x: 0)
    assert result(total) == 223


def test_a_global_that_keeps_changing_is_named_in_one_warning():
    step = 0

    @ab.kernel
    def stepping(out):
        out[0] = step

    def run(steps):
        nonlocal step
        for step in steps:
            assert result(stepping) == step

    run(range(specialisation_cache.RECOMPILES_BEFORE_WARNING))
    with pytest.warns(RuntimeWarning, match="stepping .* because step changed") as caught:
        run(range(10, 14))
    assert [warning.filename for warning in caught] == [__file__]


def test_rebinding_to_an_equal_value_compiles_nothing(compiles):
    scale = 0.5

    @ab.kernel
    def scaled(out):
        out[0] = scale

    for _ in range(10):
        scale = float("0.5")
        assert result(scaled) == 0.5
    assert compiles == ["scaled"]


def test_a_kernel_keeps_no_argument_or_context_alive():
    context, host = ab.Context("cpu"), np.zeros(4)
    with context:
        fill[4](ab.zeros(4), 1.0)
        fill[4](host, 1.0)
    context.synchronize()
    references = weakref.ref(context), weakref.ref(host)
    del context, host
    gc.collect()
    assert [reference() for reference in references] == [None, None]
