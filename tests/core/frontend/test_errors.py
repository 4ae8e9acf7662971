"""Each mistake is one error, with the right code, under the right words."""

import types

import numpy as np
import pytest
from frontend_rig import translate, translate_function

import anabranch as ab
from anabranch import frontend, ir

PRELUDE = """
LIST = [1, 2]
TABLE = np.arange(4)
BIG = np.zeros(8193)
DATES = np.zeros(2, "M8[s]")
class Settings:
    @property
    def broken(self):
        raise KeyError("gain")
SETTINGS = Settings()
def twice(v):
    return 2 * v
def forever(v):
    return again(v)
def again(v):
    return forever(v)
def sometimes(v):
    if v > 0:
        return v
def counting():
    yield 1
"""

MISTAKES = [
    ("y = {1: 2}", "unsupported-syntax", "{1: 2}"),
    ("y = x[i] @ x[i]", "bad-operand", "x[i] @ x[i]"),
    ("y = f'{i}'", "unsupported-syntax", "f'{i}'"),
    ("y = twice(**LIST)", "unsupported-syntax", "LIST"),
    ("counting()", "unsupported-syntax", "counting()"),
    ("y = np.datetime64(i)", "unsupported-type", "np.datetime64(i)"),
    ("y = DATES[i]", "unsupported-type", "DATES"),
    ("y = set(v for v in x)", "unsupported-call", "set(v for v in x)"),
    ("y = np.unique(x)", "unsupported-call", "np.unique(x)"),
    ("y = ab.zeros(3)", "unsupported-call", "ab.zeros(3)"),
    ("y = x(i)", "unsupported-call", "x(i)"),
    ("y = round(x[i], 0.5)", "bad-operand", "round(x[i], 0.5)"),
    ("y = twice(1, 2)", "bad-call", "twice(1, 2)"),
    ("y = math.sqrt()", "bad-call", "math.sqrt()"),
    ("y = np.add(1, 2, order=x)", "bad-call", "np.add(1, 2, order=x)"),
    ("y = Point(1, 2, 3)", "bad-call", "Point(1, 2, 3)"),
    ("y = Point(1)._replace(w=2)", "bad-call", "Point(1)._replace(w=2)"),
    ("y = np.iinfo(x.dtype)", "bad-call", "np.iinfo(x.dtype)"),
    ("for k in range(): pass", "bad-call", "range()"),
    ("y = x[:i] + 1", "not-constant", "x[:i] + 1"),
    ("y = math.sqrt((1, 2))", "bad-operand", "math.sqrt((1, 2))"),
    ("y = x[i] << 1", "bad-operand", "x[i] << 1"),
    ("y = ~(i > 0)", "bad-operand", "~(i > 0)"),
    ("y = x[i / 2]", "bad-operand", "x[i / 2]"),
    ("y = (1, 2) - (3, 4)", "bad-operand", "(1, 2) - (3, 4)"),
    ("y = x[i].view(np.int64)", "bad-operand", "x[i].view(np.int64)"),
    ("y = i is i", "bad-operand", "i is i"),
    ("if x: pass", "bad-operand", "x"),
    ("for v in x[i]: pass", "bad-operand", "x[i]"),
    ("for k in range(x[i]): pass", "bad-operand", "range(x[i])"),
    ("p, *q = x[:i]", "not-constant", "p, *q"),
    ("p, q = ab.private(3, np.int32)", "bad-operand", "p, q"),
    ("y = ab.algorithms.sum(x)", "unsupported-call", "ab.algorithms.sum(x)"),
    ("y = np.clip(i, 0, 1, max=2)", "bad-call", "np.clip(i, 0, 1, max=2)"),
    ("p, q = i", "bad-operand", "p, q"),
    ("p, q = 1, 2, 3", "bad-operand", "p, q"),
    ("y = x[i, i]", "bad-subscript", "x[i, i]"),
    ("y = x[1:, 1:]", "bad-subscript", "x[1:, 1:]"),
    ("y = x[i > 0]", "bad-subscript", "x[i > 0]"),
    ("y = LIST[2]", "bad-subscript", "LIST[2]"),
    ("y = m.shape[2]", "bad-subscript", "m.shape[2]"),
    ("m[i, i, i] = 0", "bad-subscript", "m[i, i, i]"),
    ("y = x.tobytes()", "bad-attribute", "x.tobytes"),
    ("y = math.nothing", "bad-attribute", "math.nothing"),
    ("y = SETTINGS.broken", "bad-attribute", "SETTINGS.broken"),
    ("t = (1, 2)\nt[0] = 1", "bad-assignment", "t[0]"),
    ("SETTINGS.gain = 1", "bad-assignment", "SETTINGS.gain"),
    ("TABLE[i] = 1", "read-only-write", "TABLE[i]"),
    ("y = BIG[i]", "table-too-large", "BIG"),
    ("y = twise(i)", "undefined-name", "twise"),
    ("if i: w = 1\nx[i] = w", "maybe-unassigned", "w"),
    ("for k in range(i): pass\nx[i] = k", "maybe-unassigned", "k"),
    ("for k in range(3):\n    x[k] = w\n    w = 1", "maybe-unassigned", "w"),
    ("w += 1", "maybe-unassigned", "w"),
    ("w = 1\nif i: w = (1, 2)\nx[i] = w", "type-mismatch", "w"),
    ("w = x\nif i: w = n\nw[i] = 1", "type-mismatch", "w"),
    ("w = ()\nfor k in range(i): w = (*w, k)", "type-mismatch", "w"),
    ("y = sometimes(i)", "type-mismatch", "v > 0"),
    ("y = u[i] + n[i]", "mixed-signedness", "u[i] + n[i]"),
    ("y = min(u[i], i)", "mixed-signedness", "min(u[i], i)"),
    ("y = n[i] + 2**31", "constant-out-of-range", "n[i] + 2**31"),
    ("y = i + 2**63", "constant-out-of-range", "i + 2**63"),
    ("y = 10**10**10", "constant-out-of-range", "10**10**10"),
    ("y = x[i] * 10**400", "constant-out-of-range", "x[i] * 10**400"),
    ("y = forever(i)", "recursion", "forever(v)"),
    ("return i", "kernel-returns-value", "return i"),
    ("p = ab.private(i, ab.int32)", "not-constant", "ab.private(i, ab.int32)"),
    ("y = (1, 2)[:i]", "not-constant", "(1, 2)[:i]"),
    ("ab.atomic_add(b, i, 1)", "bad-atomic", "ab.atomic_add(b, i, 1)"),
    ("ab.atomic_or(x, i, 1)", "bad-atomic", "ab.atomic_or(x, i, 1)"),
    ("ab.atomic_add(x[i], 0, 1)", "bad-atomic", "ab.atomic_add(x[i], 0, 1)"),
]


@pytest.mark.parametrize(("body", "code", "span"), MISTAKES, ids=[body for body, _, _ in MISTAKES])
def test_a_mistake_is_a_compile_error_at_its_span(body, code, span):
    with pytest.raises(ab.CompileError) as caught:
        translate(body, PRELUDE)
    assert (caught.value.code, caught.value.location.text) == (code, span)


def test_an_error_in_a_helper_shows_each_call():
    with pytest.raises(ab.CompileError) as caught:
        translate("y = outer(i)", "def inner(v):\n    return {v}\ndef outer(v):\n    return inner(v) + 1")
    assert [place.text for _, place in caught.value.related] == ["inner(v)", "outer(i)"]


def test_a_misspelt_name_is_answered_with_the_near_one():
    with pytest.raises(ab.CompileError, match="did you mean `twice`"):
        translate("y = twise(i)", PRELUDE)


def test_columns_count_characters():
    with pytest.raises(ab.CompileError) as caught:
        translate("größe = 'é' and {1}")
    assert caught.value.location.text == "{1}"


def test_an_error_in_one_of_the_librarys_kernels_points_at_the_user():
    names = {"ab": ab, "__name__": "anabranch.algorithms.made_up"}
    function = frontend.define("def kernel(x):\n    x[0] = x[1] << 1", {})
    kernel = types.FunctionType(function.__code__, names)
    with pytest.raises(ab.CompileError) as caught:
        translate_function(kernel, [frontend.ArrayType(ir.Type.F32, 1, 0)])
    assert caught.value.location.filename.endswith("frontend_rig.py")
    sites = translate_function(kernel, [frontend.ArrayType(ir.Type.I32, 1, 0)]).kernel.sites
    assert [site.location for site in sites] == [None, None]


def test_results_that_disagree_are_harmless_if_unused():
    assert translate("sometimes(x[i])", PRELUDE).reads == {(0,)}


def test_variables_that_disagree_are_harmless_until_read():
    translation = translate("w = 1\nif i: w = (1, 2)\nw = 3\nx[i] = w")
    assert translation.writes == {(0,)}


def test_debugging_points_to_the_simulator():
    with pytest.raises(ab.UnsupportedError, match="sim"):
        translate("breakpoint()")


@pytest.mark.parametrize("call", ["ab.barrier()", "ab.local_index()", "ab.shared(4, ab.int32)", "ab.group_sum(i)"])
def test_group_names_need_a_group(call):
    with pytest.raises(ab.LaunchError, match="group=") as caught:
        translate(call)
    assert caught.value.location.text == call


@pytest.mark.parametrize(
    ("body", "group", "words"),
    [
        ("pass", (257,), "257 items.* 256"),
        ("s = ab.shared(2048, ab.int32)\nt = ab.shared((3, 683), ab.int32)", (8,), "16388 bytes.* 16384"),
        ("p = ab.private(16385, ab.int32)", None, "65540 bytes.* 65536"),
    ],
)
def test_passing_a_limit_states_it(body, group, words):
    with pytest.raises(ab.UnsupportedError, match=words):
        translate(body, group=group)


def test_a_loop_that_is_translated_twice_allocates_once():
    body = "t = 0.0\nfor k in range(i):\n    s = ab.shared(4096, ab.float32)\n    t += s[k]\nx[i] = t"
    assert [memory.name for memory in translate(body, group=(8,)).kernel.memories if memory.size] == ["s"]


@pytest.mark.parametrize("name", ["index", "barrier", "group_size"])
def test_a_kernel_name_outside_a_kernel_says_so(name):
    with pytest.raises(ab.Error, match=rf"ab.{name}\(\) was called outside a kernel") as caught:
        getattr(ab, name)()
    assert caught.value.location.filename == __file__


def test_an_array_annotated_as_input_cannot_be_written():
    @ab.kernel
    def clear(x: ab.In[ab.float32]):
        x[ab.index()] = 0

    with pytest.raises(ab.CompileError, match=r"ab\.In"), ab.device("sim"):
        clear[1](np.ones(1, np.float32))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("assert i < 0, 'a {brace} and [bold]markup'", "assertion failed: a {brace} and [bold]markup"),
        ("assert i < 0, f'got {i + 7:03d} of {len(x)}, {x[i]}'", "assertion failed: got 007 of 2, 1.0"),
        ("assert i == 1", "assertion failed: i == 1"),
        ("x[i] = m[i][-4]", "index -4 is out of range for axis 1 of `m`, whose length is 3"),
        ("p, q = m[i]", "3 items of `m` cannot be unpacked into 2 variables"),
        ("p, q, r, s = m[i]", "3 items of `m` cannot be unpacked into 4 variables"),
        ("x[i] = (1, 2)[i + 2]", "index 2 is out of range for `(1, 2)`, whose length is 2"),
    ],
)
def test_the_message_of_a_fault(device, statement, message):
    kernel = ab.kernel_from_source(f"def faulty(x, m):\n    i = ab.index()\n    {statement}")
    with pytest.raises(ab.KernelError) as caught:
        kernel[1](np.ones(2, np.float32), np.ones((2, 3), np.float32))
    assert message in caught.value.message


def test_a_sentinel_that_a_loop_variable_cannot_hold_is_refused_by_name():
    source = "def last(links, out):\n    seen = {}\n    for k in range(2):\n        seen = links[k]\n    out[0] = seen"
    links, out = np.array([3, 2**32 - 2], np.uint32), np.zeros(1, np.int64)
    with pytest.raises(ab.CompileError, match="`seen` is uint32 on one path") as caught:
        ab.kernel_from_source(source.format(-1))[1](links, out)
    assert "np.int64(-1)" in caught.value.hint
    ab.kernel_from_source(source.format("np.int64(-1)"))[1](links, out)
    assert out[0] == links[-1]
