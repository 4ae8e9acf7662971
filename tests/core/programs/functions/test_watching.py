"""A fused function never goes stale, and is not recorded again without cause."""

import collections
import fractions
import functools
import types
import warnings

import numpy as np
import pytest

import anabranch as ab
from anabranch.programs.functions.signatures import RECORDINGS_BEFORE_WARNING


def run(text, **names):
    namespace = {"__name__": "notebook", "ab": ab, "np": np, **names}
    exec(text, namespace)
    return namespace


@ab.kernel
def put(out, value):
    out[ab.index()] = value


def filled(value):
    out = ab.empty(1)
    put[1](out, value)
    return out


class Box:
    def __init__(self, value):
        self.value = value


class Number(float):
    pass


NAMES = {"filled": filled, "Box": Box, "Number": Number, "types": types, "functools": functools}
NAMES |= {"collections": collections}

CHANGES = {
    "global": ("G = 1.0", "filled(G)", "G = 2.0"),
    "subclass of float": ("G = Number(1)", "filled(float(G))", "G = Number(2)"),
    "helper's global": ("G = 1.0\ndef get(): return [G for _ in 'x'][0]", "filled(get())", "G = 2.0"),
    "helper": ("def get(): return 1.0", "filled(get())", "def get(): return 2.0"),
    "helper's code": ("def get(): return 1.0", "filled(get())", "get.__code__ = (lambda: 2.0).__code__"),
    "helper's default": ("def get(*, v=1.0): return v", "filled(get())", "get.__kwdefaults__['v'] = 2.0"),
    "helper's attribute": ("def get(): pass\nget.v = 1.0", "filled(get.v)", "get.v = 2.0"),
    "closure": ("get = (lambda v: lambda: v)(1.0)", "filled(get())", "get.__closure__[0].cell_contents = 2.0"),
    "fused helper": ("G = 1.0\nget = ab.fuse(lambda: filled(G))", "get()", "G = 2.0"),
    "partial": ("b = Box(1.0)\nget = functools.partial(lambda b: b.value, b)", "filled(get())", "b.value = 2.0"),
    "builtin": ("", "filled(abs(-1.0))", "abs = lambda v: 2.0"),
    "module": ("m = types.ModuleType('m')\nm.v = 1.0", "filled(m.v)", "m.v = 2.0"),
    "attribute": ("b = Box(Box(1.0))", "filled(b.value.value)", "b.value.value = 2.0"),
    "computed attribute": ("b = Box(1.0)", "filled(getattr(b, 'val' + 'UE'.lower()))", "b.value = 2.0"),
    "absent attribute": ("b = Box(0)", "filled(2.0 if hasattr(b, 'v') else 1.0)", "b.v = 0"),
    "class attribute": ("class C: v = 1.0\nc = C()", "filled(c.v)", "C.v = 2.0"),
    "slot": ("class C: __slots__ = 'v',\nc = C()\nc.v = 1.0", "filled(c.v)", "c.v = 2.0"),
    "property": ("G = 1.0\nclass C: v = property(lambda self: G)\nc = C()", "filled(c.v)", "G = 2.0"),
    "initialiser": ("G = 1.0\nclass C:\n def __init__(self): self.v = G", "filled(C().v)", "G = 2.0"),
    "namespace": ("n = types.SimpleNamespace(v=1.0)", "filled(n.v)", "n.v = 2.0"),
    "not a log": ("n = types.SimpleNamespace(add=1.0)", "filled(n.add)", "n.add = 2.0"),
    "list": ("G = [1.0] * 20", "filled(G[7])", "G[7] = 2.0"),
    "dict": ("G = {3: {'v': 1.0}}", "filled(G[3]['v'])", "G[3]['v'] = 2.0"),
    "method of a dict": ("G = {'v': 1.0}\nget = G.get", "filled(get('v'))", "G['v'] = 2.0"),
    "set": ("G = {1}", "filled(len(G))", "G.add(5)"),
    "deque": ("G = collections.deque([1.0])", "filled(G[0])", "G.appendleft(2.0)"),
    "table": ("G = H = np.ones(2)", "ab.asarray(H[: G.size])[:1]", "G[0] = 2"),
    "rebound array": ("G = ab.ones(1)", "G.copy()", "G = ab.full(1, 2.0)"),
    "array in a list": ("G = [ab.ones(1), ab.full(1, 2.0)]", "G[0].copy()", "G.reverse()"),
    "array of another shape": ("G = ab.ones(1)", "filled(G.size)", "G = ab.ones(2)"),
}


@pytest.mark.parametrize(("before", "body", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(before, body, change):
    names = run(f"calls = []\n{before}\nf = ab.fuse(lambda: calls.append(1) or {body})", **NAMES)
    assert (names["f"]().item(), names["f"]().item(), len(names["calls"])) == (1, 1, 1)
    exec(change, names)
    assert (names["f"]().item(), names["f"]().item()) == (2, 2)
    assert len(names["calls"]) <= 2


def test_the_values_and_the_code_of_a_kernel_are_watched():
    scale, table = 1.0, np.ones(2)

    @ab.kernel
    def compute(out):
        out[0] = scale * table[1]

    def edited(out):
        out[0] = -scale * table[1]

    step, out, seen = ab.fuse(lambda out: compute[1](out)), ab.empty(1, device="sim"), []
    for change in range(4):
        scale = 2.0 if change else 1.0
        table[1] = 3.0 if change > 1 else 1.0
        if change == 3:
            compute.__wrapped__.__code__ = edited.__code__
        step(out)
        seen.append(out.item())
    assert seen == [1, 2, 6, -6]


def test_values_that_are_equal_but_not_alike_differ():
    step = ab.fuse(lambda value: (repr(value), value))
    values = [1, 1.0, True, 0.0, -0.0, np.float32(1), float("nan"), (1,), (1.0,), {1: 0}, {1.0: 0}, slice(1), 1j]
    assert [step(value)[0] for value in values * 2] == list(map(repr, values * 2))
    third = ab.fuse(lambda value: filled(float(value)))
    assert [third(fractions.Fraction(n, 2)).item() for n in (1, 2, 1)] == [0.5, 1, 0.5]


class Model:
    def __init__(self, rate):
        self.rate, self.time, self.recordings = rate, 0.0, 0
        self.u, self.v = ab.zeros(1), ab.zeros(1)

    @ab.kernel
    def advance(self):
        self.v[0] = self.u[0] + self.rate

    @ab.fuse
    def step(self):
        self.recordings += 1
        self.advance[1]()

    @ab.fuse
    def step_and_swap(self):
        self.advance[1]()
        self.u, self.v = self.v, self.u

    @ab.fuse
    def step_and_keep(self, given):
        self.u, self.given = filled(self.u[0]), given
        self.advance[1]()
        self.u[...] = self.v


def test_a_method_watches_what_it_and_its_kernels_read_of_self():
    models = [Model(1.0), Model(10.0)]
    for t in range(6):
        for model in models:
            model.rate *= 2 if t == 4 else 1
            model.step()
            model.time += 1
            model.u, model.v = model.v, model.u
    assert [(model.u.item(), model.recordings) for model in models] == [(8, 2), (80, 2)]


def test_a_function_that_changes_what_it_reads_is_run_each_time():
    swapping, keeping, generator, numbers = Model(1.0), Model(1.0), np.random.default_rng(0), iter(range(9))
    draw, take = ab.fuse(lambda: filled(generator.random())), ab.fuse(lambda: filled(next(numbers)))
    for t in range(5):
        swapping.step_and_swap()
        keeping.step_and_keep(ab.full(1, t))
        assert swapping.u.item() == keeping.u.item() == t + 1
        assert keeping.given.item() == take().item() == t
    assert len({draw().item() for _ in range(3)}) == 3
    assert "recorded at each call" in draw.explain()


def test_a_count_that_only_a_kernel_reads_is_not_stale():
    ticks = 0

    @ab.kernel
    def tell(out):
        out[0] = ticks

    @ab.fuse
    def step(out):
        nonlocal ticks
        ticks += 1
        tell[1](out)
        return out

    assert [step(ab.empty(1, device="sim")).item() for _ in range(3)] == [1, 2, 3]


def test_an_array_that_is_made_once_and_kept_is_then_an_ordinary_one():
    kept, calls = {}, [0]

    @ab.fuse
    def step():
        calls[0] += 1
        if not kept:
            kept["total"] = filled(5.0)
        return kept["total"].copy()

    assert [step().item() for _ in range(4)] == [5] * 4
    assert (calls, kept["total"].item()) == ([2], 5)


def test_a_number_that_keeps_changing_warns_once_and_a_0d_array_does_not():
    step = ab.fuse(lambda dt: filled(dt))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(RECORDINGS_BEFORE_WARNING + 4):
            assert step(ab.full((), n / 2)).item() == n / 2
        assert not caught
        for n in range(RECORDINGS_BEFORE_WARNING + 4):
            assert step(n / 2).item() == n / 2
    (warning,) = caught
    assert "because dt changed" in str(warning.message)
    assert "0-d array" in str(warning.message)
    assert warning.filename == __file__
