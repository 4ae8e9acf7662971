"""Stages of image pipelines: indices that divide the column, ends of spans, and floats that become pixels."""

import re

import numpy as np
import pytest

import anabranch as ab
from anabranch_cpu.compiler.plan import phases, row_loops

ARCHES = ["avx2", "avx512", "aarch64"]


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


def double(a, out):
    y, x = ab.index()
    if x % 2 == 0:
        out[y, x] = a[y, x // 2] + a[y, max(x - 3, 0) >> 1]
    else:
        out[y, x] = a[y, x // 2] - a[y, min((x + 1) // 2, a.shape[1] - 1)]


def doubled(a, width):
    x = np.arange(width)
    even, odd = a[:, np.maximum(x - 3, 0) >> 1], a[:, np.minimum((x + 1) // 2, a.shape[1] - 1)]
    return a[:, x // 2] + np.where(x % 2 == 0, even, -odd)


def shade(image, gain, offsets):
    y, x, c = ab.index()
    image[y, x, c] = image[y, x, c] * gain[y, max(x - 1, 0)] + offsets[c]


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 100, shape).astype(np.float32)


@pytest.mark.parametrize("arch", ARCHES)
def test_an_index_that_halves_the_column_is_not_gathered(arch, compile_as):
    compile_as(arch)
    kernel = ab.kernel(double)
    for rows, width in ((2, 5), (3, 37), (3, 130), (61, 3001)):
        a, out = numbers(rows, (width + 1) // 2), np.zeros((rows, width + 2), np.float32)
        kernel[rows, width](a, out)
        np.testing.assert_array_equal(out, np.pad(doubled(a, width), ((0, 0), (0, 2))))
    assert "gather" not in kernel[rows, width].compile(a, out).explain()


def test_a_range_may_begin_and_end_inside_a_period(monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "check")  # It runs the grid in two parts, which meet at 5/7 of it.

    @ab.kernel
    def accumulate(a, out):
        i = ab.index()
        out[i] += a[i // 3]

    for size in (281, 282, 283):
        a, out = numbers(100), np.ones(size, np.float32)
        accumulate[size](a, out)
        np.testing.assert_array_equal(out, 1 + a.repeat(3)[:size])
    assert "gather" not in accumulate[size].compile(a, out, target="cpu:avx512").explain()


def test_a_grid_over_channels_broadcasts_without_gathers():
    image, gain, offsets = numbers(40, 501, 3), numbers(40, 501), numbers(3)
    expected = image * gain[:, np.maximum(np.arange(501) - 1, 0), None] + offsets
    launch = ab.kernel(shade)[image.shape]
    launch(image, gain, offsets)
    np.testing.assert_array_equal(image, expected)
    assert "gather" not in launch.compile(image, gain, offsets, target="cpu:avx512").explain()


def test_a_fault_in_one_phase_stops_no_other_item():
    @ab.kernel
    def look_up(a, keys, out):
        i = ab.index()
        out[i] = a[i // 2] + a[i // 2 + 1] + a[i // 2 + 2] + a[keys[i // 2] * (1 - i % 2)]

    a, keys, out = np.ones(300, np.float32), np.zeros(200, np.int32), np.zeros(400, np.float32)
    keys[50] = 1000
    with pytest.raises(ab.KernelError, match="100"):
        look_up[400](a, keys, out)
    assert np.flatnonzero(out != 4).tolist() == [100]


@pytest.mark.parametrize("arch", ["avx2", "avx512"])
def test_the_end_of_a_span_that_cannot_overlap_is_masked(arch, compile_as, monkeypatch):
    compile_as(arch)
    answers, masks_tail = [], row_loops.RowBuilder._masks_tail
    monkeypatch.setattr(row_loops.RowBuilder, "_masks_tail", lambda *a: answers.append(masks_tail(*a)) or answers[-1])

    @ab.kernel
    def spread(a, out):
        y, x = ab.index()
        w = a.shape[1]
        out[y, x] += a[y, (x - 1) % w] + a[y, (x + 1) % w] + a[y, (x + 2) % w]

    for width in range(1, 90):
        a, out = numbers(3, width), np.ones((3, width), np.float32)
        spread[a.shape](a, out)
        np.testing.assert_array_equal(out, 1 + sum(np.roll(a, shift, 1) for shift in (1, -1, -2)))
    assert any(answers)


def test_floats_become_pixels_in_32_bits_and_still_saturate():
    @ab.kernel
    def quantise(x, wrapped, clipped):
        i = ab.index()
        wrapped[i] = int(x[i])
        clipped[i] = x[i]

    x = np.linspace(-300, 300, 2000, dtype=np.float32)
    wrapped, clipped = np.zeros((2, x.size), np.uint8)
    expected = [x.astype(np.int64).astype(np.uint8), np.clip(x, 0, 255).astype(np.uint8)]
    rare = [300, 700, 1100, 1500]
    x[rare], expected[0][rare], expected[1][rare] = [np.nan, np.inf, 2.0**31, -1e30], [0, 255, 0, 0], [0, 255, 255, 0]
    quantise[x.size](x, wrapped, clipped)
    np.testing.assert_array_equal([wrapped, clipped], expected)
    assert re.search(
        r"fptosi <16 x float> \S+ to <16 x i32>",
        quantise[x.size].compile(x, wrapped, clipped, target="cpu:avx512").source,
    )


def test_channels_that_are_converted_in_turn_are_stored_together():
    @ab.kernel
    def quantise(image, out):
        i = ab.index()
        for c in range(3):
            out[i, c] = int(image[i, c])

    image, out = numbers(20000, 3), np.zeros((20000, 3), np.uint8)
    expected = image.astype(np.uint8)
    image[777, 2], expected[777, 2] = np.inf, 255  # The step bails out with two channels converted, and none stored.
    quantise[len(image)](image, out)
    np.testing.assert_array_equal(out, expected)
    assert "store <48 x i8>" in quantise[len(image)].compile(image, out, target="cpu:avx512").source


def test_a_fused_upsampling_is_not_gathered(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    built, build = [], phases.PhasedRowBuilder.build
    monkeypatch.setattr(phases.PhasedRowBuilder, "build", lambda row, *a: (built.append(row), build(row, *a)))

    @ab.kernel
    def repeat(a, out):
        y, x = ab.index()
        out[y, x] = a[y // 2, x // 2]

    @ab.kernel
    def negate(a):
        a[ab.index()] *= -1

    a = numbers(300, 401)
    source, out = ab.asarray(a), ab.empty((600, 802), ab.float32)
    with ab.flow(run=False) as flow:
        repeat[out.shape](source, out)
        negate[out.shape](out)
    before = len(built)
    flow.replay()
    np.testing.assert_array_equal(out.numpy(), -a.repeat(2, 0).repeat(2, 1))
    assert len(built) == before + 1
