"""Whatever Python it is given, the front end makes sound IR or one of the library's errors."""

import ast
import random
import sys
import warnings

import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch import frontend, language
from anabranch.frontend.library import maths_functions, python_builtins

ACCEPTED = [
    "y: float = 1\nw: int\ny += 1\np, *q = [r, s] = 1, 2\npass\n...\nassert y, 'why'\nreturn",
    "y = i + i - i * i / i // i % i ** i\ny = i << i >> i & i | i ^ -i + +i + ~i",
    "y = not i and (i == 1 or 0 < i <= 2 > i >= 3 != i) if i in (1, 2) else i not in ()",
    "y = x is None or x is not None\ny = (*m.shape, 1)[1:]\ny = Point(x=1).y",
    "for k in range(3):\n    if k: continue\n    while k: break\nelse:\n    x[i] = 1",
    "print(f'{i:3d} {x[i]!r}', (i, Point(1)), x, sep=';')\nbreakpoint()",
    "def inner(a, /, b=1, *c, d, **e):\n    nonlocal i\ninner(1, d=lambda: 1)\ndel i",
    "match i:\n    case 1 | None | [*_] | Point(): pass",
    "y = [(w := k) for k in [1, 2]]\ny = sum(k for k in x) + x @ x + (i in {1, 2})",
    "import math as maths\nfrom math import pi",
]
REFUSED = [
    "async def inner():\n    await x\n    async for k in x: pass\n    async with x: pass",
    "class Inner: pass",
    "del x[0]",
    "with x as y: pass",
    "raise",
    "try: pass\nexcept Exception: pass",
    "try: pass\nexcept* Exception: pass",
    "import os as system",
    "from os import path",
    "global y",
    "match i:\n    case {1: _}: pass",
    "def inner(): yield",
    "y = {1: 2}",
    "y = {1}",
    "y = {k for k in x}",
    "y = {k: k for k in x}",
    "yield 1",
    "yield from x",
    *["type Alias[T, *Ts, **P] = int"] * (sys.version_info >= (3, 12)),
    *["y = t'{i}'"] * (sys.version_info >= (3, 14)),
]


@pytest.mark.parametrize("body", ACCEPTED)
def test_syntax_in_the_language_translates(body):
    assert translate(f"n[i] = 1\n{body}", debug=True).writes >= {(1,)}


@pytest.mark.parametrize("body", REFUSED)
def test_other_syntax_is_refused_with_a_hint(body):
    with pytest.raises(ab.CompileError) as caught:
        translate(body)
    assert caught.value.code == "unsupported-syntax"
    assert caught.value.hint


def test_the_samples_have_every_kind_of_node():
    bases = (ast.stmt, ast.expr, ast.operator, ast.boolop, ast.unaryop, ast.cmpop, ast.pattern)
    kinds = {kind for base in bases for kind in base.__subclasses__() if kind.__module__ == "ast"}
    assert kinds <= {type(node) for body in ACCEPTED + REFUSED for node in ast.walk(ast.parse(body))}


CALLEES = [
    *maths_functions.FUNCTIONS,
    *python_builtins.FUNCTIONS,
    *python_builtins.ABOUT_DTYPES,
    *(getattr(language, name) for name in language.__all__),
]
PRELUDE = """
T = ((1, 2), (3, 4))
W = np.arange(6.0).reshape(2, 3)
def helper(a, b=2, *rest, **more):
    if a:
        return a
    return b
"""
words = str.split
NUMBERS = words("i x[i] n[i] u[i] b[i] m[i,0] z v w 0 1 -1 2 0.5 True np.int32(3) np.float32(2) (i>0) 2**63 1e999")
OTHERS = words("x m n t l T W () (i,1) None ... 'f4' np.uint8 np.float64 x.dtype Point Point(i) helper math m.shape")
FORMS = [
    *(f"(@ {symbol} @)" for symbol in words("+ - * / // % ** << >> & | ^ < == != and or in is")),
    *words("(-@) (~@) (@,@) (*@,) @[@] @[@,@] @[@:@] T[@] W[@] x[@] (@,@)[@] helper(@) helper(@,b=@) Point(@,@) @(@)"),
    *(f"(@).{name}" for name in words("shape size dtype x item() view(@) astype(@) _replace(x=@) type(@)")),
    *[
        "(not @)",
        "[k for k in t if @]",
        "[k for k in @]",
        "(k + @ for k in t)",
        "(k for k in @)",
        "(lambda k=@: @)",
        "(w := @)",
        "[@, @]",
        "l[@]",
        "(@ if @ else @)",
        "print(@, f'{(@)}')",
    ],
    *["?(@)", "?(@)", "?(@, @)", "?(@, @, @)", "?()"] * 4,
]
STATEMENTS = [
    *["v = @", "w = @", "t = @", "v += @", "v, w = @, @", "x[@] = @", "n[i] -= @", "assert @, @"] * 2,
    *["v, w = @", "l[@] = @", "l = @", "l.append(@)", "v, *t = @"],
    *["if @:#", "if @:#\nelse:#", "while @:#", "for v in range(@, @, @):#", "for w in @:#\nelse:#"],
    *["for k in range(3):#\n    if @: break", "if @: return", "match @:\n  case 1 | (v, 2):#\n  case w if @:#"],
]
DEVICES = [{}, {}, {"checked": False, "math": "fast"}, {"without": ("float64", "atomics64", "ieee-specials")}]


def junk_expression(rng, budget):
    if budget == 0 or rng.random() < 0.4:
        return f"({rng.choice(NUMBERS if rng.random() < 0.85 else OTHERS)})"
    form = rng.choice(FORMS).replace("?", f"f{rng.randrange(len(CALLEES))}")
    return "".join(junk_expression(rng, budget - 1) if character == "@" else character for character in form)


def junk_statement(rng, budget):
    def part(character):
        if character == "#":
            return "".join(f"\n    {line}" for _ in range(2) for line in junk_statement(rng, budget - 1).split("\n"))
        return junk_expression(rng, 2) if character == "@" else character

    return "".join(map(part, rng.choice(STATEMENTS if budget else STATEMENTS[:21])))


@pytest.mark.parametrize("seed", range(4))
def test_junk_gives_a_kernel_or_an_error(seed):
    rng, translated = random.Random(seed), 0
    names = {f"f{number}": callee for number, callee in enumerate(CALLEES)}
    for _ in range(400):
        body = f"v = w = 0\nt = (1, 2)\nl = [1, 2]\n{junk_statement(rng, 1)}\nx[i] = v"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)
            warnings.filterwarnings("ignore", "Bitwise inversion", DeprecationWarning)
            try:
                translate(body, PRELUDE, names=names, group=(4,), debug=rng.random() < 0.5, **rng.choice(DEVICES))
                translated += 1
            except ab.Error as error:
                assert error.location.filename.startswith("<kernel source"), body  # noqa: PT017
            except Exception as error:
                error.add_note(body)
                raise
    assert translated > 40


@pytest.mark.parametrize("text", ["def broken(:", "x = 1", "\0", "def k(): pass\n1 / 0", "(" * 500, "", 7])
def test_bad_text_is_an_error(text):
    with pytest.raises(ab.CompileError):
        frontend.define(text, {})
