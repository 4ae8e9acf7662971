"""Whatever a kernel can name comes back from a module file, and compiles to the very same IR."""

import dataclasses
import enum
import functools
import inspect
import math
import operator
import pathlib
import sys
import types
from collections import namedtuple
from math import sqrt
from typing import NamedTuple

import needs
import numpy as np
import pytest
from modules_rig import module_of, shipped, take_apart

import anabranch as ab
from anabranch.modules import symbols

F, BIG, ODD_FLOATS = np.float32, 2**64 - 1, (math.inf, -0.0, 0.1, -math.nan)
TABLE = np.asfortranarray(np.arange(12, dtype=">i2").reshape(3, 4))
NESTED, WINDOW, STEPS, NOTHING = ((1, 2.5), (3, 4.5)), slice(1, None), range(1, 9, 3), np.zeros((0, 2))
SCALARS, DTYPE, SPELLING = (np.float32(0.1), np.uint64(2**63), np.True_, np.array(2.5)), np.dtype("u4"), "float32"
DEBUG, HOST_ONLY = False, {0: open}
Pair = namedtuple("Pair", "first second", defaults=[5])


class Vector(NamedTuple):
    x: float
    y: float = 2.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return self._replace(x=factor * self.x)

    def __getitem__(self, axis):
        return self.x if axis == 0 else self.y

    def __eq__(self, other):
        return self.x == other.x

    @property
    def length(self):
        return sqrt(self.dot(self))

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @classmethod
    def unit(cls):
        return cls(1.0, 0.0)


class Mode(enum.Enum):
    ADD = 10
    TIMES = 20


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


@dataclasses.dataclass
class Settings:
    gain: float
    inner: object = None
    secret: str = "never named by a kernel"
    __offset = 4

    def apply(self, x):
        return self.gain * x + self.__offset

    @property
    def doubled(self):
        return 2 * self.gain

    @staticmethod
    def halve(x):
        return x / 2


ORIGIN, MODE, COLOUR = Vector(3.0, 4.0), Mode.TIMES, Colour.RED
SETTINGS = Settings(1.5, types.SimpleNamespace(depth=7, where=pathlib.Path("a")))
SETTINGS.inner.outer = SETTINGS
LAMBDAS = ("é", lambda x: x + 1, lambda x, k=3: (
    x * k))  # fmt: skip


def scaled(x, /, factor=2, *more, shift=ORIGIN, **rest):
    return x * factor + len(more) + shift.x


def adder(amount):
    def add(x):
        return x + amount

    return add


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def depth_of(settings, library=math):
    return library.floor(settings.inner.outer.inner.depth) + settings.doubled


ADD_ONE, ADD_TWO, TRIPLE, CACHED = adder(1), adder(2), functools.partial(scaled, factor=3), functools.cache(adder(5))
BOUND, WRAPPED, COMPILED = SETTINGS.apply, logged(scaled), type("Jit", (), {"py_func": staticmethod(adder(6))})()
type(COMPILED).__call__ = None
ADD_ONE.weight = 8

EXPRESSIONS = [
    "F(x) * 0.1 + np.sqrt(x) + math.pi + operator.mul(x, x) + np.clip(x, 0, 1) + abs(x)",
    "np.uint64(x) & BIG",
    "ODD_FLOATS[int(x)] + 1 / ODD_FLOATS[1] + math.copysign(1, ODD_FLOATS[3])",
    "TABLE[int(x), 1] + TABLE.shape[1] + NOTHING.size",
    "NESTED[int(x) % 2][1] + len(NESTED[WINDOW])",
    "SCALARS[0] + SCALARS[1] / 2**63 + SCALARS[2] + SCALARS[3][()]",
    "DTYPE.type(x) + np.dtype(SPELLING).itemsize + np.finfo(F).eps + sys.float_info.epsilon",
    "Pair(x).second + Pair(second=x, first=1).first",
    "(2 * Vector(x) + ORIGIN).length + ORIGIN[1] + Vector.unit().x + (ORIGIN == Vector(x))",
    "(MODE is Mode.TIMES) + 2 * (MODE == Mode.ADD) + MODE.value + (MODE.name == 'TIMES') + (1 if MODE else 0)",
    "(COLOUR == 'red') + (COLOUR is Colour.RED) + Level.HIGH",
    "SETTINGS.apply(x) + BOUND(x) + Settings.halve(x) + SETTINGS.inner.depth",
    "depth_of(SETTINGS)",
    "LAMBDAS[1](x) + LAMBDAS[2](x)",
    "scaled(x) + scaled(x, 1, 2, 3, shift=Vector(x), other=1) + TRIPLE(x) + WRAPPED(x, 4)",
    "ADD_ONE(x) * ADD_TWO(x) + (ADD_ONE is ADD_TWO) + CACHED(x) + COMPILED(x) + ADD_ONE.weight",
    "ab.random.uniform(7, int(x)) + ab.grid_size()",
    "HOST_ONLY[0](undefined, np.fft.fft(x), pathlib.os.getcwd()) if DEBUG else x",
]


def recipe(kernel, *args, target="sim"):
    """The IR for the simulator also has every statement's file, line and columns."""
    return kernel[1].compile(*args, target=target)._specialisation.recipe()


def outcome(kernel, *args):
    out = np.zeros(1)
    kernel[1](*args, out)
    return out[0]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_loaded_kernel_is_the_same_kernel(tmp_path, expression):
    kernel = ab.kernel_from_source(f"def k(x, out):\n    out[0] = {expression}", globals())
    loaded = shipped(tmp_path, kernel)
    again = shipped(tmp_path, loaded)
    assert recipe(kernel, 2.0, np.zeros(1)) == recipe(loaded, 2.0, np.zeros(1)) == recipe(again, 2.0, np.zeros(1))
    with ab.device("sim"):
        assert outcome(loaded, 2.0) == outcome(kernel, 2.0)


def test_a_range_and_a_closure(tmp_path):
    base = 100

    @ab.kernel
    def total(out):
        size: Undefined = base  # noqa: F821
        for step in STEPS:
            out[0] += size + step

    assert outcome(shipped(tmp_path, total)) == 312


def test_only_the_attributes_in_use_are_stored(tmp_path):
    shipped(tmp_path, ab.kernel_from_source("def k(out): out[0] = depth_of(SETTINGS)", globals()))
    assert b"never named" not in (tmp_path / "test.abm").read_bytes()


def test_properties_that_make_objects_for_ever_are_cut_off(tmp_path):
    text = "def k(node, out): out[0] = node.parent + depth_of(SETTINGS) + (node.where if DEBUG else 0)"
    node = namedtuple("Node", "parent")(1)
    assert outcome(shipped(tmp_path, ab.kernel_from_source(text, globals())), node) == 11


def test_values_are_those_at_the_export(tmp_path):
    table = np.array([1.0])
    kernel = ab.kernel_from_source("def k(out): out[0] = table[0]", {"table": table})
    table[0] = 2
    loaded = shipped(tmp_path, kernel)
    table[0] = 3
    assert (outcome(kernel), outcome(loaded)) == (3, 2)


def test_the_signature_options_and_description_are_kept(tmp_path):
    @ab.kernel(group=(2, 1), math="fast", float_type=ab.float32, checked=False, flow_only=True)
    @logged
    def fancy(a: ab.In[ab.float32], /, b: ab.int32 = 3, *rest: float, c: "ab.Const[int]" = 4, d: ab.Array = None):
        """It has everything."""

    loaded = shipped(tmp_path, fancy)
    assert (loaded.__name__, loaded.__doc__, repr(loaded)) == ("fancy", "It has everything.", repr(fancy))
    assert loaded._options == fancy._options
    assert loaded._source.annotations == fancy._source.annotations
    for made in (loaded._source.signature, inspect.signature(loaded)):
        assert [(p.name, p.kind, p.default) for p in made.parameters.values()] == [
            (p.name, p.kind, p.default) for p in fancy._source.signature.parameters.values()
        ]


def test_the_callers_own_enums_functions_and_tuples_meet_the_stored_ones(tmp_path):
    @ab.kernel
    def choose(mode: ab.Const, step: ab.Const, start, out):
        for _ in range(int(out[0]) + 2):
            start = Vector(start.x + 1, start.y)
        out[0] = (mode is Mode.ADD) + 10 * (mode == Mode.TIMES) + 100 * (step is scaled) + 1000 * start.x

    loaded = shipped(tmp_path, choose)
    assert outcome(loaded, Mode.ADD, scaled, ORIGIN) == 5101
    assert outcome(loaded, Mode.TIMES, depth_of, ORIGIN) == 5010
    local = shipped(tmp_path, ab.kernel_from_source("def k(f: ab.Const, out): out[0] = f is ADD_ONE", globals()))
    with pytest.raises(ab.CompileError, match="cannot tell"):
        outcome(local, ADD_TWO)


def test_a_compile_error_shows_the_stored_line(tmp_path):
    source = tmp_path / "gone.py"
    source.write_text("import anabranch as ab\n\ndef helper(x):\n    é = 1; return é + x.size\n\n")
    scope = {}
    exec(compile(source.read_text(), str(source), "exec"), scope)
    loaded = shipped(tmp_path, ab.kernel_from_source("def k(out): out[0] = helper(2)", scope))
    source.unlink()
    with pytest.raises(ab.CompileError) as caught:
        outcome(loaded)
    assert (str(caught.value.location), caught.value.location.text) == (f"{source}:4", "x.size")
    assert "é = 1; return é + x.size" in str(caught.value)


def test_a_tuple_class_keeps_its_own_new(tmp_path):
    class Checked(Pair):
        def __new__(cls, first):
            return super().__new__(cls, abs(first))

    kernel = ab.kernel_from_source("def k(out): out[0] = Checked(-1).first", {"Checked": Checked})
    assert outcome(shipped(tmp_path, kernel)) == 1


@pytest.mark.parametrize(
    ("expression", "value", "cause"),
    [
        ("missing", None, "`missing` is not defined"),
        ("value.gian", SETTINGS, "`value.gian` is not defined"),
        ("value[0]", {0: 1}, "of type dict, and a kernel cannot index it"),
        ("value(1)", np.sort, "a kernel cannot call it"),
        ("value[0]", np.zeros(9000), "64 KiB"),
        ("value[0]", np.ma.zeros(2), "masked"),
        ("value()", eval("lambda: 1"), "source of `<lambda>` is not available"),
        ("value()", lambda: HOST_ONLY[0], "`HOST_ONLY` is of type dict"),
        ("value.__class__.gain", SETTINGS, "special name `__class__`"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_kernel_that_could_never_run_is_refused_at_export(tmp_path, expression, value, cause):
    kernel = ab.kernel_from_source(f"def k(out): out[0] = {expression}", {"value": value})
    with pytest.raises(ab.ModuleError, match=cause):
        shipped(tmp_path, kernel)
    assert list(tmp_path.iterdir()) == []


def test_an_array_as_a_default(tmp_path):
    text = "def k(out, weights=default): out[0] = weights[1]"
    out = np.zeros(1)
    shipped(tmp_path, ab.kernel_from_source(text, {"default": np.arange(3.0)}))[1](out)
    assert out[0] == 1
    for default in (ab.zeros(3), np.zeros(9000)):
        with pytest.raises(ab.ModuleError, match="the default of `weights`"):
            shipped(tmp_path, ab.kernel_from_source(text, {"default": default}))


def test_imports_aliases_and_shadowing_are_kept(tmp_path):
    one, two = (ab.kernel_from_source(f"def k(out): out[0] = {number}") for number in (1, 2))
    outer, inner = module_of(one), module_of(two)
    inner.add(one, "alias")
    outer.import_module(inner)
    outer.import_module(ab.system_library)
    outer.export(tmp_path / "m.abm")
    loaded = ab.load_module(tmp_path / "m.abm")
    assert (loaded.name, list(loaded)) == ("test", list(outer))
    assert loaded["alias"] is loaded["k"]
    assert (outcome(loaded["k"]), outcome(loaded._imports[0]["k"]), loaded["sum"]) == (1, 2, ab.algorithms.sum)


def test_exports_are_reproducible_and_keep_their_binaries_when_exported_again(tmp_path):
    kernel = ab.kernel_from_source("def k(x, out): out[0] = TRIPLE(x) + TABLE[0, 0]", globals())
    compiled = [kernel[1].compile(x, np.zeros(1)) for x in (1, 1.0)]
    module_of(kernel).export(tmp_path / "a", compiled)
    module_of(kernel).export(tmp_path / "b", reversed(compiled))
    loaded = ab.load_module(tmp_path / "a")
    loaded.export(tmp_path / "c")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == (tmp_path / "c").read_bytes()
    loaded.export(tmp_path / "d", loaded["k"][1].compile(F(1), np.zeros(1)))
    assert len(take_apart((tmp_path / "d").read_bytes())[0]["kernels"][0]["binaries"]) == 3


def test_what_is_wrong_with_compiled_is_named(tmp_path):
    kernel, other = (ab.kernel_from_source(f"def {name}(out): pass") for name in ("k", "other"))
    for compiled, cause in [
        ([other[1].compile(np.zeros(1))], "other, which is not in"),
        ([kernel], "Kernel"),
        (3, "int"),
    ]:
        with pytest.raises(ab.ModuleError, match=cause):
            shipped(tmp_path, kernel, compiled)


def test_tuning_is_kept(tmp_path):
    @ab.kernel(tune=[{"group": 2, "STEP": ADD_ONE, "KIND": F}, {"STEP": lambda x: 1 + x, "KIND": np.float64}])
    def bump(x, STEP: ab.Const, KIND: ab.Const):
        x[ab.index()] = KIND(STEP(x[ab.index()]))

    loaded, x = shipped(tmp_path, bump), np.arange(4.0)
    loaded[4](x)
    assert x.tolist() == [1, 2, 3, 4]
    assert [(each.group, dict(each.constants)["KIND"]) for each in loaded._options.tune] == [
        ((2,), F),
        (None, np.float64),
    ]


def test_native_files_and_their_headers_are_stored(tmp_path):
    (tmp_path / "amount.h").write_text("#define AMOUNT (40 + EXTRA)\n")
    (tmp_path / "put.cl").write_text('#include "amount.h"\n__kernel void go(__global int *out) { out[0] = AMOUNT; }\n')

    @ab.kernel(native={"opencl": ab.Native(tmp_path / "put.cl", entry="go", options=["-DEXTRA=2"])})
    def put(out: ab.Array[ab.int32]): ...

    loaded, out = shipped(tmp_path, put), np.zeros(1, np.int32)
    for name in ("amount.h", "put.cl"):
        (tmp_path / name).unlink()
    with pytest.raises(ab.ModuleError, match="cannot be read"):
        shipped(tmp_path, put)
    with pytest.raises(ab.UnsupportedError):
        loaded[1](out)
    with needs.device("opencl"):
        shipped(tmp_path, loaded)[1](out)
    assert out[0] == 42


def test_everything_that_the_front_end_knows_has_a_name():
    assert [known for known in symbols._LANGUAGE if symbols.name_of(known) is None] == []
    assert [symbols.name_of(known) for known in (np.intp, np.abs, operator.add)] == [
        "numpy.int64",
        "numpy.absolute",
        "operator.add",
    ]
    assert not {"builtins.eval", "builtins.open", "numpy.load", "operator.call"} & set(symbols.BY_NAME)
    assert sys.modules["anabranch"].index is symbols.BY_NAME["anabranch.index"]
