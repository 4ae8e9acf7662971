"""Kernels that are shaped like a matrix product run in blocks, and give what they would give an item at a time."""

import dataclasses

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement
from anabranch_cpu.compiler.interpreter import PlanInterpreter
from anabranch_cpu.compiler.plan.contractions import block_loops, promotion
from anabranch_cpu.compiler.plan_ir import BlockSchedule, TileCopy


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


@pytest.fixture
def reached(monkeypatch):
    """The optimisations that were built, and that the checking mode then ran."""
    built, ran = set(), set()

    def note_calls(owner, attribute, name):
        function = getattr(owner, attribute)
        monkeypatch.setattr(owner, attribute, lambda *args: (built.add(name), function(*args))[1])

    def execute(self, statement, execute=PlanInterpreter.execute):
        if isinstance(getattr(statement, "schedule", None), BlockSchedule):
            ran.update(built, ["lifted" if statement.where else "blocked"])
            if any(isinstance(inner, TileCopy) for inner in statement.body.walk()):
                ran.add("transposed")
        execute(self, statement)

    note_calls(promotion._Promoter, "promoted", "promoted")
    note_calls(block_loops.BlockBuilder, "_pack_rows", "packed rows")
    monkeypatch.setattr(PlanInterpreter, "execute", execute)
    return ran


@pytest.mark.parametrize(
    ("arch", "seed", "paths"),
    [
        ("avx512", 27, {"blocked", "packed rows", "promoted"}),
        ("avx512", 78, {"lifted", "packed rows", "promoted", "transposed"}),
        ("avx2", 8, {"blocked", "packed rows", "transposed"}),
        ("aarch64", 6, {"blocked", "packed rows"}),
    ],
)
def test_generated_products_are_right_in_the_checking_mode(arch, seed, paths, reached, compile_as):
    compile_as(arch)
    kernel, setting = FAMILIES["products"].generate(seed, may_fault=False), Setting("check,low-thresholds")
    assert find_disagreement(dataclasses.replace(kernel, launches=kernel.launches[:1], setting=setting)) is None
    assert reached == paths


@ab.kernel(math="strict")
def accumulate(a, b, c):
    i, j = ab.index()
    for k in range(a.shape[1]):
        c[i, j] += a[i, k] * b[k, j]


def in_order(a, b, c):
    """What `accumulate` leaves in `c`, with each sum rounded as its loop rounds it."""
    for k in range(a.shape[1]):
        c = c + a[:, k, None] * b[k]
    return c


def matrices(rows, depth, columns):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns), (rows, columns))]


@pytest.mark.parametrize("order", "CF")
def test_sums_keep_their_order_across_ragged_blocks(order):
    for sizes in ((263, 270, 259), (2100, 21, 70), (7, 513, 600), (6, 256, 64), (2, 30, 65), (9, 2, 18)):
        a, b, c = (np.asarray(x, order=order) for x in matrices(*sizes))
        expected = in_order(a, b, c)
        accumulate[c.shape](a, b, c)
        np.testing.assert_array_equal(c, expected)
    remarks = accumulate[c.shape].compile(a, b, c).explain()
    assert "rows by" in remarks
    assert "b[k, j]: packed" in remarks
    assert ("a[i, k]: packed" in remarks) == (order == "F")


def test_a_launch_that_faults_keeps_the_stores_before_the_fault():
    a, b, c = matrices(40, 90, 70)
    expected = in_order(a[:, :80], b, c)
    with pytest.raises(IndexError, match="80"):
        accumulate[c.shape](a, b[:80], c)
    np.testing.assert_array_equal(c, expected)


@ab.kernel(math="strict")
def accumulate_rows(a, b, c, step, width):
    i = ab.index()
    for j in range(width):
        c[i, j * step] = 1
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            c[i, j * step] += a[i, k] * b[k, j]


def test_loops_over_columns_are_one_axis_only_if_they_are_as_long_and_independent():
    a, b, old = (np.round(4 * x) for x in matrices(30, 40, 70))
    for step, width in ((1, 70), (1, 50), (0, 70)):
        c, expected = old.copy(), old.copy()
        expected[:, np.arange(width) * step] = 1
        np.add.at(expected, (slice(None), np.arange(70) * step), a @ b)
        accumulate_rows[30](a, b, c, step, width)
        np.testing.assert_array_equal(c, expected)
    assert "rows by" in accumulate_rows[30].compile(a, b, c, 1, 70).explain()


def test_columns_that_read_what_earlier_ones_wrote_are_not_blocked():
    @ab.kernel
    def running(a, b, c, earlier):
        i = ab.index()
        for j in range(b.shape[1]):
            c[i, j] = np.dot(a[i], b[:, j]) + earlier[i, j]

    a, b, _ = (np.round(4 * x) for x in matrices(30, 40, 70))
    both = np.zeros((30, 71), np.float32)
    running[30](a, b, both[:, 1:], both[:, :-1])
    np.testing.assert_array_equal(both[:, 1:], np.cumsum(a @ b, axis=1))


def test_an_epilogue_may_have_atomics_and_checks_on_its_results():
    @ab.kernel
    def count_products(a, b, counts, total):
        i, j = ab.index()
        product = int(np.dot(a[i], b[j]))
        ab.atomic_add(counts, product, 1)
        total[0] += product

    a, b = (np.random.default_rng(rows).integers(0, 2, (rows, 30), np.int32) for rows in (75, 301))
    products, counts, total = a @ b.T, np.zeros(31, np.int32), np.zeros(1, np.int64)
    count_products[75, 301](a, b, counts, total)
    np.testing.assert_array_equal(counts, np.bincount(products.ravel(), minlength=31))
    assert total[0] == products.sum()
    assert "rows by" in count_products[75, 301].compile(a, b, counts, total).explain()
    with pytest.raises(IndexError, match=str(products.max())):
        count_products[75, 301](a, b, counts[: products.max()], total)
