"""Hand-written source. It is written here in the macros of the backend's `native_prelude`."""

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch_conformance.support.capabilities import require, supported_dtypes
from anabranch_conformance.support.internals import backend_of

pytestmark = pytest.mark.usefixtures("device")

F = np.float32
AXPY = """
KERNEL void axpy(float a, GLOBAL const float *x, GLOBAL float *y, int n) {
    int i = GLOBAL_ID(0);
    if (i < n) y[i] += a * x[i] + 100;
}
"""


def axpy(a: ab.float32, x: ab.In[ab.float32], y, n: ab.int32):
    """The Python body of a kernel whose native variant adds 100 more, to show which of the two ran."""
    i = ab.index()
    if i < n:
        y[i] += a * x[i]


@pytest.fixture
def prelude(device):
    require(device, "native-source")
    return backend_of(device).native_prelude


@pytest.fixture
def native(device, prelude):
    """Makes a kernel with a variant for the device, from text or from a path."""

    def make(function, source, group=None, tune=None, **details):
        variant = ab.Native(prelude + source if isinstance(source, str) else source, **details)
        return ab.kernel(function, native={device.backend: variant}, group=group, tune=tune)

    return make


def test_the_python_body_serves_a_backend_with_no_variant():
    y = ab.ones(5, F)
    ab.kernel(axpy, native={"elsewhere": "not even C;"})[5](2, ab.ones(5, F), y, 5)
    assert y.numpy().tolist() == [3] * 5


def test_a_body_of_dots_serves_none(device):
    @ab.kernel(native={"elsewhere": AXPY})
    def only_there(x): ...

    with pytest.raises(ab.UnsupportedError, match=f"{device.backend}.*elsewhere"):
        only_there[4](ab.zeros(4, F))


def test_a_backend_takes_source_only_if_it_says_so(device):
    if "native-source" in device.capabilities:
        assert isinstance(backend_of(device), spi.NativeBackend)
        return
    with pytest.raises(ab.UnsupportedError, match="native-source"):
        ab.kernel(axpy, native={device.backend: AXPY})[1](1, ab.ones(1, F), ab.ones(1, F), 1)


@pytest.mark.needs("small-ints")
def test_halves_and_complex_numbers_are_passed_as_their_bits_and_parts(native):
    def signs(halves, numbers): ...

    source = """
    KERNEL void signs(GLOBAL unsigned short *halves, GLOBAL float *numbers) {
        if (GLOBAL_ID(0) > 0) return;
        halves[0] ^= 0x8000;
        numbers[1] = -numbers[1];
    }
    """
    halves, numbers = ab.asarray(np.float16([1, 2])), ab.asarray(np.complex64([1 + 2j, 3 + 4j]))
    native(signs, source)[1](halves[1:], numbers[1:])
    assert (halves.numpy().tolist(), numbers.numpy().tolist()) == ([1, -2], [1 + 2j, 3 - 4j])
    with pytest.raises(ab.LaunchError, match=r"(?s)number of complex64.*0-d array"):
        native(signs, source)[1](halves, np.complex64(1))


def test_the_variant_runs_in_place_of_the_body(native):
    kernel, x, y = native(axpy, AXPY), ab.arange(1000, dtype=F), ab.zeros(1000, F)
    kernel[1000](2, x, y, n=1000)
    np.testing.assert_array_equal(y.numpy(), 2 * np.arange(1000) + 100)
    kernel.with_options(native=None)[1000](-2, x, y, 1000)
    kernel[0](2, x, y, 1000)
    np.testing.assert_array_equal(y.numpy(), np.full(1000, 100))


def test_a_view_arrives_as_a_pointer_to_its_first_element(native):
    kernel, whole, expected = native(axpy, AXPY), ab.arange(40, dtype=F), np.arange(40, dtype=F)
    for read, written in ((1, 23), (30, 7), (5, 5), (0, 0)):
        kernel[9](2, whole[read : read + 9], whole[written : written + 9], 9)
        expected[written : written + 9] += 2 * expected[read : read + 9] + 100
    kernel[1](2, whole[3:3], whole[9:9], 0)
    np.testing.assert_array_equal(whole.numpy(), expected)


def test_numpy_arrays_are_updated_in_place_and_inputs_may_be_read_only(native):
    kernel, x, y = native(axpy, AXPY), np.ones(4, F), np.zeros(6, F)
    x.flags.writeable = False
    kernel[4](3, x, y[1:5], 4)
    assert y.tolist() == [0, 103, 103, 103, 103, 0]
    with pytest.raises(ab.LaunchError, match="read-only"):
        kernel[4](3, y[:4], x, 4)


def test_every_type_of_number_arrives_whole(device, native):
    dtypes = [np.dtype(name) for name in supported_dtypes(device)]
    spelled = [backend_of(device).native_type(spi.ir.Type.of(dtype)) for dtype in dtypes]
    python = ", ".join(f"v{at}: np.{dtype.name}, out{at}" for at, dtype in enumerate(dtypes))
    listed = ", ".join(f"{name} v{at}, GLOBAL {name} *out{at}" for at, name in enumerate(spelled))
    stores = "".join(f"*out{at} = v{at};" for at in range(len(dtypes)))
    stub = ab.kernel_from_source(f"def keep({python}): ...")
    kernel = native(stub, f"KERNEL void keep({listed}) {{ if (GLOBAL_ID(0) == 0) {{ {stores} }} }}")
    extremes = {"b": lambda _: True, "f": lambda dtype: dtype.type(-0.1).item()}
    values = [
        extremes.get(dtype.kind, lambda dtype: np.iinfo(dtype).min or np.iinfo(dtype).max)(dtype) for dtype in dtypes
    ]
    arrays = [ab.zeros(3, dtype) for dtype in dtypes]
    kernel[1](*(each for value, array in zip(values, arrays, strict=True) for each in (value, array[1:])))
    assert [array.numpy().tolist() for array in arrays] == [[0, value, 0] for value in values]


def test_constants_are_macros(native):
    def pick(out, N: ab.Const[int], ON: ab.Const[bool], SCALE: ab.Const[ab.float32], T: ab.Const, OP: ab.Const): ...

    source = """
    KERNEL void pick(GLOBAL T *out) {
    #if ON && N < 0
        if (GLOBAL_ID(0) == 0) out[0] = 1-N OP SCALE;
    #endif
    }
    """
    kernel, floats, integers = native(pick, source), ab.zeros(2, F), ab.zeros(1, np.int32)
    kernel[1](floats, -3, True, 0.5, F, "*")
    kernel[1](floats[1:], -3, False, 0.5, F, "*")
    kernel[1](integers, -4, True, -2, np.int32, "/")
    assert (floats.numpy().tolist(), integers.item()) == ([2.5, 0], -1)


def test_the_last_axis_is_x_and_the_grid_is_rounded_up_to_whole_groups(native):
    def where(out): ...

    source = """
    KERNEL void located(GLOBAL int *out) {
        out[(GLOBAL_ID(2) * 8 + GLOBAL_ID(1)) * 16 + GLOBAL_ID(0)] = LOCAL_SIZE(0) + 10 * LOCAL_SIZE(1) + OFFSET;
    }
    """
    out, expected = ab.zeros((4, 8, 16), np.int32), np.zeros((4, 8, 16))
    native(where, source, group=(1, 2, 4), entry="located", options=["-DOFFSET=300"])[3, 5, 9](out)
    expected[:3, :6, :12] = 324
    np.testing.assert_array_equal(out.numpy(), expected)


def test_each_group_has_its_own_shared_memory(native):
    def mirror(x: ab.In[ab.int32], out): ...

    source = """
    KERNEL void mirror(GLOBAL const int *x, GLOBAL int *out SCRATCH_PARAMETER(int, given)) {
        SCRATCH(int, given);
        SHARED int declared[16];
        int t = LOCAL_ID(0);
        declared[t] = x[GLOBAL_ID(0)];
        BARRIER;
        given[t] = declared[15 - t];
        BARRIER;
        out[GLOBAL_ID(0)] = given[(t + 1) % 16] + declared[t];
    }
    """
    x = np.arange(16 * 256 + 3, dtype=np.int32)
    out = ab.zeros(x.size - 3, np.int32)
    native(mirror, source, group=16, shared_bytes=64)[out.size](ab.asarray(x)[3:], out)
    rows = x[3:].reshape(-1, 16)
    np.testing.assert_array_equal(out.numpy(), (np.roll(rows[:, ::-1], -1, 1) + rows).ravel())


def test_limits_are_checked(device, native):
    args = 1, ab.ones(1, F), ab.ones(1, F), 1
    with pytest.raises(ab.UnsupportedError, match="group"):
        native(axpy, AXPY, group=2 * device.limits.group_size)[1](*args)
    with pytest.raises(ab.UnsupportedError, match="shared"):
        native(axpy, AXPY, shared_bytes=1 << 30)[1](*args)


def test_it_is_ordered_with_work_on_other_streams(native):
    kernel, streams = native(axpy, AXPY), [ab.Stream() for _ in range(3)]
    x, y = ab.zeros(4096, F), ab.zeros(4096, F)
    for turn in range(6):
        with streams[turn % 3]:
            x[...] = turn
        with streams[(turn + 1) % 3]:
            kernel[4096](1, x, y, 4096)
    np.testing.assert_array_equal(y.numpy(), np.full(4096, 615))


def test_a_flow_records_it(native):
    kernel, x, y = native(axpy, AXPY), ab.ones(12, F), ab.zeros(12, F)
    with ab.flow(run=False) as flow:
        kernel[4](1, x[:4], y[2:6], 4)
        kernel[4](2, x[4:8], y[8:], 4)
    assert not y.numpy().any()
    flow.replay(3)
    assert y.numpy().tolist() == [0, 0, *[303] * 4, 0, 0, *[306] * 4]


def test_it_may_be_tuned(native):
    def add(y, n: ab.int32, EACH: ab.Const[int]): ...

    source = """
    KERNEL void add(GLOBAL float *y, int n) {
        for (int k = 0; k < EACH; k++) if (GLOBAL_ID(0) < n) y[GLOBAL_ID(0)] += 1.0f / EACH;
    }
    """
    y = ab.zeros(50, F)
    native(add, source, tune=[{"group": 4, "EACH": 1}, {"group": 16, "EACH": 2}])[50](y, 50)
    np.testing.assert_array_equal(y.numpy(), np.ones(50))


def test_an_edited_file_or_header_is_recompiled(native, prelude, tmp_path):
    def put(out): ...

    file, header, out = tmp_path / "put.src", tmp_path / "value.h", ab.zeros(3, np.int32)
    text = prelude + '#include "value.h"\nKERNEL void put(GLOBAL int *out) { if (!GLOBAL_ID(0)) *out = value() + 1; }'
    file.write_text(text)
    header.write_text("DEVICE int value(void) { return 10; }")
    kernel = native(put, file)
    kernel[1](out)
    header.write_text("DEVICE int value(void) { return 20; }")
    kernel[1](out[1:])
    file.write_text(text.replace("+ 1", "+ 2"))
    kernel[1](out[2:])
    assert out.numpy().tolist() == [11, 21, 22]


def test_a_second_kernel_finds_the_binary_in_the_cache(device, native, monkeypatch):
    args = 1, ab.ones(1, F), ab.ones(1, F), 1
    first = native(axpy, AXPY)[1].compile(*args)
    monkeypatch.setattr(type(backend_of(device)), "compile_native", lambda *_: pytest.fail("it compiled again"))
    assert native(axpy, AXPY)[1].compile(*args).binary == first.binary


@pytest.mark.parametrize("culprit", ["put.src", "a header.h"])
def test_a_build_error_points_at_its_line(native, prelude, tmp_path, culprit):
    def put(out, N: ab.Const[int] = 1): ...

    texts = {
        "put.src": '#include "prelude.h"\n#include "a header.h"\nKERNEL void put(GLOBAL int *out) { *out = N; }\n',
        "a header.h": "#pragma once\n/* two\nlines */ DEVICE int helper(void) { return N; }\n",
        "prelude.h": prelude,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text.replace(" N;", " unheard_of;") if name == culprit else text)
    with pytest.raises(ab.CompileError, match="unheard_of") as caught:
        native(put, tmp_path / "put.src")[1](ab.zeros(1, np.int32))
    assert (caught.value.location.filename, caught.value.location.lineno) == (str(tmp_path / culprit), 3)
    assert "unheard_of" in caught.value.location.text
    assert __file__ in str(caught.value)


def test_a_missing_entry_point_is_named(native):
    with pytest.raises(ab.CompileError, match="not_there") as caught:
        native(axpy, AXPY, entry="not_there")[1](1, ab.ones(1, F), ab.ones(1, F), 1)
    assert caught.value.code == "native-entry"


def test_too_few_arguments_for_the_entry_point_are_refused(native):
    def short(a: ab.float32, x, y): ...

    with pytest.raises(ab.CompileError) as caught:
        native(short, AXPY, entry="axpy")[1](1, ab.ones(1, F), ab.ones(1, F))
    assert caught.value.code == "native-signature"


def test_one_array_may_come_twice_and_an_entry_point_may_have_no_parameter(native):
    def nothing(): ...

    native(nothing, "KERNEL void nothing(void) {}")[1]()
    native(axpy, AXPY)[4](2, y := ab.ones(4, F), y, 4)
    assert y.numpy().tolist() == [103] * 4


def test_a_parameter_of_another_type_is_refused_but_may_differ_in_sign(native):
    native(axpy, AXPY.replace("int n", "unsigned n"))[1](1, ab.ones(1, F), y := ab.ones(1, F), 1)
    assert y.item() == 102
    with pytest.raises(ab.CompileError) as caught:
        native(axpy, AXPY.replace("float a", "int a"))[1](1, ab.ones(1, F), y, 1)
    assert caught.value.code == "native-signature"


def test_an_array_that_is_not_contiguous_is_refused_even_after_one_that_is(native):
    kernel, x, y = native(axpy, AXPY), ab.ones((4, 4), F), ab.zeros((4, 4), F)
    kernel[8](1, x, y[:2], 8)
    for strided in (y[::2], y[:, :2], y.T, y[0, ::-1]):
        with pytest.raises(ab.LaunchError, match="argument y of axpy must be contiguous"):
            kernel[8](1, x, strided, 4)
    assert y.numpy().sum() == 808


def test_a_number_needs_an_annotation(native):
    def vague(a, x, y, n: ab.int32): ...

    x = ab.ones(1, F)
    with pytest.raises(ab.LaunchError, match="argument a of vague is a number with no annotation"):
        native(vague, AXPY, entry="axpy")[1](1.0, x, x, 1)
    with pytest.raises(ab.LaunchError, match="0-d array"):
        native(axpy, AXPY)[1](x[0], x, x, 1)
    with pytest.raises(ab.LaunchError, match="does not fit int32"):
        native(axpy, AXPY)[1](1, x, x, 2**31)
