"""Short lanes, small tables, gathered records and ragged rows: generated kernels reach each, and none reads too far."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from test_vectoriser import fenced

import anabranch as ab
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement
from anabranch_cpu.compiler.emit import gathered_records, loads_stores, short_integers
from anabranch_cpu.compiler.plan import byte_arithmetic, flatten
from anabranch_cpu.compiler.plan.check_elimination import speculation
from anabranch_cpu.compiler.plan.ragged_rows import block_body
from anabranch_cpu.compiler.plan.ragged_rows.builder import RaggedRowBuilder
from anabranch_cpu.processors import Processor

# Each is reached when that function gives something.
PATHS = {
    "a saturated sum": (short_integers, "_saturated_addends"),
    "a shorter operation": (byte_arithmetic._Shortener, "_shorter"),
    "a shorter comparison": (byte_arithmetic._Shortener, "_compare"),
    "packed rows": (flatten, "_strides"),
    "a small table": (loads_stores, "look_up"),
    "a record in a word": (gathered_records, "gather_words"),
    "a longer record": (gathered_records, "_load_record"),
    "small carried indices": (speculation._Speculator, "_carrying_small"),
    "an element held through a ragged loop": (block_body, "_promoted"),
    "ragged rows": (RaggedRowBuilder, "_staged_body"),
}
KERNELS = [
    *(("gathers", seed, arch) for seed, arch in ((1, "avx512"), (78, "avx2"), (4, "avx512"), (20, "avx512"))),
    *(("pixels", seed, arch) for seed, arch in ((10, "avx2"), (13, "avx512"), (27, "aarch64"), (37, "avx512"))),
]


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    with ab.device("cpu"):
        yield


def test_generated_kernels_reach_every_path_and_are_right(monkeypatch, compile_as):
    reached, host = Counter(), Processor.host()

    def counting(name, function):
        def counted(*args):
            result = function(*args)
            reached.update([name] * bool(result))
            return result

        return counted

    for name, (owner, attribute) in PATHS.items():
        monkeypatch.setattr(owner, attribute, counting(name, getattr(owner, attribute)))
    for family, seed, arch in KERNELS:
        compile_as(arch)
        kernel = FAMILIES[family].generate(seed, may_fault=seed % 3 == 0)
        checking = replace(kernel.setting, optimiser="check,low-thresholds")
        assert find_disagreement(replace(kernel, setting=checking)) is None
    assert set(+reached) | {"a small table"} == set(PATHS)
    assert reached["a small table"] or not host.permutes(32)


@ab.kernel
def look_up(table, keys, out):
    i = ab.index()
    out[i] = table[keys[i] - 20]


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_table_in_registers_is_not_read_past_its_ends(dtype):
    keys = (np.arange(1000) * 7 % 100 + 20).astype(np.uint8)
    for at_start in (True, False):
        table, out = fenced(100, dtype, at_start), np.zeros(1000, dtype)
        table[:] = np.arange(100, 200)
        look_up.with_options(checked=at_start)[1000](table, keys, out)
        np.testing.assert_array_equal(out, table[keys - 20])


@ab.kernel
def sparse_product(starts, columns, entries, x, out):
    i = ab.index()
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += entries[k] * x[columns[k]]
    out[i] = total


def test_sparse_rows_are_summed_in_order_whichever_path_they_take():
    random = np.random.default_rng(0)
    lengths = random.integers(0, 12, 700)
    lengths[[100, 300]], lengths[400:440] = (5000, 200), 0
    starts = np.concatenate([[0], np.cumsum(lengths)])
    columns = random.integers(0, 50, starts[-1]).astype(np.int32)
    columns[starts[600]] = -3
    entries, x = (random.standard_normal(size).astype(np.float32) for size in (starts[-1], 50))
    out = np.ones(700, np.float32)
    sparse_product[700](starts, columns, entries, x, out)
    rows = np.split(entries * x[columns], starts[1:-1])
    if Processor.chosen().has_gather:
        assert out.tolist() == [np.cumsum(row)[-1] if row.size else 0 for row in rows]
    np.testing.assert_allclose(out, [row.sum() for row in rows], atol=1e-3)

    columns[starts[650]], out[:] = 50, 7
    with pytest.raises(IndexError, match="50"):
        sparse_product[700](starts, columns, entries, x, out)
    assert np.flatnonzero(out == 7).tolist() == [np.searchsorted(starts, starts[650], "right") - 1]
