"""What the cpu compiler makes of kernels. That the results are right is the conformance suite's business."""

import ctypes
import itertools
import math
import mmap
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import anabranch as ab
from anabranch_cpu import llvm
from anabranch_cpu.processors import Processor

IMAGE = np.zeros((40, 100), np.float32)
HEADER = "def kernel(n, a, out):\n    i, j = ab.index()\n    h, w = a.shape\n"


def explained(*lines, a=IMAGE, grid=None, target="cpu:avx512"):
    kernel = ab.kernel_from_source(HEADER + "".join(f"    {line}\n" for line in lines))
    return kernel[grid or a.shape].compile(2, a, np.zeros_like(a), target=target).explain()


@pytest.mark.parametrize("target", ["cpu:avx512", "cpu:avx2", "cpu:aarch64"])
@pytest.mark.parametrize(
    "lines",
    [
        ["out[i, j] = a[i, j - 1] + a[i - n, j + n]"],
        ["out[i, j] = a[i, min(max(j - n, 0), w - 1)]"],
        ["out[i, j] = a[(i + 1) % h, (j - 1 + w) % w]"],
        ["out[i, j] = a[i, abs(j - n)] + a[i, w - 1 - j]"],
        ["out[i, j] = a[i, w - 1 - abs(w - 1 - abs(j - 2))]"],
        ["out[i, j] = a[i, j - 1 if j > 0 else w - 1]"],
        ["out[i, j] = a[i, np.int32(j) + np.int32(n)]"],
        ["flat = i * w + j", "out[i, j] = a[flat // w, flat % w]"],
        ["out[i, j] = a[i, min(j + int(1.5 * n), w - 1)]"],
        ["if j < n:", "    return", "out[i, j] = a[i, j - n]"],
        ["for k in range(-n, n + 1):", "    if 0 <= j + k < w:", "        out[i, j] += a[i, j + k]"],
        ["for k in range(max(j - n, 0), min(j + n, w)):", "    out[i, j] += a[i, k]"],
    ],
    ids=lambda lines: lines[-1].strip(),
)
def test_the_interior_has_no_gather_no_check_and_no_divergence(lines, target):
    assert re.fullmatch(
        r"kernel on \S+\nitems run \d+ at a time, in vectors of \d+ lanes", explained(*lines, target=target)
    )


def test_an_index_from_data_is_reported_at_its_line():
    text = explained("k = int(a[i, j])", "out[i, j] = math.exp(a[i, k])")
    assert "a[i, k]: gather" in text
    assert "a[i, k]: index check made once for each item" in text
    assert ":5: out[i, j] = math.exp(a[i, k])" in text
    assert "a[i, j]:" not in text


def test_a_divergent_loop_and_the_check_in_it_are_reported():
    text = explained("k = 0", "while a[i, k] < a[i, j]:", "    k += 1", "out[i, j] = k")
    assert "lanes leave this loop at different times" in text
    assert "a[i, k]: index check made on every pass of the loop" in text


def test_float64_that_no_array_asked_for_is_reported():
    assert "int64 becomes float64 here" in explained("out[i, j] = a[i, j] * (j / w)")
    assert "float64" not in explained("out[i, j] = a[i, j] * 0.1")


def test_a_walk_along_a_row_is_transposed():
    text = explained("total = 0.0", "for k in range(w):", "    total += a[j, k]", "out[i, j] = total")
    assert "a[j, k]: each item walks a row" in text
    assert "gather" not in text


def test_a_large_grid_of_short_rows_fills_its_lanes():
    points = np.zeros((20000, 3), np.float32)
    kernel = ab.kernel_from_source(HEADER + "    out[i, j] = 2 * a[i, j]")
    compiled = kernel[points.shape].compile(2, points, points.copy(), target="cpu:avx512")
    assert "gather" not in compiled.explain()
    assert "load <16 x float>" in compiled.source


def test_scalar_code_is_chosen_where_vectors_would_be_slower():
    lines = [
        "s = np.int32(0)",
        "for k in range(a[0, j], a[1, j]):",
        "    s += a[2, k] * a[3, a[4, k]]",
        "out[i, j] = s",
    ]
    assert "items run one by one" in explained(*lines, a=IMAGE.astype(np.int32))


def test_a_long_chain_of_dependent_operations_runs_four_vectors_at_once():
    assert "64 at a time" in explained("out[i, j] = math.exp(math.sin(math.exp(a[i, j])))")
    assert "32 at a time" in explained("out[i, j] = math.exp(a[i, j]) + math.sin(a[i, j]) + math.cos(a[i, j])")


def test_small_integers_stay_in_short_lanes():
    source = HEADER + "    out[i, j] = min((a[i, j] * 77 + a[i, j + 1] * (j % 7)) >> 8, 255)"
    image = IMAGE.astype(np.uint8)
    text = ab.kernel_from_source(source)[4, 4].compile(2, image, image.copy(), target="cpu:avx2").source
    assert "mul <16 x i16>" in text
    assert not re.search(r"mul <\d+ x i64>", text)


def wave(x, out):
    i = ab.index()
    total = 0.0
    while total < x[i]:
        total += math.exp(x[i]) * math.sin(total)
    out[i] = total


@pytest.mark.parametrize(
    ("arch", "dtype", "instruction"),
    [
        ("aarch64", np.float32, r"fmla\s+v\d+\.4s"),
        ("aarch64", np.float64, r"fmla\s+v\d+\.2d"),
        ("avx512", np.float32, r"vfmadd\d+ps.*zmm"),
        ("avx512", np.float64, r"vfmadd\d+pd.*zmm"),
        ("avx2", np.float32, r"vfmadd\d+ps.*ymm"),
        ("x86-64-v2", np.float32, r"mulps.*xmm"),
    ],
)
def test_divergent_maths_becomes_the_processors_own_vectors(arch, dtype, instruction):
    x = np.zeros(8, dtype)
    compiled = ab.kernel(wave)[8].compile(x, x.copy(), target=f"cpu:{arch}")
    assembly = llvm.assembly(compiled.source, Processor.named(arch))
    assert re.search(instruction, assembly)
    assert not re.search(r"\b(exp|sin)f?\b", assembly)


def fenced(count, dtype, at_start):
    """An array that touches a page which cannot be read or written."""
    pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    whole = np.frombuffer(pages, dtype)
    for page in (0, 2):
        address = ctypes.c_void_p(whole.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    middle = whole[len(whole) // 3 : 2 * len(whole) // 3]
    return middle[:count] if at_start else middle[-count:]


@ab.kernel
def every_kind_of_access(x, pairs, rows, out):
    i = ab.index()
    total = x[i] + x[len(x) - 1 - i] + x[i * i % len(x)] + pairs[2 * i]
    if i > 0:
        total += x[i - 1]
    for k in range(rows.shape[1]):
        total += rows[i, k]
    out[i] = total


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("at_start", [True, False])
def test_no_vector_reaches_past_an_array(dtype, at_start):
    for count in (1, 7, 33, 64, 131):
        x, pairs, rows, out = (fenced(size, dtype, at_start) for size in (count, 2 * count - 1, 5 * count, count))
        x[:] = pairs[:] = rows[:] = 1
        with ab.device("cpu"):
            every_kind_of_access[count](x, pairs, rows.reshape(count, 5), out)
        assert out.tolist() == [9] + [10] * (count - 1)


@ab.kernel
def resample(x, first, scale, out):
    i = ab.index()
    out[i] = x[int(first + x.dtype.type(i) * scale)]


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_resampling_reads_only_between_its_ends(dtype):
    for scale, at_start in itertools.product((0, 0.25, 1.5, 2, 2.125, 3, -0.5), (True, False)):
        steps = np.arange(128) * scale
        places = (steps - steps.min()).astype(int)
        x, out = fenced(places.max() + 1, dtype, at_start), np.zeros(128, dtype)
        x[:] = np.arange(x.size)
        with ab.device("cpu"):
            resample[128](x, dtype(-steps.min()), dtype(scale), out)
        np.testing.assert_array_equal(out, places)
    assert "a permutation" in resample[128].compile(x, dtype(0), dtype(1), out, target="cpu:avx512").explain()


@pytest.mark.parametrize("arch", ["x86-64-v2", "x86-64-v3"])
def test_lesser_processors_give_the_same_results(arch):
    host, level = Processor.host(), Processor.named(arch)
    if host.family != level.family or host.vector_bytes <= level.vector_bytes:
        pytest.skip(f"{arch} is not below this processor")
    rules = [f"anabranch_conformance.test_{area}" for area in ("generated", "large_shapes", "casts", "atomics")]
    options = ["-q", "--device=cpu", "--examples=2", "--rule-workers=0"]
    fence = f"{__file__}::test_no_vector_reaches_past_an_array"
    command = [sys.executable, "-m", "pytest", *options, "--pyargs", *rules, fence]
    run = subprocess.run(command, env={**os.environ, "ANABRANCH_CPU_ARCH": arch}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
