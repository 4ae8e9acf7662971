"""Generated kernels reach each special path of the vectoriser, in the vector shapes of every processor family."""

from collections import Counter

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement
from anabranch_cpu.compiler.emit import loads_stores, privatised_atomics, short_integers, statements
from anabranch_cpu.compiler.plan import branch_compaction, phases
from anabranch_cpu.compiler.plan.check_elimination import speculation

PATHS = {
    "a speculative check": (statements.StatementEmitter, "speculative_check"),
    "a speculative check ahead of a loop": (speculation._Speculator, "_speculate_in_range"),
    "an interleaved load": (loads_stores, "load_interleaved"),
    "an interleaved store": (loads_stores, "store_interleaved"),
    "16-bit lanes": (short_integers, "_emit_part"),
    "a privatised atomic": (privatised_atomics.PrivatisedAtomic, "add"),
    "a compacted branch": (branch_compaction.Worklist, "run"),
    "a gather of nearby elements": (loads_stores, "gather_nearby"),
    "phases": (phases.PhasedRowBuilder, "build"),
    "a tile": (statements, "emit_tile_copy"),
}


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


@pytest.fixture
def reached(monkeypatch):
    counts = Counter()

    def counting(name, function):
        return lambda *args: (counts.update([name]), function(*args))[1]

    for name, (owner, attribute) in PATHS.items():
        monkeypatch.setattr(owner, attribute, counting(name, getattr(owner, attribute)))
    return counts


@pytest.mark.parametrize(("arch", "first_seed"), [("avx2", 0), ("avx512", 1000), ("aarch64", 2000)])
def test_generated_kernels_reach_every_path_and_are_right(arch, first_seed, reached, compile_as):
    shape = compile_as(arch)
    for seed in range(first_seed, first_seed + 48):
        assert find_disagreement(FAMILIES["idioms"].generate(seed, may_fault=seed % 3 == 0)) is None
    possible = {"a tile": shape.has_masked_memory, "a gather of nearby elements": shape.permutes(32)}
    assert set(reached) == {name for name in PATHS if possible.get(name, True)}


@ab.kernel
def add_up(x, total):
    i = ab.index()
    if x[i] > 0:
        ab.atomic_add(total, 0, x[i])


def test_floats_added_to_one_element_are_privatised_unless_maths_is_strict(reached, monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    x = np.arange(-500, 2503, dtype=np.float32) / 4
    for math, is_privatised in (("strict", False), ("default", True)):
        total = np.ones(1, np.float32)
        add_up.with_options(math=math)[x.size](x, total)
        assert total[0] == 1 + x[x > 0].sum()
        assert ("a privatised atomic" in reached) == is_privatised


def test_an_atomic_that_no_item_reaches_touches_nothing():
    @ab.kernel(checked=False)
    def never(x, total, far):
        if x[ab.index()] > 0:
            ab.atomic_add(total, far, 1)

    total = np.zeros(1, np.int32)
    never[1000](np.zeros(1000), total, 1 << 30)
    assert total[0] == 0


def test_items_that_claim_unequal_runs_of_a_list_get_places_of_their_own():
    @ab.kernel
    def claim(count, owners):
        i = ab.index()
        if i % 7:
            first = ab.atomic_add(count, 0, i % 4)
            for k in range(i % 4):
                owners[first + k] = i

    items = np.arange(5003)
    expected = np.repeat(items, np.where(items % 7, items % 4, 0))
    count, owners = np.zeros(1, np.int32), np.zeros_like(expected)
    claim[items.size](count, owners)
    assert count[0] == expected.size
    np.testing.assert_array_equal(np.sort(owners), expected)


def test_an_unchecked_index_from_data_still_counts_from_the_end():
    @ab.kernel(checked=False)
    def look_up(table, keys, out):
        i = ab.index()
        out[i] += table[keys[i]]

    table, keys, out = np.arange(100.0), np.arange(3000) % 100, np.ones(3000)
    keys[[40, 1500, 2999]] = -1, -7, -100
    look_up[keys.size](table, keys, out)
    np.testing.assert_array_equal(out, table[keys] + 1)
