"""The front end's part in iterables, lists and nested functions: what it refuses, what it emits and what it watches."""

import itertools
import pickle

import numpy as np
import pytest
from frontend_rig import statements, translate

import anabranch as ab
from anabranch import ir


@pytest.fixture(autouse=True)
def _simulator():
    with ab.device("sim"):
        yield


@pytest.mark.parametrize(
    ("body", "code", "span"),
    [
        ("for v in i: pass", "bad-operand", "i"),
        ("y = list(z)", "bad-operand", "list(z)"),
        ("g = zip(x, n)\nfor k in range(i):\n    for v in g: pass", "bad-operand", "g"),
        ("g = enumerate(x)\ny = zip(g, g)", "bad-operand", "zip(g, g)"),
        ("y = max([])", "bad-operand", "max([])"),
        ("y = [1, 2] == (1, 2)", "bad-operand", "[1, 2] == (1, 2)"),
        ("y = [0] * n[i]", "not-constant", "[0] * n[i]"),
        ("y = [k for k in range(i)]", "not-constant", "[k for k in range(i)]"),
        ("l = []\nfor k in range(i): l.append(k)", "not-constant", "l.append(k)"),
        ("l = [1] if i else [2]\nl.pop()", "not-constant", "l.pop()"),
        ("l = [1, 2]\nl[2] = 0", "bad-subscript", "l[2]"),
        ("l = [1, 2]\nl[i] = 1, 2", "type-mismatch", "l[i]"),
        ("l = [x[0], x[1]]\nl[i] = i", "type-mismatch", "l[i]"),
        ("l = [1] if i else [1, 2]", "type-mismatch", "i"),
        ("y = [k for k in (1, 2)]\nx[i] = k", "undefined-name", "k"),
        ("def f(): return w\nif i: w = 1\nx[i] = f()", "maybe-unassigned", "w"),
        ("if i and (w := n[i]): pass\nelse: x[i] = w", "maybe-unassigned", "w"),
        ("del i\nx[0] = i", "maybe-unassigned", "i"),
        ("def f(k): return f(k - 1) if k else 0\nx[i] = f(i)", "recursion", "f(k - 1)"),
        ("y = (lambda k: k)(1, 2)", "bad-call", "(lambda k: k)(1, 2)"),
        ("y = list(range(10**9))", "kernel-too-large", "list(range(10**9))"),
        ("y = [0] * 10**9", "kernel-too-large", "[0] * 10**9"),
        ("from math import __loader__", "unsupported-syntax", "from math import __loader__"),
    ],
)
def test_a_mistake_is_a_compile_error_at_its_span(body, code, span):
    with pytest.raises(ab.CompileError) as caught:
        translate(body)
    assert (caught.value.code, caught.value.location.text) == (code, span)


@pytest.mark.parametrize(
    ("line", "builtin"),
    [
        ("for v in zip(a, a[1:], strict=True): pass", ValueError),
        ("a[0] = min(v for v in a if v > 5)", ValueError),
        ("a[0] = next(v for v in a if v > 5)", StopIteration),
        ("a[0] = [5, 6].index(a[0])", ValueError),
        ("for at in np.ndindex(2, -len(a)): pass", ValueError),
    ],
)
def test_what_python_raises_is_a_fault_at_the_users_line(line, builtin):
    with pytest.raises(builtin) as caught:
        ab.kernel_from_source(f"def k(a):\n    {line}")[1](np.ones(3))
    assert isinstance(caught.value, ab.KernelError)
    assert (caught.value.location.filename[:14], caught.value.location.lineno) == ("<kernel source", 2)


def test_an_index_past_the_end_of_a_list_is_a_fault():
    with pytest.raises(ab.KernelError, match="index 2 is out of range for `l`, whose length is 2"):
        ab.kernel_from_source("def k(a):\n    l = [0, 0]\n    l[len(a)] = 1\n    a[0] = l[0]")[1](np.ones(2))


@pytest.mark.parametrize(
    "body",
    [
        "y = sum(m[j] * a[j] for j in range(i + 1))[1] + sum(a[:i] * 2) + max(abs(a[: i + 1] - 3))",
        "ks = []\nfor j in range(m.shape[1]):\n ks.append(m[i] * j + sum(ks))\ny = ks[-1][1]",
        "ks = [None] * 3\nfor j in range(3):\n ks[j] = m[j] + 1\ny = sum(k * a[j] for j, k in enumerate(ks))[i]",
        "z = [0j] * 2\nfor k in range(i + 1): z[k % 2] += a[k] * 1j + 1\ny = abs(z[0] - 2 * z[1])",
        "y = sorted(a[i : i + 3])[1] + max(*m[i]) + [a[k] for k in range(i + 1, i + 3)][-1] + (i in {0, 2})",
        "v, y = np.arange(3.0), 0\nfor p, q in itertools.product(v, v):\n v[1] += 1\n y += p * q",
        "v = np.zeros(20)\nfor k, x in enumerate(v): v[(k + 1) % 20] = x + i\ny = v[0]",
        "h = [0] * 100\nfor x in a: h[int(x) * i % 100] += 1\ny = sum(k * c for k, c in enumerate(h))",
        "y = max((m[k] * 2 for k in range(i + 1)), key=lambda row: row[1])[0]",
        "def same(g): return g\nc = 1.0\ng = same(x * c for x in a)\nif i: c = 3.0\ny = sum(g)",
        "def made(s):\n v = np.zeros(2)\n v[i % 2] = s\n return v\ndef all_of(s): return (made(s * x) for x in a)\n"
        "y = sum(p[0] - 2 * q[1] for p, q in zip(all_of(2), all_of(5)))",
        "first = np.ones(2)\nfirst[i % 2] = 2\ndef power():\n v = first\n for k in range(i):\n"
        "  v = v + 1\n  v[k % 2] *= 2\n return v\ny = power()[0] + 10 * first[0]",
        "l = [i]\nif i > 5: raise ValueError\nl += [3]\nl *= 2\ny = sum(l) + len(l)",
        "def doubled(f): return lambda *x, **k: 2 * f(*x, **k)\n"
        "@doubled\ndef g(x, s=i): return x + s\ny = g(1) + g(1, s=2)",
        "y = sum(k * x - j * r[0] for (k, x), (j, r) in itertools.product(enumerate(a[:i]), zip(range(i), m)))",
        "l = [1, i]\nl += a[:2]\ny = len(l) + l[1]",
    ],
)
def test_arrays_and_iterables_together_give_what_python_does(body):
    names = {"np": np, "itertools": itertools}
    a, m, out = np.float64([3, -1, 4, 1, -5, 9]), np.float64([[3, 1, 2], [0, 5, 5], [9, -4, 1]]), np.zeros(3)
    function = "def f(a, m, i):\n    " + body.replace("\n", "\n    ") + "\n    return y\n"
    ab.kernel_from_source(f"{function}def k(a, m, out): out[ab.index()] = f(a, m, ab.index())", names)[3](a, m, out)
    exec(function, plain := dict(names))
    assert out.tolist() == pytest.approx([plain["f"](a, m, i) for i in range(3)])


@pytest.mark.parametrize("indices", ["np.ndindex(3, 3, 3)", "itertools.product(range(3), repeat=3)"])
def test_a_product_is_nested_loops(indices):
    found = translate(f"for p, q, r in {indices}: x[p] += m[q, r]", names={"itertools": itertools})
    assert [loop.stop.value for loop in statements(found, ir.For)] == [3, 3, 3]
    assert not {ir.Opcode.QUOT, ir.Opcode.DIV} & {op.opcode for op in statements(found, ir.Op)}


def test_a_generator_that_is_only_reduced_is_one_loop_and_no_memory():
    found = translate("x[i] = sum(p * q for p, q in zip(x, reversed(m[i])) if p > 0)")
    assert len(statements(found, ir.For)) == 1
    assert all(memory.space is ir.Space.GLOBAL for memory in found.kernel.memories)


def test_only_a_list_that_is_assigned_at_run_time_takes_memory():
    found = translate("p = [1, 2]\np[0] = i\nq = [0.0] * 5\nq[i] += x[i]\nx[i] = p[i] + q[1]")
    private = [(each.name, each.element, each.size) for each in found.kernel.memories if each.space is ir.Space.PRIVATE]
    assert private == [("q", ir.Type.F32, 5)]


def test_an_edit_to_a_global_list_is_seen():
    table, out = [[1, 2], [3, 4]], np.zeros(1)
    kernel = ab.kernel_from_source("def k(out): out[0] = sum(T[len(out)]) + 10 * len(T)", {"T": table})

    def result():
        kernel[1](out)
        return out[0]

    assert result() == result() == 27
    table[1][0] = 3.5
    assert result() == 27.5
    table.append([0, 0])
    assert result() == 37.5


def test_a_global_list_that_a_kernel_cannot_hold_may_be_named():
    assert translate("x[i] = BIG is None", names={"BIG": [np.zeros(10**5)]}).writes == {(0,)}


def test_the_race_finder_sees_a_read_in_a_generator():
    with pytest.raises(ab.KernelError, match="race"):
        ab.kernel_from_source("def k(a): a[ab.index()] = max(v for v in a)")[2](np.ones(2))


def test_a_barrier_in_a_filtered_loop_is_divergent():
    kernel = ab.kernel_from_source("def k(a):\n    for v in (v for v in a if v > ab.index()): ab.barrier()")
    with pytest.raises(ab.CompileError, match="barrier"):
        kernel.with_options(group=2)[2](np.ones(2))


SCALE, OFFSETS = 3, [1, 2]


def shifted(v):
    return v + 1


@ab.kernel
def everyday(a, out):
    def scaled(v, by=SCALE):
        return shifted(v) * by

    pairs = itertools.product(OFFSETS, np.ndindex(2))
    match sum(scaled(v) for v in a), [p + q for p, (q,) in pairs for _ in range(1)]:
        case total, [_, *rest]:
            out[0] = total + max(rest, key=lambda v: -v * SCALE)


def test_what_nested_scopes_mention_is_stored(tmp_path):
    module = ab.Module("kernels")
    module.add(everyday)
    module.export(tmp_path / "kernels.abm")
    for kernel in (
        everyday,
        pickle.loads(pickle.dumps(everyday)),
        ab.load_module(tmp_path / "kernels.abm")["everyday"],
    ):
        kernel[1](np.float64([1, 2]), out := np.zeros(1))
        assert out[0] == 17
