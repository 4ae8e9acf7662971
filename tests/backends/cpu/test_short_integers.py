"""Each operation that the emitter does in 16 bits gives what 32 would, proved by z3 for all operands in bounds."""

import itertools
import operator
from types import SimpleNamespace

import pytest
import z3

from anabranch import ir
from anabranch.codegen.analysis.intervals import bounds_anywhere
from anabranch.ir import Opcode, Type
from anabranch_cpu.compiler.emit import short_integers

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
RANGES = [(0, 255), (-32768, 32767), (-32767, 0), (-32769, 0), (0, 32768), (0, 65535), (0, 65536), (-1, 65535)]
CONSTANTS = [(number, number) for number in (-1, 0, 1, 3, 15, 16, 255, 32767, 32768)]


@pytest.mark.parametrize("name", IN_32_BITS)
def test_sixteen_bits_are_enough(name, monkeypatch):
    spelled = []
    monkeypatch.setattr(
        short_integers, "_emit_part", lambda _, op, name, unsigned, args: spelled.append((name, unsigned))
    )
    values = SimpleNamespace(
        lanes=SimpleNamespace(count=16),
        processor=SimpleNamespace(vector_bytes=32),
        vector=lambda value: [""],
        define=lambda *_: None,
    )
    opcode, proved = Opcode(name), 0
    for ranges in itertools.product(RANGES, *[RANGES + CONSTANTS] * (name != "abs")):
        args = [ir.Const(low, Type.I32) if low == high else ir.Value(Type.I32, (low, high)) for low, high in ranges]
        op = ir.Op(opcode, tuple(args), Type.BOOL if opcode in ir.COMPARISONS else Type.I32)
        op.bounds = bounds_anywhere(op)
        if not short_integers.emit_if_short(values, op):
            continue
        (instruction, unsigned), solver = spelled.pop(), z3.SolverFor("QF_BV")
        terms = [z3.BitVecVal(low, 32) if low == high else z3.FreshConst(z3.BitVecSort(32)) for low, high in ranges]
        solver.add(*(z3.And(low <= term, term <= high) for term, (low, high) in zip(terms, ranges, strict=True)))
        short = INSTRUCTIONS[instruction](*(z3.Extract(15, 0, term) for term in terms))
        extended = short if op.type is Type.BOOL else (z3.ZeroExt if unsigned else z3.SignExt)(16, short)
        assert solver.check(extended != INSTRUCTIONS[IN_32_BITS[name]](*terms)) == z3.unsat, (ranges, solver.model())
        proved += 1
    assert proved
