"""WGSL functions that keep float arithmetic as it was written, and the tests for where they are needed."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_webgpu.compiler.memory_plan import bitcast

Opcode, Type = ir.Opcode, ir.Type

ROUNDINGS = frozenset({Opcode.RINT, Opcode.FLOOR, Opcode.CEIL, Opcode.TRUNC})
ROUNDINGS_F64 = """\
fn rint_f64(x: f64, zero: u32) -> f64 {
    let whole = hide_f64(abs(x) + 4503599627370496.0lf, zero) - 4503599627370496.0lf;
    let with_sign = bitcast<f64>(bitcast<u64>(whole) | (bitcast<u64>(x) & 0x8000000000000000lu));
    return select(x, with_sign, abs(x) < 4503599627370496.0lf);
}
fn floor_f64(x: f64, zero: u32) -> f64 { let near = rint_f64(x, zero); return select(near, near - 1.0lf, x < near); }
fn ceil_f64(x: f64, zero: u32) -> f64 { return -hide_f64(floor_f64(-x, zero), zero); }
fn trunc_f64(x: f64, zero: u32) -> f64 { return select(floor_f64(x, zero), ceil_f64(x, zero), x < 0.0lf); }"""
"""Mesa's own are wrong for float64. From 2**52 up every float64 is whole, so adding that rounds."""

_INEXACT = frozenset({Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.DIV, Opcode.SQRT, Opcode.CONVERT})


def hider(type: ir.Type) -> str:
    """The text of a function that returns its argument, in a form that no compiler can see through."""
    bits = Type.U32 if type.bits == 32 else Type.U64
    body = bitcast(f"{bitcast('x', type, bits)} ^ {bits}(zero)", bits, type)
    return f"fn hide_{type}(x: {type}, zero: u32) -> {type} {{ return {body}; }}"


def must_stay(op: ir.Op, math: ir.MathMode) -> bool:
    """Whether an operation must be hidden from the compiler, so that it is not rearranged.

    WGSL may rearrange any float arithmetic. That would ruin the maths functions, and compensated sums.
    """
    return op.type.is_float and op.opcode in _INEXACT and (op.exact or math != "fast")


def invites_algebra(op: ir.Op) -> bool:
    """Whether a compiler would simplify the operation: `x - x` to 0, `x / x` to 1, or `x / c` to `x * (1 / c)`."""
    is_by_constant = op.opcode is Opcode.DIV and isinstance(op.args[1], ir.Const)
    return is_by_constant or (op.opcode in (Opcode.SUB, Opcode.DIV) and op.args[0] is op.args[1])
