"""A thread gathers its atomics in registers or in a table, and loses none of them."""

import numpy as np
import pytest

import anabranch as ab


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


@ab.kernel
def scatter(cells, v, rows, highest):
    i = ab.index()
    ab.atomic_add(rows, cells[i], np.array([v[i], 1, -v[i]]))
    ab.atomic_max(highest, cells[i], v[i])


# The table holds all the rows; it evicts; and it rests, since few updates meet.
@pytest.mark.parametrize(
    ("items", "count", "is_sorted"), [(50_000, 99, False), (600, 3000, True), (50_000, 10**6, False)]
)
def test_a_table_applies_every_update(items, count, is_sorted):
    random = np.random.default_rng(0)
    cells, v = random.integers(0, count, items), random.integers(-99, 99, items).astype(np.float64)
    cells = np.sort(cells) if is_sorted else cells
    rows, highest = np.full((count, 3), -0.0), np.full(count, -50, np.int32)
    want_rows, want_highest = rows.copy(), highest.copy()
    np.add.at(want_rows, cells, np.c_[v, np.ones(items), -v])
    np.maximum.at(want_highest, cells, v.astype(np.int32))
    scatter[items](cells, v, rows, highest)
    assert rows.tobytes() == want_rows.tobytes()
    assert (highest == want_highest).all()


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_table_at_any_alignment_leaves_its_neighbours_alone(dtype):
    @ab.kernel
    def run(cells, table):
        ab.atomic_add(table, cells[ab.index()], 3)

    cells = np.random.default_rng(0).integers(0, 150, 400)
    for start in range(1, 5):
        whole = np.full(160, 0x7F800001, np.uint32 if dtype is np.float32 else dtype).view(dtype)  # signalling NaNs
        whole[start : start + 150] = -0.0
        want = whole.copy()
        np.add.at(want, start + cells, 3)
        run[len(cells)](cells, whole[start : start + 150])
        assert whole.tobytes() == want.tobytes()


def test_the_elements_of_a_row_are_one_update():
    compiled = scatter[99].compile(np.zeros(99, int), np.zeros(99), np.zeros((9, 3)), np.zeros(9, np.int32))
    assert "in a table of its own" in compiled.explain()
    assert "fadd <3 x double>" in compiled.source


def test_an_atomic_is_not_put_off_past_a_read_of_its_element():
    @ab.kernel
    def run(cells, counts, seen):
        i = ab.index()
        ab.atomic_add(counts, cells[i], 1)
        seen[i] = counts[cells[i]]

    run[500](np.arange(500)[::-1], np.zeros(500, np.int32), seen := np.zeros(500, np.int32))
    assert seen.all()


def test_a_float32_reduction_of_many_items_stays_accurate():
    @ab.kernel
    def run(total):
        total[0] += np.float32(0.1)

    run[1000, 100_000](total := np.zeros(1, np.float32))
    assert total[0] == pytest.approx(1e7, rel=1e-4)
    assert "in registers" in run[1000, 100_000].compile(total).explain()
