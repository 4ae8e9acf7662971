"""The emulation of each feature that WebGPU lacks, or defines differently."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi

pytestmark = pytest.mark.usefixtures("webgpu")
TABLE = np.random.default_rng(0).integers(-(2**15), 2**15, 2**15).astype(np.int16)
REALS = np.array([0.1, -math.inf, 3e300])


@pytest.fixture
def driver(webgpu):
    from anabranch_webgpu.backend import WebGpuBackend

    opened = WebGpuBackend().open(webgpu.index)
    yield opened
    opened.close()


def finish(queue):
    assert queue.mark(spi.MarkOptions()).wait(120)


def test_copies_of_any_bytes_within_one_buffer_and_across_the_pieces_of_a_long_one(driver):
    size, queue, random = 9 << 20, driver.queue(spi.QueueOptions()), np.random.default_rng(0)
    buffer, model = driver.allocate(size), random.integers(0, 256, size, np.uint8)
    queue.write(buffer, 0, memoryview(model.tobytes()))
    cases = itertools.product(range(4), range(4), (1, 2, 4, 11))
    moves = [(100 * n + to, 100 * n + 50 + at, count) for n, (to, at, count) in enumerate(cases)]
    for to, at, count in [*moves, (2**22 + 20_001, 10_001, 2**22 + 6)]:
        queue.copy(buffer, to, buffer, at, count)
        model[to : to + count] = model[at : at + count]
    found = np.zeros(size - 3, np.uint8)
    queue.read(buffer, 1, memoryview(found))
    finish(queue)
    assert np.array_equal(found, model[1:-2])


def test_a_failure_in_queued_work_is_a_lost_device_for_every_later_mark(driver):
    queue, buffer = driver.queue(spi.QueueOptions()), driver.allocate(16)
    before = queue.mark(spi.MarkOptions())
    queue.write(buffer, 64, memoryview(bytes(4)))
    for _ in range(2):
        with pytest.raises(ab.DeviceLostError, match="offset"):
            finish(queue)
    assert before.wait(0)


def test_what_wgpu_refuses_is_one_of_our_errors(driver):
    from anabranch_webgpu.binary import Shader

    abi = spi.ir.KernelBuilder("broken", 1).finish().abi
    for binary in (spi.Binary(code=b"\xff", source=""), Shader("fn (", (), b"", 0, False).to_binary()):
        with pytest.raises(ab.CompileError):
            driver.load(binary, abi)
    with pytest.raises(ab.OutOfMemoryError):
        driver.allocate(1 << 40)
    assert driver.allocate(16) is not None


@pytest.mark.parametrize(
    ("grid", "group"),
    [
        ((70_000,), 1),
        ((8_400_000,), None),
        ((70_000, 1, 2), (1, 1, 2)),
        ((2, 70_000, 1), (1, 1, 1)),
        ((200, 1, 1), (100, 1, 1)),
    ],
)
def test_grids_and_groups_that_are_too_long_for_one_dispatch(grid, group):
    place = ", ".join("ijk"[: len(grid)])
    visit = ab.kernel_from_source(f"def visit(a):\n    {place} = ab.index()\n    a[{place}] += 1", group=group)
    visits = ab.zeros(grid, ab.int32)
    visit[grid](visits)
    assert (visits.numpy() == 1).all()


def test_too_many_buffers_are_refused_but_views_of_one_array_share_theirs():
    @ab.kernel
    def number(arrays):
        for array in arrays:
            ab.atomic_add(array, 0, 1)

    with pytest.raises(ab.UnsupportedError, match="views of one array") as caught:
        number[1](tuple(ab.empty(1, ab.int32) for _ in range(40)))
    assert caught.value.code == "too-many-buffers"
    whole = ab.zeros((40, 1), ab.int32)
    number[1](tuple(whole[row] for row in range(40)))
    assert (whole.numpy() == 1).all()


def test_one_buffer_as_elements_of_three_sizes():
    @ab.kernel
    def reinterpret(longs, words, octets, out):
        i = ab.index()
        longs[i] = -2
        octets[8 * i + 4] = i
        words[2 * i] += 1
        out[i] = longs[i]

    longs, out = np.zeros(50, np.int64), np.zeros(50, np.int64)
    reinterpret[50](longs, longs.view(np.int32), longs.view(np.uint8), out)
    assert out.tolist() == longs.tolist() == [-1 - ((255 - i) << 32) for i in range(50)]


def test_tables_of_the_largest_size_and_of_long_elements():
    @ab.kernel
    def look_up(out, reals):
        i = ab.index()
        out[i], reals[i] = TABLE[-1 - i], REALS[i % 3]

    out, reals = np.zeros(TABLE.size, np.int32), np.zeros(TABLE.size)
    look_up[out.size](out, reals)
    np.testing.assert_array_equal(out, TABLE[::-1])
    np.testing.assert_array_equal(reals, np.resize(REALS, reals.size))


def test_operations_on_constants_wrap_and_overflow_at_run_time(driver):
    """The optimiser leaves few of these, so this prints them as they are."""
    from anabranch_webgpu.binary import Shader
    from anabranch_webgpu.compiler.dialect import Wgsl
    from anabranch_webgpu.discovery import targets

    ir, target = spi.ir, targets.portable_target()
    b = ir.KernelBuilder("constants", 1, index_type=ir.Type.I32)
    out, most = b.buffer("out", ir.Type.I32), ir.Const(2**31 - 1, ir.Type.I32)
    huge = b.mul(ir.Const(3e38, ir.Type.F32), 2)
    for at, value in enumerate([b.add(most, 1), b.shl(most, 4), b.bitcast(huge, ir.Type.I32)]):
        b.store(out, at, value)
    kernel = b.finish()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("anabranch.codegen.c.printer.legalise", lambda dialect: dialect.adapt(kernel))
        text = spi.codegen.print_c(Wgsl(kernel, target))
    program = driver.load(Shader(text, (0,), b"", 0, False).to_binary(), kernel.abi)
    queue, buffer, found = driver.queue(spi.QueueOptions()), driver.allocate(12), np.zeros(3, np.int32)
    queue.launch(program, (1,), [buffer], (1).to_bytes(8, "little"))
    queue.read(buffer, 0, memoryview(found))
    finish(queue)
    assert found.tolist() == [-(2**31), -16, 0x7F800000]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arithmetic_is_not_rearranged(dtype):
    shift = dtype(1.5 * 2.0 ** np.finfo(dtype).nmant)

    @ab.kernel
    def delicate(x, out):
        i = ab.index()
        a = x[i]
        out[0, i], out[1, i], out[2, i] = (a + shift) - shift, a * 0.1 * 10.0, a / 3.0
        out[3, i], out[4, i], out[5, i] = a * 0.0, a - a, a != a

    x = np.append(np.random.default_rng(0).uniform(-99, 99, 200), [np.nan, np.inf]).astype(dtype)
    out = np.zeros((6, x.size), dtype)
    delicate[x.size](x, out)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, [(x + shift) - shift, x * 0.1 * 10.0, x / 3.0, x * 0.0, x - x, x != x])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_rounding_function(dtype):
    @ab.kernel
    def whole(x, out):
        i = ab.index()
        out[0, i], out[1, i], out[2, i], out[3, i] = np.rint(x[i]), np.floor(x[i]), np.ceil(x[i]), np.trunc(x[i])

    sizes = [0, 0.25, 0.5, 1.5, 1.75, 2.5, 2**23 - 0.5, 2**31 + 0.5, 2**52 - 0.5, 2**52 + 1, 1e38, np.inf]
    x = np.array([*sizes, *np.negative(sizes)], dtype)
    out = np.zeros((4, x.size), dtype)
    whole[x.size](x, out)
    assert out.tobytes() == np.array([np.rint(x), np.floor(x), np.ceil(x), np.trunc(x)]).tobytes()


def test_the_code_for_a_gpu_with_nothing_but_webgpus_core_conforms(webgpu, tmp_path):
    """The suite itself meets only the code for llvmpipe, and with 64-bit types."""
    rules = "test_atomics or test_groups or test_faults or test_widths"
    code = f"""
import sys, pytest
from anabranch_webgpu.discovery import targets
made = targets.portable_target()
targets.make_target = lambda *args, **options: made
options = ["--device", {str(webgpu)!r}, "--rule-workers", "0", "-qx", "-k", {rules!r}]
sys.exit(pytest.main(["--pyargs", "anabranch_conformance", *options]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
