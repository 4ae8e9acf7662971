"""Loops with maths functions in them stay rolled, and functions of their counters alone are read from tables."""

import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.fuzzer import find_disagreement
from anabranch_conformance.fuzzer.families import Family, windows
from anabranch_cpu.compiler.plan import costly_loops

IMAGE = np.ones((8, 100), np.float32)


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    with ab.device("cpu"):
        yield


@pytest.fixture
def tables(monkeypatch):
    """The number of entries of each table that is filled."""
    sizes, allocate = [], costly_loops._Tabulator.allocate
    monkeypatch.setattr(costly_loops._Tabulator, "allocate", lambda *args: (sizes.append(args[3]), allocate(*args))[1])
    return sizes


def test_a_bilateral_filter_has_one_copy_of_each_exp_on_a_path(tables):
    @ab.kernel
    def bilateral(image, sigma, out):
        i, j = ab.index()
        total = 0.0
        for dy in range(-3, 4):
            for dx in range(-3, 4):
                if 0 <= i + dy < image.shape[0] and 0 <= j + dx < image.shape[1]:
                    total += math.exp(-(dy * dy + dx * dx) / sigma) * math.exp(image[i + dy, j + dx] - image[i, j])
        out[i, j] = total

    source = bilateral[IMAGE.shape].compile(IMAGE, np.float32(2), IMAGE.copy(), target="cpu:avx2").source
    assert tables == [49]
    # Each exp takes one absolute value. The fast path has two vectors, and the general path has one.
    assert source.count("call <8 x float> @llvm.fabs") == 3
    assert source.count("call float @llvm.fabs") == 1  # Both paths read one table.


def test_a_loop_over_the_fields_of_a_record_is_still_unrolled():
    @ab.kernel
    def exponentials(x, out):
        i = ab.index()
        for field in range(6):
            out[6 * i + field] = math.exp(x[6 * i + field])

    records = np.ones(600, np.float32)
    source = exponentials[100].compile(records, records.copy(), target="cpu:avx2").source
    assert source.count("call <8 x float> @llvm.fabs") > 6


def test_a_group_reads_a_table_on_both_sides_of_a_barrier(tables):
    @ab.kernel(group=64)
    def waves(x, out):
        i, staged = ab.index(), ab.shared(64, np.float64)
        total = 0.0
        for k in range(30):
            total += math.sin(k * 0.25) * x[i] ** 2
        staged[ab.local_index()] = total
        ab.barrier()
        for k in range(40):
            total += math.cos(k * 0.25) * staged[63 - ab.local_index()]
        out[i] = total

    x, out = np.linspace(0, 1, 256), np.zeros(256)
    waves[256](x, out)
    first = np.sin(np.arange(30) / 4).sum() * x**2
    mirrored = first.reshape(4, 64)[:, ::-1].ravel()
    np.testing.assert_allclose(out, first + np.cos(np.arange(40) / 4).sum() * mirrored, atol=1e-4)
    assert tables == [30, 40]


@pytest.mark.parametrize(("setting", "seeds"), [("on", (4, 28, 32)), ("check,low-thresholds", (12, 16, 30))])
def test_generated_windows_reach_the_tables_and_are_right(setting, seeds, tables, monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", setting)
    for seed in seeds:
        assert (
            find_disagreement(Family(windows.generate, "").generate(seed, may_fault=seed % 3 == 0, small=True)) is None
        )
    assert tables
