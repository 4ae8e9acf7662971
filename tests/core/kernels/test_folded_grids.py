"""Grids of more than three axes: their arithmetic, their limits, and what reports them."""

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch import ir
from anabranch.ir import folding


@ab.kernel
def copy(x, out):
    out[ab.index()] = x[ab.index()]


def test_a_reciprocal_divides_every_narrow_number_exactly():
    top = ir.NARROW_LIMIT - 1
    powers = [2**k + step for k in range(1, 30) for step in (-1, 0, 1)]
    for divisor in [*range(1, 500), *powers, top, top + 1, *np.random.default_rng(0).integers(1, top, 500).tolist()]:
        factor, shift = folding.reciprocal(divisor)
        assert factor <= 2**31
        for n in (0, divisor - 1, top // divisor * divisor, max(top // divisor * divisor - 1, 0), top):
            assert n * factor >> shift == n // divisor


def test_a_folded_axis_past_the_narrow_limit_makes_the_launch_wide():
    needs.installed("anabranch_webgpu")
    x, grid = np.zeros((1,) * 4, np.float32), (2**16, 2**15, 1, 1)
    with pytest.raises(ab.UnsupportedError) as caught:
        copy[grid].compile(x, x, target="webgpu:portable")
    assert caught.value.code == "launch-too-large"


def test_the_passes_keep_the_meaning_of_packed_and_wide_launches(monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "check,low-thresholds")
    kernel = copy.with_options()
    for grid in [(2, 3, 5, 2, 2), (3, 5, 7, 2, 2)]:
        x, out = np.arange(np.prod(grid)).reshape(grid), np.zeros(grid, int)
        with ab.device("cpu"):
            kernel[grid](ab.asarray(x)[:, ::-1], out)
        np.testing.assert_array_equal(out, x[:, ::-1])


def test_packed_arrays_are_indexed_without_unfolding_the_grid():
    needs.installed("anabranch_webgpu")
    x = np.zeros((8,) * 6, np.float32)
    sources = [copy[x.shape].compile(each, x.copy(), target="webgpu:portable").source for each in (x, x[:, ::-1])]
    assert [" / " in source for source in sources] == [False, True]


def test_a_race_names_whole_items():
    @ab.kernel
    def clash(out):
        if ab.index() == (1, 2, 0, 1) or ab.index() == (2, 0, 1, 1):
            out[0] = ab.index()[0]

    with pytest.raises(ab.KernelError) as caught, ab.device("sim"):
        clash[3, 4, 2, 2](np.zeros(1))
    assert caught.value.item in [(1, 2, 0, 1), (2, 0, 1, 1)]
    assert "item (1, 2, 0, 1) writes" in caught.value.message
    assert "item (2, 0, 1, 1) writes" in caught.value.message


def test_native_source_is_refused_with_a_way_out():
    needs.device("opencl")
    x = np.zeros((1,) * 4, np.float32)
    with pytest.raises(ab.LaunchError, match="at most 3 dimensions"):
        copy.with_options(native={"opencl": "kernel void copy() {}"})[x.shape].compile(x, x, target="opencl")
