"""The maths functions as basic operations, for backends that inline them into SIMD lanes or have none of their own.

The common path of each is straight-line code. Subnormal numbers, huge angles and the like sit behind branches that are
marked unlikely. The formulas are one family to a file, written with the operators of `terms.py`, the building blocks of
`primitives.py`, and the generated polynomials of `coefficients.py`.

To add a function, write its formula and list it in `_FUNCTIONS`. docs/maths.md has all the steps, from the opcode to
the name that a kernel calls, and gives the methods and their measured errors.
"""

from __future__ import annotations

from collections.abc import Callable

from anabranch import ir
from anabranch.codegen.maths import algebraic, error_function, exponential, logarithm, power, trigonometric
from anabranch.codegen.maths.terms import FORMATS, Expansion, Term
from anabranch.errors import UnsupportedError
from anabranch.ir import Opcode

__all__ = ["expand"]

_FUNCTIONS: dict[Opcode, Callable[..., Term]] = {
    Opcode.FMOD: algebraic.fmod,
    Opcode.HYPOT: algebraic.hypot,
    Opcode.CBRT: algebraic.cbrt,
    Opcode.POW: power.power,
    Opcode.EXP: exponential.exp,
    Opcode.EXP2: exponential.exp2,
    Opcode.EXPM1: exponential.expm1,
    Opcode.SINH: exponential.sinh,
    Opcode.COSH: exponential.cosh,
    Opcode.TANH: exponential.tanh,
    Opcode.LOG: logarithm.log,
    Opcode.LOG2: logarithm.log2,
    Opcode.LOG10: logarithm.log10,
    Opcode.LOG1P: logarithm.log1p,
    Opcode.ASINH: logarithm.asinh,
    Opcode.ACOSH: logarithm.acosh,
    Opcode.ATANH: logarithm.atanh,
    Opcode.SIN: trigonometric.sin,
    Opcode.COS: trigonometric.cos,
    Opcode.TAN: trigonometric.tan,
    Opcode.ASIN: trigonometric.asin,
    Opcode.ACOS: trigonometric.acos,
    Opcode.ATAN: trigonometric.atan,
    Opcode.ATAN2: trigonometric.atan2,
    Opcode.ERF: error_function.erf,
    Opcode.ERFC: error_function.erfc,
}


def expand(
    builder: ir.Builder,
    opcode: Opcode,
    args: tuple[ir.Value, ...],
    *,
    has_fma: bool,
    has_float64: bool,
    has_int64: bool,
    fast: bool,
) -> ir.Value:
    """Append one of `ir.MATHS` as basic operations, COPYSIGN, MULADD and, if `has_fma`, FMA, and return its result.

    `builder.exact` must be set, and MULADD must be fused if `has_fma`. Float32 functions use only 32-bit types. With
    `fast`, some functions leave out their rare paths.
    """
    type = args[0].type
    if type is ir.Type.F64 and not (has_float64 and has_int64):
        raise UnsupportedError(
            f"this device has no float64 {opcode}, and lacks the 64-bit types to build one",
            code="float64-maths-unsupported",
            location=builder.where,
            hint="cast the argument to float32",
        )
    expansion = Expansion(builder, FORMATS[type], has_fma, fast)
    return _FUNCTIONS[opcode](*(Term(arg, expansion) for arg in args)).value
