"""Whatever was compiled into a kernel may be edited in place, and the next launch sees it."""

import builtins
import dataclasses
import functools
import inspect
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab

PRELUDE = """
class Base(NamedTuple):
    x: int
    y: int = 2
    def method(self):
        return 1
    @property
    def size(self):
        return 1
    def __neg__(self):
        return 1
    LIMIT = 1

class Pair(Base):
    __slots__ = ()

def helper(a=1, *, b=1):
    return a + b

def nine(*args, **kwargs):
    return 9

@dataclasses.dataclass(frozen=True)
class Settings:
    gain: float
    hidden: int = dataclasses.field(default=1, compare=False)

class Tagged(int):
    pass

def tagged(tag):
    number = Tagged(1)
    number.tag = tag
    return number

fixed, SETTINGS, TAGGED = functools.partial(helper, b=5), Settings(0.0), tagged(1)
"""


@pytest.fixture(autouse=True)
def _on_the_simulator():
    with ab.device("sim"):
        yield


def result(launch, *args):
    launch(out := np.zeros(1), *args)
    return out[0]


@pytest.mark.parametrize(
    ("expression", "edit"),
    [
        ("Pair(1).method()", "Base.method = nine"),
        ("Pair(1).method()", "Pair.method = nine"),
        ("Pair(1).method()", "Base.method.__code__ = nine.__code__"),
        ("Pair(1).size", "Base.size = property(nine)"),
        ("Pair(1).x", "Pair.x = property(nine)"),
        ("Pair(1).LIMIT", "Base.LIMIT = 9"),
        ("-Pair(1)", "Base.__neg__ = nine"),
        ("len(Pair(1) + Pair(1))", "Pair.__add__ = lambda a, b: (1,)"),
        ("len(Pair(1))", "Base.__len__ = nine"),
        ("Pair(1)[0]", "Base.__getitem__ = nine"),
        ("Pair(1).y", "Base.__new__.__defaults__ = (9,)"),
        ("helper()", "helper.__defaults__ = (9,)"),
        ("helper()", "helper.__kwdefaults__['b'] = 9"),
        ("helper()", "helper.__kwdefaults__ = {'b': 9}"),
        ("helper()", "helper.__code__ = nine.__code__"),
        ("fixed()", "fixed.keywords['b'] = 9"),
        ("fixed()", "fixed.keywords['a'] = 9"),
        ("fixed()", "fixed.keywords.clear()"),
        ("math.copysign(1, SETTINGS.gain)", "SETTINGS = Settings(-0.0)"),
        ("SETTINGS.hidden", "SETTINGS = Settings(0.0, 9)"),
        ("TAGGED.tag", "TAGGED = tagged(9)"),
        ("TAGGED + 1", "Tagged.__add__ = nine"),
    ],
)
def test_an_edit_is_seen(expression, edit):
    names = {"NamedTuple": NamedTuple, "dataclasses": dataclasses, "functools": functools}
    text = f"{PRELUDE}\ndef edit():\n    global SETTINGS, TAGGED\n    {edit}\ndef k(out):\n    out[0] = {expression}"
    kernel = ab.kernel_from_source(text, names)
    scope, launch = kernel.__wrapped__.__globals__, kernel[1]
    before = result(launch)
    assert before == result(launch) == eval(expression, scope)
    scope["edit"]()
    assert result(launch) == eval(expression, scope) != before


def test_a_name_among_the_builtins_and_a_compiled_helpers_function(monkeypatch):
    class Compiled:
        def __call__(self):
            return self.py_func()

    compiled = Compiled()
    compiled.py_func = lambda: 1
    monkeypatch.setattr(builtins, "INJECTED", 10, raising=False)
    kernel = ab.kernel_from_source("def k(out):\n    out[0] = INJECTED + compiled()", {"compiled": compiled})
    assert result(kernel[1]) == 11
    monkeypatch.setattr(builtins, "INJECTED", 20)
    assert result(kernel[1]) == 21
    compiled.py_func = lambda: 2
    assert result(kernel[1]) == 22


def test_a_printed_object(capsys):
    names = ["a"]

    @ab.kernel
    def show(out):
        print(names)

    result(show[1])
    names.append("b")
    result(show[1])
    assert capsys.readouterr().out == "['a']\n['a', 'b']\n"


def test_a_helpers_declared_signature_is_ignored_as_in_a_call():
    def helper(a=1):
        return a

    helper.__signature__ = inspect.signature(lambda a=5: a)
    assert result(ab.kernel_from_source("def k(out):\n    out[0] = helper()", {"helper": helper})[1]) == helper()


def test_equal_settings_compile_once():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        table: np.ndarray

    @ab.kernel
    def fill(out, settings: ab.Const):
        out[0] = settings.table[1]

    assert [result(fill[1], Settings(np.arange(2) * scale)) for scale in (3, 3, 4)] == [3, 3, 4]
    first, second = (fill[1].compile(np.zeros(1), Settings(np.arange(2))) for _ in range(2))
    assert first._specialisation is second._specialisation


def test_settings_may_hold_cycles_and_what_cannot_be_compared():
    class Elementwise:
        __hash__ = object.__hash__

        def __eq__(self, other):
            return np.array([True, False])

    @dataclasses.dataclass(unsafe_hash=True)
    class Settings:
        level: int
        extra: object = dataclasses.field(compare=False)

    @ab.kernel
    def fill(out, settings: ab.Const):
        out[0] = settings.level

    circular = Settings(3, None)
    circular.extra = (Settings(4, circular),)
    given = [ab.zeros(1, device="sim") for _ in range(4)]
    for out, settings in zip(given, [circular, circular, *(Settings(5, Elementwise()) for _ in range(2))], strict=True):
        fill[1](out, settings)
    assert [out.item() for out in given] == [3, 3, 5, 5]


def test_the_kernels_own_body():
    def fill(out):
        out[0] = 1

    def other(out):
        out[0] = 2

    kernel = ab.kernel(fill)
    kept, copy = kernel[1], kernel.with_options(group=1)
    assert [result(launch) for launch in (kept, copy.cover(1))] == [1, 1]
    fill.__code__ = other.__code__
    launches = (kept, kernel[1], copy.cover(1), pickle.loads(pickle.dumps(kernel))[1])
    assert [result(launch) for launch in launches] == [2] * 4


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda function: setattr(function, "__defaults__", (5,)), 25),
        (lambda function: function.__kwdefaults__.update(b=5), 51),
        (lambda function: setattr(function, "__code__", renamed.__code__), -21),
    ],
)
@pytest.mark.parametrize("options", [{}, {"group": 1}, {"tune": [{"group": 1}]}])
def test_the_kernels_own_parameters(edit, expected, options):
    def fill(out, a: ab.int32 = 1, *, b=2):
        out[0] = a + 10 * b

    kernel = ab.kernel(fill, **options)
    kept = [kernel[1], kernel.cover(1)]
    assert [result(launch) for launch in kept] == [21, 21]
    edit(fill)
    assert [result(launch) for launch in (*kept, *kept, kernel[1])] == [expected] * 5


def renamed(out, c=1, *, b=2):
    out[0] = -c - 10 * b


def test_an_ordinary_kernel_watches_only_its_names_and_itself():
    translation = translate("for k in range(3):\n    x[i] = abs(np.sqrt(x[i])) + len((1, 2))")
    names = sorted(dependency.name for dependency in translation.dependencies)
    assert names == ["ab", "abs", "kernel", "kernel", "len", "np", "range"]
