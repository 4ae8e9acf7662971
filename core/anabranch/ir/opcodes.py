"""The pure operations of the IR, and the operand types that each accepts."""

from __future__ import annotations

import enum

from anabranch.ir.types import Type


class Opcode(enum.StrEnum):
    """An operation with no effect. None may trap, whatever its operands, so any can be run speculatively.

    Operands share one type, which is also the result's, except where a comment says otherwise.
    """

    # Basic operations, which every backend implements. Integers wrap, and floats follow IEEE 754.
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    NEG = "neg"
    ABS = "abs"
    DIV = "div"  # floats
    QUOT = "quot"  # integers, towards zero; unspecified for a zero divisor and on overflow
    REM = "rem"  # the remainder of QUOT
    MIN = "min"  # integers
    MAX = "max"  # integers
    AND = "and"  # this and the next three: integers and bools
    OR = "or"
    XOR = "xor"
    NOT = "not"
    SHL = "shl"  # unspecified unless 0 <= count < bits
    SHR = "shr"  # as SHL; arithmetic for signed types
    EQ = "eq"  # comparisons give a bool; only NE is true for a NaN
    NE = "ne"
    LT = "lt"
    LE = "le"
    SELECT = "select"  # (bool, if true, if false)
    CONVERT = "convert"  # to any type but bool; integers wrap; float to integer truncates, unspecified out of range
    BITCAST = "bitcast"  # to another type of the same size
    SQRT = "sqrt"
    FLOOR = "floor"
    CEIL = "ceil"
    TRUNC = "trunc"
    RINT = "rint"  # ties to even

    # The rest reach a backend only if its target lists them. Otherwise they are lowered to basic ones.
    FLOORDIV = "floordiv"  # integers, as in Python; wraps on overflow; unspecified for a zero divisor
    MOD = "mod"  # the remainder of FLOORDIV
    SATURATE = "saturate"  # float to an integer type: truncates, clamps to the type's range, and gives 0 for NaN
    POPCOUNT = "popcount"  # the set bits of an integer's two's complement form
    COPYSIGN = "copysign"
    WRAP = "wrap"  # signed integers (i, n): i + n if i < 0, and otherwise i; since version 2
    MULADD = "muladd"  # a * b + c, rounded once or twice as suits the device
    FMA = "fma"  # a * b + c, rounded once; it has no lowering, and appears only if the target lists it

    # Maths functions, as in C99.
    FMOD = "fmod"
    POW = "pow"
    ATAN2 = "atan2"
    HYPOT = "hypot"
    CBRT = "cbrt"
    EXP = "exp"
    EXP2 = "exp2"
    EXPM1 = "expm1"
    LOG = "log"
    LOG2 = "log2"
    LOG10 = "log10"
    LOG1P = "log1p"
    SIN = "sin"
    COS = "cos"
    TAN = "tan"
    ASIN = "asin"
    ACOS = "acos"
    ATAN = "atan"
    SINH = "sinh"
    COSH = "cosh"
    TANH = "tanh"
    ASINH = "asinh"
    ACOSH = "acosh"
    ATANH = "atanh"
    ERF = "erf"
    ERFC = "erfc"


def _span(first: Opcode, last: Opcode) -> frozenset[Opcode]:
    members = list(Opcode)
    return frozenset(members[members.index(first) : members.index(last) + 1])


BASIC = _span(Opcode.ADD, Opcode.RINT)
MATHS = _span(Opcode.FMOD, Opcode.ERFC)
COMPARISONS = _span(Opcode.EQ, Opcode.LE)
CASTS = frozenset({Opcode.CONVERT, Opcode.BITCAST, Opcode.SATURATE})
SINCE_VERSION = {Opcode.WRAP: 2}
"""The operations that the first version of the IR did not have."""

INTEGERS = frozenset({Type.I32, Type.I64, Type.U32, Type.U64})
FLOATS = frozenset({Type.F32, Type.F64})
NUMBERS = INTEGERS | FLOATS
VALUE_TYPES = NUMBERS | {Type.BOOL}

SIGNATURES: dict[Opcode, tuple[int, frozenset[Type]]] = {
    Opcode(name): (count, types)
    for names, count, types in (
        (" ".join(MATHS) + " sqrt floor ceil trunc rint saturate", 1, FLOATS),
        ("div copysign fmod pow atan2 hypot", 2, FLOATS),
        ("muladd fma", 3, FLOATS),
        ("neg abs bitcast", 1, NUMBERS),
        ("add sub mul lt le", 2, NUMBERS),
        ("popcount", 1, INTEGERS),
        ("quot rem min max shl shr floordiv mod", 2, INTEGERS),
        ("wrap", 2, frozenset({Type.I32, Type.I64})),
        ("not", 1, INTEGERS | {Type.BOOL}),
        ("and or xor", 2, INTEGERS | {Type.BOOL}),
        ("convert", 1, VALUE_TYPES),
        ("eq ne", 2, VALUE_TYPES),
        ("select", 3, VALUE_TYPES),
    )
    for name in names.split()
}
"""For each operation, how many operands it takes, and the types that they may have."""
