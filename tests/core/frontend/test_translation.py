"""The shape of the IR, what a launcher is told about it, and the front end's limits."""

import textwrap

import numpy as np
import pytest
from frontend_rig import Point, depth, statements, translate, translate_function

import anabranch as ab
from anabranch import frontend, ir
from anabranch.frontend import limits
from anabranch.frontend.syntax import statement_frame as frames

NARROW = ("float64", "int64", "small-ints", "atomics64")


def types_in(translation):
    values = [*statements(translation, ir.Value), *translation.kernel.fields]
    return {value.type for value in values} | {memory.element for memory in translation.kernel.memories}


def test_fields_and_uses_are_reported_for_each_argument():
    def kernel(pair, flag, unused, size: ab.Const[int]):
        if flag:
            pair.x[0] = pair.y[0, size] + len(unused)

    vector, matrix = frontend.ArrayType(ir.Type.F32, 1, 0, unit_stride=True), frontend.ArrayType(ir.Type.F32, 2, 0)
    arguments = [frontend.TupleType((vector, matrix), Point), frontend.ScalarType(ir.Type.BOOL), vector]
    translation = translate_function(kernel, [*arguments, frontend.Constant(2)], checked=False)
    assert (translation.reads, translation.writes) == ({(0, 1)}, {(0, 0)})
    assert [field.name for field in translation.kernel.fields[1:]] == [
        *("pair.x.offset", "pair.x.extent0"),
        *("pair.y.offset", "pair.y.extent0", "pair.y.extent1", "pair.y.stride0", "pair.y.stride1"),
        *("flag", "unused.offset", "unused.extent0"),
    ]
    assert translation.fields[6:8] == (((0, 1), "stride", 1), ((1,), "value", 0))
    assert len(translation.kernel.buffers) == 1


def test_an_unchecked_kernel_has_no_checks():
    body = "assert i\nfor k in range(0, 9, i):\n    x[k] = i // k + i ** k + (1, 2)[k]"
    assert {site.kind for site in translate(body).kernel.sites} == {"assert", "step", "division", "power", "index"}
    assert not translate(body, checked=False).kernel.sites


def test_every_statement_has_its_place():
    body = "for k in range(i):\n    if x[k] > 0 and k: break\nelse:\n    return\nwhile i < 3:\n    i += 1\nx[i] = 1"
    assert all(statement.where for statement in statements(translate(body), ir.Statement))


def test_what_follows_a_guard_is_inside_it():
    (guard,) = statements(translate("if i >= len(x): return\nx[i] = 1"), ir.If)
    assert guard.where.text == "i >= len(x)"
    assert any(isinstance(statement, ir.Store) for statement in guard.otherwise.statements)
    assert not guard.results


def test_a_loop_carries_only_what_it_must():
    body = """
        count, unused, found = 0, 0, -1
        for k in range(i):
            scratch = x[k]
            unused = k
            if scratch > 0:
                break
            count += 1
        n[i] = count
    """
    (loop,) = statements(translate(body), ir.For)
    assert [value.type for value in loop.carried] == [ir.Type.I64, ir.Type.BOOL]


def test_a_counter_steps_with_no_merge():
    (loop,) = statements(translate("k = 0\nwhile x[k] > 0:\n    k += 1\nn[i] = k"), ir.While)
    (following,) = loop.body.yields
    assert (following.opcode, following.args[0]) == (ir.Opcode.ADD, loop.carried[0])


@pytest.mark.parametrize(
    ("body", "carried"),
    [
        ("t = 0.0\nfor k in range(i): t += x[k]", ir.Type.F32),
        ("t = 0\nfor k in range(i): t = max(t, n[k])", ir.Type.I32),
        ("t = 0\nfor k in range(i):\n    if k: t += n[k]\n    else: t += 1", ir.Type.I32),
        ("t = s = 0\nfor k in range(i):\n    t = max(t, s)\n    s += u[k]", ir.Type.U64),
        ("t = 0\nfor k in range(i): t += b[k]", ir.Type.I64),
        ("t = i\nfor k in range(i): t += n[k]", ir.Type.I64),
        ("t = 0\nfor k in range(i):\n    if k:\n        t = 0.5\n        break\n    t += n[k]", ir.Type.I32),
    ],
)
def test_the_type_that_a_loop_carries(body, carried):
    (loop,) = statements(translate(f"{body}\nx[i] = t"), ir.For)
    assert loop.carried[0].type is carried


def test_a_narrow_device_gets_only_its_own_types():
    body = """
        total = 0.0
        for k in range(1, len(x), 3):
            total += k / 2 + n[k] * x[k] + WEIGHTS[k] + CODES[k] + BYTES[k] + FLAGS[k] + math.sqrt(k) + ROOT
        x[np.uint32(i)] = total + (np.uint32(i) < n[i]) + np.uint8(i) + int(total) ** i + np.minimum(i, 2)
    """
    tables = {"WEIGHTS": np.ones(3), "CODES": np.arange(3), "BYTES": np.ones(3, np.uint8), "FLAGS": (True, False)}
    translation = translate(body, arrays="xn", names=tables | {"ROOT": np.sqrt(2)}, without=NARROW)
    assert types_in(translation) == {ir.Type.BOOL, ir.Type.I32, ir.Type.U32, ir.Type.F32}
    assert ir.Type.BOOL not in {memory.element for memory in translation.kernel.memories}


@pytest.mark.parametrize(
    ("body", "arrays", "capability"),
    [
        ("x[i] = np.float64(i)", "x", "float64"),
        ("x[i] = np.uint32(i) + np.int32(i)", "x", "int64"),
        ("pass", "u", "int64"),
        ("pass", "b", "small-ints"),
        ("p = ab.private(2, np.int16)", "x", "small-ints"),
        ("ab.atomic_add(u, 0, 1)", "u", "atomics64"),
    ],
)
def test_asking_for_what_the_device_lacks_names_the_capability(body, arrays, capability):
    with pytest.raises(ab.UnsupportedError, match=capability):
        translate(body, arrays=arrays, without=[capability])


def test_float_type_keeps_the_float64_that_was_asked_for():
    body = "x[i] = i / 3 + n[i] * 0.5 + math.exp(i)"
    assert ir.Type.F64 not in types_in(translate(body, float_type=ir.Type.F32))
    (root,) = [
        op
        for op in statements(translate("x[i] = math.sqrt(np.float64(i))", float_type=ir.Type.F32), ir.Op)
        if op.opcode is ir.Opcode.SQRT
    ]
    assert root.type is ir.Type.F64


@pytest.mark.parametrize(
    "make",
    [
        lambda count: "".join(f"if x[i] == {k}: return\nx[i] += 1\n" for k in range(count)),
        lambda count: "if i < 0: v = 0\n" + "".join(f"elif i == {k}: v = x[{k}]\n" for k in range(count)),
        lambda count: "x[i] = " + " + ".join(["x[i]"] * count),
        lambda count: "if " + " and ".join(["x[i]"] * count) + ": pass",
    ],
    ids=["guards", "elifs", "sum", "and"],
)
def test_long_kernels_stay_shallow_and_grow_linearly(make):
    small, large = translate(make(100)), translate(make(400))
    assert depth(large.kernel.body) < 25
    assert len(statements(large, ir.Statement)) < 4.5 * len(statements(small, ir.Statement))


def test_deep_loops_are_not_translated_exponentially_often(monkeypatch):
    iterations, run_loop_body = [], frames.StatementFrame.run_loop_body
    monkeypatch.setattr(
        frames.StatementFrame, "run_loop_body", lambda *args: iterations.append(1) or run_loop_body(*args)
    )
    body = "x[i] = " + " + ".join(f"t{level}" for level in range(16))
    for level in reversed(range(16)):
        inner = textwrap.indent(f"{body}\nt{level} = max(t{level} + 1, n[k])", "    ")
        body = f"t{level} = 0\nfor k in range(i):\n{inner}"
    translate(body)
    assert len(iterations) < 2 * 16**2


def chain_of_helpers(count, body):
    return "def f0(v): return v\n" + "".join(f"def f{k + 1}(v): {body.format(f'f{k}')}\n" for k in range(count))


@pytest.mark.parametrize(
    ("body", "prelude"),
    [
        ("f40(i)", chain_of_helpers(40, "return {0}({0}(v))")),
        ("f60(i)", chain_of_helpers(60, "return {0}(v)")),
        ("f45(i)", chain_of_helpers(45, "return v and (v and {0}(v))")),
        ("y = " + "i if i else " * 100 + "0", ""),
        ("y = " + "-" * 900 + "i", ""),
        ("t = (1,) * 10**12", ""),
        ("t = (1,)\n" + "t += t\n" * 50, ""),
        ("t = i\n" + "t = (t, t)\n" * 50 + "for k in range(i): t = t", ""),
    ],
    ids=["calls", "inlining", "nesting", "conditionals", "operators", "repeat", "join", "carried"],
)
def test_a_runaway_kernel_is_refused(monkeypatch, body, prelude):
    monkeypatch.setattr(limits, "STEPS", 2000)
    with pytest.raises(ab.CompileError) as caught:
        translate(body, prelude)
    assert caught.value.code == "kernel-too-large"


def test_a_tuple_that_holds_itself_many_times_over_is_cheap():
    assert translate("t = i\n" + "t = (t, t)\n" * 50 + "for k in range(i):\n    if k: break\nx[i] = len(t)").writes


def test_too_many_arguments_are_refused():
    numbers = frontend.TupleType((frontend.ScalarType(ir.Type.F32),) * (limits.ARGUMENTS + 1))
    with pytest.raises(ab.CompileError, match=str(limits.ARGUMENTS)):
        translate_function(lambda numbers: None, [numbers])
