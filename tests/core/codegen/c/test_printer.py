"""The printer, through a dialect of plain C that the host's compiler builds with every warning and UB check on."""

import ctypes
import dataclasses
import itertools
import re
import struct
import subprocess
from typing import ClassVar

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch.codegen.c.templates import fill
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.spi import CAPABILITIES, Limits, Target, codegen, ir

Opcode, Type = ir.Opcode, ir.Type
TARGET = Target(
    backend="c",
    arch="host",
    toolchain="cc",
    capabilities=CAPABILITIES,
    limits=Limits(group_size=1, shared_bytes=0, allocation_bytes=1 << 30),
    operations=frozenset({Opcode.MULADD}),
)
INTEGERS = [Type.I32, Type.U32, Type.I64, Type.U64]
FLAGS = "-O1 -shared -fPIC -Wall -Wextra -Werror -ffp-contract=off -fsanitize=undefined"
SPARE_ITEMS = 5


class HostC(codegen.CDialect):
    types: ClassVar = {type: f"{type.dtype}_t" for type in Type} | {
        Type.BOOL: "bool",
        Type.F32: "float",
        Type.F64: "double",
    }
    operations: ClassVar = {
        **codegen.CDialect.operations,
        Opcode.MULADD: "fma({0}, {1}, {2})",
        Opcode.BITCAST: "BITS({type}, {0})",
    }
    atomics: ClassVar = {("cas", type): "__sync_val_compare_and_swap(&{0}, {1}, {2})" for type in INTEGERS}
    spaces: ClassVar = {**dict.fromkeys(ir.Space, ""), ir.Space.CONSTANT: "static const"}
    barrier = ";"

    def coordinate(self, coordinate):
        return "item"

    def heading(self):
        self.helpers["\n".join(f"#include <{name}.h>" for name in ("stdbool", "stdint", "tgmath"))] = None
        self.helpers["#define BITS(T, x) (((union { __typeof__(x) from; T to; }){x}).to)"] = None
        return [f"static void run({', '.join(self.parameters())}, int64_t item)"]

    def frame(self, memories, body):
        buffers = "".join(f"buffers[{slot}], " for slot in range(len(self.kernel.buffers)))
        loop = f"for (int64_t item = 0; item < p->f0 + {SPARE_ITEMS}; item++) run({buffers}*p, item);"
        return [*super().frame(memories, body), f"void launch(void **buffers, Params *p) {{ {loop} }}"]


def source_of(kernel):
    return codegen.print_c(HostC(codegen.prepare(kernel, TARGET), TARGET))


@pytest.fixture
def run(tmp_path, capfd):
    """Builds and launches a kernel over some arrays, and gives what the sanitiser said."""
    needs.program("cc", "gcc")
    libraries = (tmp_path / f"{number}.so" for number in itertools.count())

    def launch(kernel, items, *arrays, edit=lambda source: source):
        library = next(libraries)
        command = ["cc", *FLAGS.split(), "-xc", "-", "-o", library, "-lm"]
        built = subprocess.run(command, input=edit(source_of(kernel)), text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        ctypes.CDLL(library).launch(pointers, struct.pack(kernel.abi.params_format, items))
        return capfd.readouterr().err

    return launch


def rows(inputs, result, makers, **options):
    """A kernel that stores `make(builder, *elements)` in one row for each maker."""
    b = ir.KernelBuilder("rows", 1, **options)
    (i,) = b.index
    elements = [b.load(b.buffer("in", type), i) for type in inputs]
    out = b.buffer("out", result)
    for row, make in enumerate(makers):
        b.store(out, b.add(b.mul(b.grid[0], row), i), make(b, *elements))
    return b.finish()


def test_spare_items_do_nothing_though_the_length_of_a_row_is_compiled_in():
    b = ir.KernelBuilder("short rows", 2, short_row=3)
    b.store(b.buffer("out", Type.I32), b.index[1], 1)
    assert re.search(r"item1\)? < 3\b", source_of(b.finish()))


def test_checks_that_a_target_keeps_are_lowered_into_one_body():
    b = ir.KernelBuilder("checked", 1)
    b.check(b.lt(b.index[0], b.field("length", Type.I64, (0, 99))), ir.Site("index", "", None))
    b.store(b.buffer("out", Type.I32), b.index[0], 77)
    kernel, keeping = b.finish(), dataclasses.replace(TARGET, operations=frozenset({"check"}))
    assert source_of(kernel).count("= 77;") == 2
    text = codegen.print_c(HostC(codegen.prepare(kernel, keeping), keeping))
    assert text.count("= 77;") == 1
    assert "compare_and_swap" in text


def edge_pairs(type):
    numbers = [0, 1, -1, 2, -7, 31, 32, 63, 64, 100, type.lowest, type.lowest + 1, type.highest, type.highest // 2 + 1]
    return np.array(list(itertools.product(map(type.coerce, numbers), repeat=2)), type.dtype).T.copy()


def is_specified(name, type, a, b):
    if name in ("shl", "shr"):
        return 0 <= b < type.bits
    if name in ("quot", "rem") and (a, b) == (type.lowest, -1):
        return False
    return b != 0 or name not in ("quot", "rem", "floordiv", "mod")


@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_integer_operations_are_right_and_never_undefined(run, type):
    arities = dict.fromkeys(["add", "sub", "mul", "quot", "rem", "floordiv", "mod", "shl", "shr", "min", "xor"], 2)
    arities |= dict.fromkeys(["neg", "abs", "not", "popcount"], 1)
    makers = [lambda b, *args, name=name: b.op(Opcode(name), *args[: arities[name]]) for name in arities]
    pairs = edge_pairs(type)
    out = np.zeros((len(arities), pairs.shape[1]), type.dtype)
    assert run(rows([type, type], type, makers), pairs.shape[1], *pairs, out) == ""
    for name, results in zip(arities, out.tolist(), strict=True):
        for pair, result in zip(pairs.T.tolist(), results, strict=True):
            if is_specified(name, type, *pair):
                expected = evaluate(Opcode(name), [ir.Const(number, type) for number in pair[: arities[name]]], type)
                assert result == expected.value, (name, pair)


def test_the_sanitiser_sees_an_overflow_that_is_left_in(run):
    pairs = edge_pairs(Type.I32)
    kernel = rows([Type.I32] * 2, Type.I32, [ir.Builder.add])
    said = run(kernel, pairs.shape[1], *pairs, pairs[0].copy(), edit=lambda source: source.replace("(uint32_t)", ""))
    assert "signed integer overflow" in said


@pytest.mark.parametrize("type", [*INTEGERS, Type.F32, Type.F64], ids=str)
def test_literals_and_tables_are_exact(run, type):
    if type.is_float:
        limits = np.finfo(type.dtype)
        numbers = [0.0, -0.0, 0.1, -1e-7, 1e22, 7.038531e-26, np.inf, -np.inf, np.nan, -np.nan]
        numbers += [limits.max, limits.min, limits.smallest_normal, limits.smallest_subnormal]
    else:
        numbers = [0, type.lowest, type.lowest + 1, type.highest]
    expected = np.array(numbers, type.dtype)
    makers = [lambda b, number=number: ir.Const(number, type) for number in expected.tolist()]
    makers.append(lambda b: b.load(b.table(type, expected.tobytes(), "numbers"), b.index[0]))
    out = np.zeros((len(makers), expected.size), type.dtype)
    assert run(rows([], type, makers), expected.size, out) == ""
    assert out[:-1, 0].tobytes() == out[-1].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("math", "exact", "fused"), [("default", False, 1), ("default", True, 0), ("strict", False, 0)]
)
def test_only_what_may_be_fused_is(run, math, exact, fused):
    def residue(b, x, square):
        b.exact = exact
        return b.sub(square, b.mul(x, x))

    x, out = np.array([1 + 2.0**-30]), np.ones(1)
    run(rows([Type.F64] * 2, Type.F64, [residue], math=math), 1, x, x * x, out)
    assert out[0] == -(2.0**-60) * fused


def test_carried_values_change_all_at_once(run):
    def fibonacci(b, count):
        inits = [ir.Const(number, Type.I64) for number in (0, 1)]
        return b.for_(0, count, lambda _, this, following: [following, b.add(this, following)], inits)[0]

    out = np.zeros(8, np.int64)
    run(rows([Type.I64], Type.I64, [fibonacci]), 8, np.arange(8), out)
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_atomics_that_the_dialect_lacks_are_built_from_cas_and_spare_items_do_nothing(run):
    b = ir.KernelBuilder("updates", 1)
    cells = b.buffer("cells", Type.I64)
    kinds = ["add", "min", "max", "and", "or", "xor", "exchange"]
    for position, kind in enumerate(kinds):
        b.atomic(kind, cells, position, b.add(b.index[0], 4))
    out = np.full(len(kinds), 5, np.int64)
    run(b.finish(), 3, out)
    assert out.tolist() == [20, 4, 6, 4, 7, 5 ^ 4 ^ 5 ^ 6, 6]


def test_pointers_are_restrict_unless_they_may_alias():
    b = ir.KernelBuilder("switch größe\n*/", 1)
    apart, *overlapping = (b.buffer("half", Type.F32, may_alias=bool(slot)) for slot in range(3))
    b.store(overlapping[0], 0, b.add(b.load(apart, 0), b.load(overlapping[1], 0)))
    kernel = b.finish()
    assert "const float *restrict buffer0, float *buffer1, const float *buffer2," in source_of(kernel)
    assert "half" not in source_of(kernel)
    assert codegen.entry_name(kernel.abi) == "ab_switch_gr_e_kernel"


@pytest.mark.parametrize(
    ("template", "operands", "text"),
    [
        ("{0} * {1}", ["a + b", "f(c + d)"], "(a + b) * f(c + d)"),
        ("{0} * {1}", ["(a + b) + (c + d)", "x[i + 1]"], "((a + b) + (c + d)) * x[i + 1]"),
        ("-{0}", ["-1"], "-(-1)"),
        ("(int){0}", ["a ? b : c"], "(int)(a ? b : c)"),
        ("min({0}, {1})", ["a + b", "-1"], "min(a + b, -1)"),
        ("f({0} * {1})", ["a + b", "c + d"], "f((a + b) * (c + d))"),
    ],
)
def test_operands_get_the_parentheses_that_they_need(template, operands, text):
    assert fill(template, *operands) == text


def one_of_everything():
    b = ir.KernelBuilder("all", 1)
    counts, (i,) = b.buffer("counts", Type.I32), b.index
    b.atomic("add", counts, i, b.min(b.bitcast(b.load(b.buffer("x", Type.F32), i), Type.I32), 3))
    return codegen.prepare(b.finish(), TARGET)


@pytest.mark.parametrize(
    ("table", "key", "spelled"),
    [
        ("types", Type.F32, "Type.F32"),
        ("spaces", ir.Space.GLOBAL, "Space.GLOBAL"),
        ("operations", Opcode.BITCAST, "(Opcode.BITCAST, Type.F32)"),
        ("atomics", ("cas", Type.I32), "('cas', Type.I32)"),
    ],
)
def test_a_missing_entry_is_named_with_its_table(table, key, spelled):
    entries = {each: text for each, text in getattr(HostC, table).items() if each != key}
    with pytest.raises(ab.CompileError, match=re.escape(f"Lacking.{table} has no entry for {spelled}")) as caught:
        codegen.print_c(type("Lacking", (HostC,), {table: entries})(one_of_everything(), TARGET))
    assert (caught.value.code, isinstance(caught.value, KeyError)) == ("incomplete-dialect", True)


@pytest.mark.parametrize("table", ["types", "spaces", "atomics"])
def test_a_missing_table_is_named(table):
    kept = ("types", "spaces", "atomics", "operations", "coordinate", "heading")
    bare = type("Bare", (codegen.CDialect,), {name: vars(HostC)[name] for name in kept if name != table})
    with pytest.raises(ab.CompileError, match=rf"Bare\.{table} is not defined"):
        codegen.print_c(bare(one_of_everything(), TARGET))


def test_a_dialects_other_key_errors_are_left_alone():
    faulty = type("Faulty", (HostC,), {"coordinate": lambda self, coordinate: {}[Type.I32]})
    with pytest.raises(KeyError) as caught:
        codegen.print_c(faulty(one_of_everything(), TARGET))
    assert not isinstance(caught.value, ab.Error)


def test_min_is_made_of_the_dialects_own_select_unless_it_has_one():
    def printed(more):
        dialect = type("Other", (HostC,), {"operations": {**HostC.operations, **more}})
        return codegen.print_c(dialect(one_of_everything(), TARGET))

    assert re.search(r"pick\(.* < ", printed({Opcode.SELECT: "pick({0}, {1}, {2})"}))
    assert "least(" in printed({Opcode.MIN: "least({0}, {1})"})
