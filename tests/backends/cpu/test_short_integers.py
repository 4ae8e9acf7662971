"""Each operation that the emitter does in 8 or 16 bits gives what 32 would, proved by z3 for all operands in bounds."""

import itertools
import operator
from types import SimpleNamespace

import pytest
import z3

from anabranch import ir
from anabranch.codegen.analysis.intervals import bounds_anywhere
from anabranch.ir import Opcode, Type
from anabranch_cpu.compiler.emit import short_integers
from anabranch_cpu.compiler.emit.widths import short_operations

INSTRUCTIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "lshr": z3.LShR,
    "sdiv": operator.truediv,
    "udiv": z3.UDiv,
    "srem": z3.SRem,
    "urem": z3.URem,
    "icmp eq": operator.eq,
    "icmp ne": operator.ne,
    "icmp slt": operator.lt,
    "icmp sle": operator.le,
    "icmp ult": z3.ULT,
    "icmp ule": z3.ULE,
    "abs": lambda a: z3.If(a < 0, -a, a),
    "smin": lambda a, b: z3.If(a < b, a, b),
    "smax": lambda a, b: z3.If(a < b, b, a),
    "umin": lambda a, b: z3.If(z3.ULT(a, b), a, b),
    "umax": lambda a, b: z3.If(z3.ULT(a, b), b, a),
}
IN_32_BITS = {
    **{name: name for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "abs")},
    "shr": "ashr",
    "quot": "sdiv",
    "rem": "srem",
    "min": "smin",
    "max": "smax",
    "eq": "icmp eq",
    "ne": "icmp ne",
    "lt": "icmp slt",
    "le": "icmp sle",
}
RANGES = [(0, 255), (-128, 127), (-127, 0), (0, 256), (-32768, 32767), (-32769, 0), (0, 32768), (0, 65535), (0, 65536)]
CONSTANTS = [(number, number) for number in (-1, 0, 3, 15, 16, 255, 32767, 32768)]
# Lanes whose every instruction is its own name.
NAMING_LANES = SimpleNamespace(
    of=lambda element: "<>",
    flags=lambda predicate: predicate,
    f=SimpleNamespace(value=lambda text: text.split(" <>")[0], call=lambda _, name, *args: name.split(".")[1]),
)


@pytest.mark.parametrize("name", IN_32_BITS)
def test_short_lanes_are_enough(name):
    opcode, proved = Opcode(name), set()
    for ranges in itertools.product(RANGES, *[RANGES[::2] + CONSTANTS] * (name != "abs")):
        args = [ir.Const(low, Type.I32) if low == high else ir.Value(Type.I32, (low, high)) for low, high in ranges]
        op = ir.Op(opcode, tuple(args), Type.BOOL if opcode in ir.COMPARISONS else Type.I32)
        op.bounds = bounds_anywhere(op)
        for stored in [Type.BOOL] if op.type is Type.BOOL else [Type.I32, Type.U8]:
            store = ir.Store(SimpleNamespace(element=stored), ir.Const(0, Type.I64), op)
            if width := short_operations(ir.Region([op, store])).get(op):
                prove(name, ranges, short_integers._emit_part(NAMING_LANES, op, width, ["a", "b"]), width, stored)
                proved.add(width.bits)
    assert proved == ({16} if name in ("mul", "shl", "shr", "quot", "rem") else {8, 16})


def prove(name, ranges, instruction, width, stored):
    solver = z3.SolverFor("QF_BV")
    terms = [z3.BitVecVal(low, 32) if low == high else z3.FreshConst(z3.BitVecSort(32)) for low, high in ranges]
    solver.add(*(z3.And(low <= term, term <= high) for term, (low, high) in zip(terms, ranges, strict=True)))
    operands = [z3.Extract(width.bits - 1, 0, term) for term in terms]
    short = operands[0] if instruction == "a" else INSTRUCTIONS[instruction](*operands)
    results = [short, INSTRUCTIONS[IN_32_BITS[name]](*terms)]
    if stored is not Type.BOOL:
        results[0] = (z3.SignExt if width.is_signed else z3.ZeroExt)(32 - width.bits, short)
        results = [z3.Extract(stored.bits - 1, 0, result) for result in results]
    assert solver.check(results[0] != results[1]) == z3.unsat, (ranges, solver.model())
