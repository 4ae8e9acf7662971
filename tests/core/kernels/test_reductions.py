"""Which updates become reductions, and what the user is told of the rest."""

import textwrap
import warnings

import numpy as np
import pytest
from frontend_rig import target, translate

import anabranch as ab
from anabranch import codegen, frontend, ir
from anabranch.kernels.reductions import count_every_item

COUNTS = "a reduction, which counts every item"


@pytest.fixture(autouse=True)
def on_sim():
    with ab.device("sim"):
        yield


def kernel(body, **options):
    source = "def k(x, t, u):\n    i = ab.index()\n" + textwrap.indent(body, "    ")
    return ab.kernel_from_source(source, {"ab": ab, "np": np}).with_options(**options)


def explained(body, grid=8, dtype=np.float32):
    return kernel(body)[grid].compile(np.ones(8, np.float32), np.zeros(4, dtype), np.zeros(4, dtype)).explain()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t[0] += x[i] * t[1]", 8),
        ("t[int(u[1])] = max(t[int(u[1])], i)", 7),
        ("v = t if len(x) > 2 else u\nv[0] += 1", 8),
        ("if i == 0:\n    t[0] += 1\nif i == 1:\n    t[0] += 2", 3),
        ("for k in range(3):\n    if i == k:\n        t[0] += 1", 3),
        ("if i == 0 or i == 5:\n    t[0] += 1", 2),
        ("t += x[:4]", 8),
        ("t[:] = x[:4] + t", 8),
        ("t[:2] -= np.array([i, 1])", -28),
        ("t[None, :] += x[:1]", 8),
        ("t[::-1] = np.maximum(t[::-1], i + u)", 7),
        ("t[0] += x[:3].sum()", 24),
        ("t[0] += 1\nab.atomic_add(t[: int(x[0])], ..., 1)", 16),
        ("t[0] += np.float64(0.5)", 4),
        ("if i % 2:\n    t[0] += np.float64(0.5)", 2),
    ],
)
def test_an_update_counts_every_item(body, expected):
    assert COUNTS in explained(body)
    kernel(body)[8](np.ones(8, np.float32), t := np.float32([0, 1, 0, 0]), np.zeros(4, np.float32))
    assert t[0] == expected


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("t[0] += x[i]\nx[i] = t[0]", "the element may also be read on line 4"),
        ("if i == 0:\n    t[0] = 0\nt[0] += x[i]", "the element may also be stored on line 4"),
        ("t[0] += x[i] * t[-4]", "the element may also be read on line 3"),
        ("x[i] = t[0] = t[0] + 1", "the element's value is used for more than the update"),
        ("old = t[0]\nif x[i] > 0:\n    t[0] = old + 1", "a branch or a loop lies between its load and its store"),
        ("t[0], t[-4] = t[0] + i, t[-4] + 2", "the element may change between its load and its store"),
        ("t[0] += t[0] * x[i]", "the element is read more than once for the update"),
        ("t[0] = 1 - t[0]", "it is not by `+`"),
        ("t[0] *= x[i]", "it is not by `+`"),
    ],
)
def test_explain_says_why_an_update_is_no_reduction_and_sim_finds_its_race(body, reason):
    assert f"not a reduction, since {reason}" in explained(body)
    with pytest.raises(ab.KernelError, match="race"):
        kernel(body)[8](np.full(8, 2, np.float32), np.ones(4, np.float32), np.zeros(4))


def test_an_item_that_is_alone_may_read_the_element_twice():
    x, t = np.arange(8, dtype=np.float32), np.float32([3, 4])
    kernel("if x[i] == 5:\n    t[0] += t[0]\n    t[1] += x[i] - t[1]")[8](x, t, 0)
    assert t.tolist() == [6, 5]


def test_a_row_that_is_broadcast_from_its_own_first_element_is_no_reduction():
    assert COUNTS not in explained("t[:] = t[: len(u) - 3] + x[i]")


def test_an_address_that_differs_between_items_is_still_a_race():
    assert "reduction" not in explained("t[int(x[i])] += 1")
    with pytest.raises(ab.KernelError, match="race"):
        kernel("t[int(x[i])] += 1")[8](np.ones(8), np.zeros(4), np.zeros(4))


@pytest.mark.parametrize(
    "guard",
    ["if i == 0:", "if i < 1:", "if x[0] > 0 and len(x) - 1 == i:", "if i != 3 or x[1] < 0:\n    return\nelse:"],
)
def test_an_update_by_one_item_stays_plain(guard):
    assert "a plain update, since only one item makes it" in explained(f"{guard}\n    t[0] += 1", dtype=np.int8)


def test_a_grid_of_one_item_has_its_own_code_only_if_it_needs_it(monkeypatch):
    translations, original = [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *args: translations.append(1) or original(*args))
    for body, grids, count in (("t[0] += 1", (1, 8, 1, 8), 2), ("t[0] += 1", (8, 1), 2), ("x[i] += 1", (1, 8), 1)):
        run, x, t = kernel(body), ab.zeros(8), ab.zeros(1)
        translations.clear()
        for grid in grids:
            run[grid](x, t, 0)
        assert (len(translations), x.numpy().sum() + t.numpy()[0]) == (count, sum(grids))
    assert "a plain update" in explained("t[0] += 1", grid=1, dtype=np.int8)


@pytest.mark.parametrize("dtype", [np.int16, np.float16])
def test_an_update_that_cannot_be_atomic_warns_with_hints_that_work(dtype):
    with ab.device("cpu"):
        with pytest.warns(RuntimeWarning, match="`t` loses counts.*16-bit.*32-bit dtype.*if ab.index") as caught:
            explained("t[0] += 1", dtype=dtype)
        assert [warning.lineno for warning in caught] == [3]
        with warnings.catch_warnings(action="error"):
            explained("t[0] += 1", grid=1, dtype=dtype)
            explained("if ab.index() == 0:\n    t[0] += 1", dtype=dtype)


def test_a_64_bit_reduction_needs_no_capability_to_compile():
    translation = translate("u[0] += u[1]", without=["atomics64"])
    with pytest.warns(RuntimeWarning, match="atomics64"):
        count_every_item(translation, target(["atomics64"]), one_item=False)
    assert not any(isinstance(statement, ir.Atomic) for statement in translation.kernel.body.walk())


def test_complex_totals_count_in_each_part():
    kernel("t[0] += x[i] * 1j + 2\nu[1] -= x[i]")[8](np.arange(8.0), t := np.ones(1, "c8"), u := np.ones(2, "c16"))
    assert (t.tolist(), u.tolist()) == ([17 + 28j], [1, -27])


def test_a_0_d_parameter_is_reduced_only_if_nothing_else_reads_it():
    kernel("t += x[i]\nt -= 2\nu |= i")[8](np.full(8, 5.0), t := np.array(1.0), u := np.array(8))
    assert (t, u) == (25, 15)
    with pytest.warns(RuntimeWarning, match=r"`t\[\(\)\] \+= 1`.*`t = t \+ 1`"):
        kernel("t += 1\nx[i] = t")[8](x := np.zeros(8), t, u)
    assert (t, x[7]) == (25, 26)


@pytest.mark.parametrize("dtype", [np.complex64, np.float16])
def test_a_0_d_parameter_of_any_dtype_is_changed_or_warned_of(dtype):
    kernel("t += 2")[1](0, t := np.array(1, dtype), 0)
    with pytest.warns(RuntimeWarning, match="changes only the variable"):
        kernel("t += 2\nu[0] = t")[1](0, t, u := np.zeros(1, dtype))
    assert (t, u[0]) == (3, 5)


def test_a_gpu_thread_makes_its_atomics_after_all_its_items():
    translation = translate("for k in range(2):\n    n[k] += int(m[i, k])\nx[0] = max(x[0], m[i, 0])", checked=False)
    count_every_item(translation, target(), one_item=False)
    body = codegen.prepare(translation.kernel, target()).body
    (loop,) = [statement for statement in body.walk() if isinstance(statement, ir.For)]
    assert [sum(isinstance(each, ir.Atomic) for each in region.walk()) for region in (loop.body, body)] == [0, 3]


def test_a_row_atomic_takes_arrays_of_indices_and_long_rows_and_reads_its_operand_first():
    body = "x[:3] = ab.atomic_add(t, np.array([1, 1, 0]), t[:3])\nx[3:] = ab.atomic_exchange(u, ..., u[::-1])"
    kernel(body)[1](x := np.zeros(103), t := np.array([1.0, 10, 100]), u := np.arange(100.0))
    assert (x.tolist(), t.tolist(), u.tolist()) == ([10, 11, 1, *range(100)], [101, 21, 100], [*range(100)][::-1])


@pytest.mark.parametrize(
    ("body", "dtype", "message"),
    [
        ("ab.atomic_add(t, 0, (1, 2, 3))", "f4", "tuple"),
        ("x[:4] = ab.atomic_add(t, ..., x[:3])", "f4", "cannot be stored"),
        ("ab.atomic_add(t, 0, 1j)", "f4", "cannot be stored"),
        ("ab.atomic_max(t, 0, 1)", "c8", "does not work on complex64"),
        ("ab.atomic_sub(t, 0, 1)", "f2", "ab.atomic_sub does not work on float16"),
    ],
)
def test_an_atomic_that_does_not_fit_is_refused(body, dtype, message):
    with pytest.raises(ab.CompileError, match=message):
        explained(body, dtype=dtype)
