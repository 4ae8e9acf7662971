"""What the real NVRTC makes of generated and native source, with no driver."""

import re
import struct

import numpy as np
import pytest

import anabranch as ab
from anabranch_cuda.binary import CudaBinary

pytestmark = pytest.mark.usefixtures("nvrtc")

F = np.float32
ROW, SQUARE = np.zeros(64, F), np.zeros((64, 64), F)


def saxpy(a, x, y):
    i = ab.index()
    y[i] = a * x[i] + y[i]


def compiled(body, grid, *args, target="cuda:sm_90", **options):
    return ab.kernel(body, **options)[grid].compile(*args, target=target)


@pytest.fixture
def ptx_of(nvrtc, monkeypatch, tmp_path):
    """The PTX behind a kernel's cubin, made with the backend's own options."""
    found, get_cubin = [], nvrtc.getCUBIN
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(nvrtc, "getCUBIN", lambda program: found.append(nvrtc.getPTX(program)) or get_cubin(program))
    return lambda *args, **options: compiled(*args, **options) and found.pop().decode()


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_target_needs_no_device_and_gives_a_whole_cubin(arch):
    def count(out):
        ab.atomic_add(out, 0, F(1))

    result = compiled(count, 64, ROW, target=f"cuda:{arch}")
    programs, sections = struct.unpack_from("<QQ", result.binary, 32)
    program_size, program_count, section_size, section_count = struct.unpack_from("<4H", result.binary, 54)
    end = max(programs + program_size * program_count, sections + section_size * section_count)
    assert (result.binary[:4], len(CudaBinary.unpack(result.binary).code)) == (b"\x7fELF", end)
    assert arch.encode() in result.binary
    assert 'extern "C" __global__' in result.source


@pytest.mark.parametrize("arch", ["sm_20", "compute_90", "sm_90 -G"])
def test_an_unknown_architecture_lists_the_choices(arch):
    with pytest.raises(ab.UnsupportedError, match="cuda:sm_90"):
        compiled(saxpy, 64, F(2), ROW, ROW.copy(), target=f"cuda:{arch}")


def lookup(table, keys, out):
    i = ab.index()
    out[i] = table[keys[i]]


def stencil(u, out):
    i, j = ab.index()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


@pytest.mark.parametrize(
    ("body", "grid", "args", "vector", "scalar"),
    [
        (saxpy, 64, (F(2), ROW, ROW.copy()), "LLS", "l{8}s{4}"),
        (lookup, 64, (ROW, np.zeros(64, np.int32), ROW.copy()), "Ll{4}S", "l{8}s{4}"),
        (stencil, (64, 64), (SQUARE, SQUARE.copy()), "[Ll]{5}S", "l{16}s{4}"),
    ],
)
def test_a_thread_makes_all_its_loads_before_its_first_store(ptx_of, body, grid, args, vector, scalar):
    """A capital is an access of 128 bits."""
    entries = dict(re.findall(r"(?s)\.entry ab_[a-z]+_kernel(\w*)(.*?)\n}", ptx_of(body, grid, *args)))
    for suffix, wanted in (("", vector), ("_scalar", scalar)):
        accesses = re.findall(r"(l|s)[dt]\.global(?:\.nc)?(\.v4)?\.[fbu]32", entries[suffix])
        assert re.search(wanted, "".join(kind.upper() if is_vector else kind for kind, is_vector in accesses))


@pytest.mark.parametrize(("math", "fuses", "flushes"), [("strict", 0, 0), ("default", 1, 0), ("fast", 1, 1)])
def test_each_math_mode_rounds_as_it_says(ptx_of, math, fuses, flushes):
    def formula(x, y):
        i = ab.index()
        y[i] = np.sqrt(x[i] * x[i] + y[i]) / x[i]

    ptx = ptx_of(formula, 64, ROW, ROW.copy(), math=math)
    assert ("fma." in ptx, ".ftz" in ptx, ".approx" in ptx) == (fuses, flushes, flushes)
    assert not re.search(r"(mul|add)(\.ftz)?\.f32|\.f64", ptx), "what has no rounding mode may be fused by ptxas"


def test_a_group_operation_is_shuffles_and_two_barriers_with_nothing_in_local_memory(ptx_of):
    def total(x):
        x[ab.index()] = ab.group_sum(x[ab.index()])

    ptx = ptx_of(total, 256, ROW, group=256, checked=False)
    assert (ptx.count("shfl.sync"), ptx.count("bar.sync"), ".local" in ptx) == (5 + 3, 2, False)


def test_a_failed_build_has_the_compilers_log(monkeypatch):
    from anabranch_cuda.compiler.dialect import CudaC

    def meet():
        ab.barrier()

    monkeypatch.setattr(CudaC, "barrier", "no_such_function();")
    with pytest.raises(ab.CompileError, match="no_such_function") as caught:
        compiled(meet, 8, group=8)
    assert caught.value.code == "cuda-refused"


def native(source, **details):
    def scale(x, by: ab.float32): ...

    return compiled(scale, 64, ROW, 2, native={"cuda": ab.Native(source, **details)})


def test_a_mistake_in_a_header_is_shown_at_its_line(tmp_path):
    (tmp_path / "helper.cuh").write_text("// größe\n__device__ float twice(float x) { return 2 * y; }\n")
    (tmp_path / "scale.cu").write_text('#include "helper.cuh"\n__global__ void scale(float *x, float by) {}\n')
    with pytest.raises(ab.CompileError, match='"y" is undefined') as caught:
        native(tmp_path / "scale.cu")
    assert caught.value.location[:2] == (str(tmp_path / "helper.cuh"), 2)


@pytest.mark.parametrize(
    ("declaration", "code", "words"),
    [
        ("__global__ void __launch_bounds__(64) other(float *x, float by)", "native-entry", "it has other"),
        ("__device__ void scale(float *x, float by)", "native-entry", "__global__"),
        ("__global__ void scale(float *x)", "native-signature", "takes 1 parameters"),
        ("__global__ void scale(const double *__restrict__ x, float by)", "native-signature", r"`double \*`"),
        ("__global__ void scale(float *x, double by)", "native-signature", "`double`"),
        ("__global__ void scale(float x, float by)", "native-signature", "`float`"),
        ("__global__ void scale(float *x, float4 by)", "native-signature", "16 bytes"),
    ],
)
def test_an_entry_point_that_would_misread_its_arguments_is_refused(declaration, code, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        native(declaration + " {}")
    assert caught.value.code == code


def test_native_source_may_use_vector_types_and_the_usual_headers():
    source = "#include <math.h>\n#include <stdint.h>\n__global__ void scale(float4 *x, float by) { x->w = INFINITY; }"
    assert native(source, options=["--std=c++20"]).binary.startswith(b"\x7fELF")
    with pytest.raises(ab.CompileError, match="--no-such-option"):
        native(source, options=["--no-such-option"])
