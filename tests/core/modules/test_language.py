"""Every part of the language survives a module file and a pickle, in the oldest version that can hold it."""

import cmath
import dataclasses
import enum
import itertools
import math
import pickle
import struct
import types
from numbers import Real
from typing import NamedTuple

import numpy as np
import pytest
from modules_rig import COUNTING, module_of, put_together, python, shipped, take_apart
from numpy.linalg import det

import anabranch as ab


class TooBigError(OverflowError):
    pass


class Kind(enum.Enum):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass(frozen=True)
class Spring:
    rest: float
    stiffness: float = 2.0
    secret: str = "never named by a kernel"

    def force(self, x):
        return self.stiffness * (x - self.rest)


class Checked(NamedTuple("Plain", [("x", int)])):
    def __new__(cls, x):
        return super().__new__(cls, abs(x))

    def __repr__(self):
        return f"{self.__class__.__name__}!"


SPRING, CHECKED, CONFIG = Spring(1.0), Checked(-2), types.SimpleNamespace(gain=3, shift=4)
TURN, WEIGHTS, Number = complex(0.6, -math.inf), [1, 2.5, [3, 4]], int | float
HALVES, BRAINS = np.array([0.1, 2], np.float16), np.array([0.1, 2], ab.bfloat16)
WAVES, SMALL, F = np.array([1 + 2j, 3j], np.complex64), ab.bfloat16(0.3), np.dtype(ab.bfloat16)
MATRIX, total, Mistake = np.array([[2.0, 1], [1, 3]]), np.ndarray.sum, KeyError
scale = 100


@ab.kernel
def everything(x, half: ab.float16, wave: ab.complex64, brains: ab.Array[ab.bfloat16], out):
    def shifted(config, by=CONFIG.gain):
        return config.shift + by + scale

    i = ab.index()
    row = x[i].copy()
    out[i, 0] = shifted(CONFIG) + (lambda spring: spring.force(row[0]))(SPRING) + sum(scale.real for scale in (1j, 2j))
    out[i, 1] = sum([w * v for w, v in zip(WEIGHTS[2], row, strict=False)]) + WEIGHTS[1]
    out[i, 2] = np.linalg.solve(MATRIX, row[:2]).sum() + det(MATRIX) + total(row) + np.linalg.norm(row)
    out[i, 3] = math.gamma(row[1]) + np.logaddexp(row[0], 1) + math.gcd(i, 6) + cmath.exp(wave).imag + TURN.real
    out[i, 4] = HALVES[i] + BRAINS[i] + SMALL + F.type(row[0] / 3) + ab.bfloat16(0.7) + half + brains[i]
    out[i, 5] = (WAVES[i] * wave).real + (TURN.imag < 0) + isinstance(row[0], Number) + isinstance(i, Real)
    for a, b in itertools.product(range(2), WEIGHTS[2]):
        out[i, 6] += a * b + max(row)
    match Kind(i + 1), Spring(n := row[0], stiffness=3.0):
        case Kind.LOW, Spring(rest):
            out[i, 7] = rest
        case _, spring:
            out[i, 7] = spring.force(n + 1) + Checked(-i).x
    ab.atomic_sub(out, (0, 8), 1)
    if i == 1:
        print("row", row[0], wave, CHECKED)
    if row[0] > 100:
        raise TooBigError(f"{row[0]} is too big")
    if row[0] < 0:
        raise Mistake("negative")


RUN = """
x = np.array([[1.0, 2, 3], [4, 5, 6]])

def run(kernel, x=x):
    kernel[2](x, 0.1, 1 - 1j, np.array([1, 3], ab.bfloat16), out := np.zeros((2, 9)))
    return out.tolist()

def report(kernel):
    print(run(kernel))
    for factor, kind in ((1000, OverflowError), (-0.25, KeyError)):
        try:
            run(kernel, x[:1].repeat(2, 0) * factor * [[1], [0.001]] + [[0], [1]])
        except kind as error:
            print(error.message)
"""


def test_another_process_gets_the_same_from_a_file_and_a_pickle(tmp_path, capsys):
    names = {"np": np, "ab": ab}
    exec(RUN, names)
    with ab.device("cpu"):
        names["report"](everything)
        arguments = names["x"], 0.1, 1 - 1j, np.zeros(2, ab.bfloat16), np.zeros((2, 9))
        module_of(everything).export(tmp_path / "all.abm", everything[2].compile(*arguments))
    expected = capsys.readouterr().out
    assert all(words in expected for words in ("row 4.0 (1-1j) Checked!", "TooBigError: 1000.0 is too big", "negative"))
    (tmp_path / "all.pickle").write_bytes(pickle.dumps(everything))
    script = f"""{COUNTING}{RUN}
import pickle
count_compiles("cpu")
report(ab.load_module("all.abm")["everything"])
assert compiled == []
report(pickle.loads(open("all.pickle", "rb").read()))
"""
    environment = {"ANABRANCH_DEVICE": "cpu", "ANABRANCH_CACHE_DIR": tmp_path / "cache"}
    assert python(script, cwd=tmp_path, **environment) == 2 * expected


@pytest.mark.parametrize(
    ("expression", "version"),
    [
        ("np.sqrt(x) + math.floor(x) + (np.dtype(np.float16).itemsize == 2)", 1),
        ("SPRING.force(x) + CHECKED.x + Kind.LOW.value", 1),
        ("np.linalg.det(MATRIX)", 2),
        ("TURN.real", 2),
        ("HALVES[0]", 2),
        ("SMALL", 2),
        ("WEIGHTS[0]", 2),
        ("isinstance(x, Number)", 2),
        ("Checked(-1).x", 2),
    ],
)
def test_a_file_has_the_oldest_version_that_can_hold_it(tmp_path, expression, version):
    kernel = ab.kernel_from_source(f"def k(x, out): out[0] = {expression}", globals())
    results = np.zeros((2, 1))
    with ab.device("sim"):
        kernel[1](2.0, results[0])
        shipped(tmp_path, kernel)[1](2.0, results[1])
    content = (tmp_path / "test.abm").read_bytes()
    assert (struct.unpack_from("<I", content, 8)[0], results[0]) == (version, results[1])
    assert b"never named" not in content


def test_a_special_name_in_a_nested_scope_of_an_old_file_fails_only_where_it_is_used(tmp_path):
    shipped(tmp_path, ab.kernel_from_source("def k(c: ab.Const, out): out[0] = (lambda: k.ab)() if c else 1"))
    manifest, data = take_apart((tmp_path / "test.abm").read_bytes())
    (function,) = [record for record in manifest["objects"] if record["kind"] == "function"]
    function["lines"] = [function["lines"][0].replace("k.ab", "c.__globals__")]
    function["end"] += len("__globals__") - 2
    (tmp_path / "old.abm").write_bytes(put_together(manifest, data))
    loaded = ab.load_module(tmp_path / "old.abm")["k"]
    with ab.device("sim"):
        loaded[1](False, out := np.zeros(1))
        with pytest.raises(ab.CompileError, match="has no attribute"):
            loaded[1](shipped, out)
    assert out[0] == 1
