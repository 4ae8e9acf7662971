"""Shapes: what is compiled in, what is refused, and what costs no memory."""

import pickle
import warnings

import numpy as np
import pytest
from frontend_rig import statements, translate

import anabranch as ab
from anabranch import frontend, ir


@pytest.fixture(autouse=True)
def _on_sim():
    with ab.device("sim"):
        yield


@pytest.fixture
def translations(monkeypatch):
    made, real = [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *args: made.append(real(*args)) or made[-1])
    return made


def kernel_of(body, parameters="a, out"):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return ab.kernel_from_source(f"import numpy as np\ndef kernel({parameters}):\n    i = ab.index()\n{lines}")


def rows(length, count=2):
    return np.arange(count * length, dtype=float).reshape(count, length) ** 2


def test_what_is_only_reduced_or_stored_takes_any_length_and_no_memory(translations):
    kernel = kernel_of("out[i] = 2 * a[i] + a[i].sum()\nout[i] /= np.dot(a[i], out[i]) + 1")
    for length in (2, 3, 9, 100, 300):
        a, out = rows(length), np.empty((2, length))
        kernel[2](a, out)
        expected = 2 * a + a.sum(1, keepdims=True)
        np.testing.assert_allclose(out, expected / ((a * expected).sum(1, keepdims=True) + 1))
    (translation,) = translations
    assert not any(memory.space is ir.Space.PRIVATE for memory in translation.kernel.memories)


@pytest.mark.parametrize(
    ("body", "changing"),
    [("d = a[i] * 2\nout[i] = d[-1]", r"a\.shape\[1\]"), ("out[i] = np.zeros(n).copy()[0:][0] + 2 * a[i, -1]", "n")],
)
def test_an_extent_that_a_shape_needs_is_compiled_in_and_warns_after_a_few(translations, body, changing):
    kernel, out = kernel_of(body, "a, n, out"), ab.empty(2, ab.float64)

    def check(length):
        kernel[2](ab.asarray(rows(length)), length, out)
        np.testing.assert_array_equal(out.numpy(), 2 * rows(length)[:, -1])

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for length in (2, 3, 2, 4, 3, 5, 2):
            check(length)
    assert len(translations) == 4
    with pytest.warns(RuntimeWarning, match=f"recompiled 4 times because {changing} changed"):
        check(6)
    kernel = pickle.loads(pickle.dumps(kernel))
    check(3)


def test_an_axis_stretches_after_a_launch_in_which_it_did_not_and_the_other_way_round():
    kernel, out = kernel_of("out[i] = a[i] + b[i]", "a, b, out"), ab.empty((2, 70), ab.float64)
    for lengths in ((70, 70), (1, 70), (70, 1), (1, 1), (70, 70), (1, 70)):
        a, b = (rows(70)[:, :length] + 1 for length in lengths)
        kernel[2](*[ab.asarray(rows(70) + 1)[:, :length] for length in lengths], out)
        np.testing.assert_array_equal(out.numpy(), np.broadcast_to(a + b, out.shape))


def test_a_global_that_changes_what_is_compiled_in_costs_one_translation(translations):
    keeps = False

    @ab.kernel
    def kernel(a, out):
        i = ab.index()
        out[i] = (a[i] * 2)[-1] if keeps else a[i, -1]

    for keeps in (False, True, True, True):
        out = np.empty(2)
        kernel[2](rows(3), out)
        np.testing.assert_array_equal(out, rows(3)[:, -1] * (1 + keeps))
    assert len(translations) == 2


def test_a_window_that_an_argument_moves_is_compiled_once(translations):
    kernel, out = kernel_of("v = a[i, n : n + 3] * 2\nout[i] = v[-1]", "a, n, out"), np.empty(2)
    for start in range(6):
        kernel[2](rows(8), start, out)
        np.testing.assert_array_equal(out, 2 * rows(8)[:, start + 2])
    assert len(translations) == 1


def test_updates_through_a_slice_and_through_indices_are_reductions():
    kernel = kernel_of(
        "most[:3] = np.maximum(most[:3], np.array([i, -i, 2]))\ncount[np.array([0, 2])] += 1", "most, count"
    )
    most, count = np.zeros(5), np.zeros(3)
    kernel[9](most, count)
    assert (most.tolist(), count.tolist()) == ([8, 0, 2, 0, 0], [9, 0, 9])


def test_a_reshaped_view_is_compiled_again_for_another_layout():
    kernel, out = kernel_of("out[i] = a[i].reshape(6)"), ab.empty((2, 6), ab.float64)
    wide = np.arange(20.0).reshape(2, 2, 5)
    for columns in (3, 5, 3):
        kernel[2](ab.asarray(wide[..., :columns].copy())[..., :3], out)
        np.testing.assert_array_equal(out.numpy(), wide[..., :3].reshape(2, 6))


@pytest.mark.parametrize(
    ("body", "code", "span", "words"),
    [
        ("out[i] = (a[i] + np.ones(2)).sum()", "bad-shape", "a[i] + np.ones(2)", r"\(3,\) and \(2,\) do not broadcast"),
        ("a[i] = 1, 2", "bad-shape", "a[i]", r"shape \(2,\) cannot be stored in one of the shape \(3,\)"),
        ("v = np.ones(1)\nv += np.ones(3)", "bad-shape", "v += np.ones(3)", "cannot be stored"),
        ("out[i] = np.ones(2) @ a[i]", "bad-shape", "np.ones(2) @ a[i]", "they have 2 and 3"),
        ("v = np.array([a[i], a[i, 1:]])", "bad-shape", "np.array([a[i], a[i, 1:]])", r"\(3,\) and \(2,\)"),
        ("v = np.ones(6).reshape(4, -1)", "bad-shape", "np.ones(6).reshape(4, -1)", "cannot be given the shape"),
        ("out[i] = np.ones(0).max()", "bad-shape", "np.ones(0).max()", "empty array"),
        ("v = np.zeros(int(a[i, 0]))", "not-constant", "np.zeros(int(a[i, 0]))", "depends on data"),
        ("v = a[i, i:] * 2", "not-constant", "a[i, i:] * 2", "depends on data"),
        ("v = a[i, i:][1:-1] * 2", "not-constant", "a[i, i:][1:-1] * 2", "depends on data"),
        ("out[i] = a[i][a[i] > 0].sum()", "not-constant", "a[i][a[i] > 0]", "np.where"),
        ("a[i, 1 : i + 1] = a[i, :i]", "not-constant", "a[i, 1 : i + 1]", "may overlap"),
        ("v = np.zeros((100, 100))", "private-limit", "np.zeros((100, 100))", "80000 bytes.*65536"),
        ("v = np.array([0, 0, 0])\nv += a[i]", "bad-operand", "v += a[i]", "array of floats"),
        ("if a[i] > 0: pass", "bad-operand", "a[i] > 0", r"a\.any\(\)"),
        ("out[i] = a[i].sum(axis=1)", "bad-call", "a[i].sum(axis=1)", "has no axis 1"),
    ],
)
def test_a_mistake_is_an_error_at_its_span(body, code, span, words):
    with pytest.raises((ab.CompileError, ab.UnsupportedError), match=f"(?s){words}") as caught:
        kernel_of(body)[2](rows(3), np.empty(2))
    assert (caught.value.code, caught.value.location.text) == (code, span)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[i] = np.dot(a[i], a[i, i:])", "they have 3 and 2"),
        ("a[i, i:] = a[i].sum() + np.ones(3)", "length 3 meets one of length 2"),
        ("out[i] = a[i, : 1 - i].min()", "empty array"),
        ("v = a[i, i : i + 3] * 2", "cut to 2 of its 3 elements"),
        ("out[i] = a[i, :: 1 - i].sum()", "step of a slice is zero"),
        ("out[i] = a[i, i:][2]", r"index 2 is out of range for `a\[i, i:\]`, whose length is 2"),
        ("out[i] = np.ones(3)[3 * i]", "index 3 is out of range"),
        ("out[i] = a[0, np.array([0, 3 * i])].sum()", r"index 3 is out of range for `a`"),
    ],
)
def test_a_mistake_that_depends_on_the_item_is_its_fault(body, words):
    with pytest.raises(ab.KernelError, match=words) as caught:
        kernel_of(body)[2](rows(3), np.empty(2))
    assert caught.value.item == 1


def test_arguments_that_share_long_rows_work_in_place_and_are_refused_when_shifted():
    kernel, host = kernel_of("out[i] = 2 * a[i]"), rows(9000, 1)
    with ab.device("cpu"):
        both = ab.asarray(host)
        kernel[1](both, both)
        np.testing.assert_array_equal(both.numpy(), 2 * host)
        kernel[1](both[:, :-1], both[:, 1:])
        with pytest.raises(ab.KernelError, match="overlaps"):
            ab.synchronize()


@pytest.mark.parametrize(
    "body",
    [
        "m[i] -= 2 * m[n[i]]",
        "m[1:, i] = m[1:, n[i]] + 1",
        "x[n[i] : n[i + 1]] = x[n[i] : n[i + 1]] * 2",
        "x[i] = (x[3 * i : 3 * i + 3] * np.array([1, 2, 1])).sum()",
        "v = np.zeros(3)\nfor k in range(i):\n    v += x[k]\n    if v[0] > 1:\n        v = v / 2\nx[i] = v @ v",
    ],
)
def test_these_need_no_private_memory(body):
    assert all(each.memory.space is not ir.Space.PRIVATE for each in statements(translate(body), ir.Access))


def test_explain_shows_where_a_new_array_widens_to_float64():
    a, out = np.ones((2, 3), np.float32), np.ones(2, np.float32)
    text = kernel_of("v = np.zeros(3) + a[i]\nout[i] = v @ v")[2].compile(a, out).explain()
    assert "np.zeros(3) + a[i]: float32 becomes float64 here" in text


def test_sim_finds_a_race_through_a_view_and_a_read_of_an_empty_array():
    with pytest.raises(ab.KernelError, match=r"out\[i : i \+ 2\]"):
        kernel_of("out[i : i + 2] = a[i, 1:]")[2](rows(3), np.empty(3))
    with pytest.raises(ab.KernelError, match=r"v\[2\]"):
        kernel_of("v = np.empty(3)\nv[:2] = 1\nout[i] = v.sum()")[2](rows(3), np.empty(2))
