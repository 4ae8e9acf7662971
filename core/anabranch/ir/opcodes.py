"""The pure operations of the IR, and the operand types that each accepts."""

from __future__ import annotations

import enum

from anabranch.ir.types import Type


class Opcode(enum.StrEnum):
    """A kind of pure operation. None may trap, whatever its operands, since passes run them speculatively.

    Operands share one type, which is the result's too, except for `COMPARISONS`, which give a bool, for `CASTS`, and
    for the condition of `SELECT`. Integers wrap, and floats follow IEEE 754. Every backend implements those in `BASIC`.
    The others arrive only if the target lists them, and are otherwise lowered to basic ones.
    """

    # BASIC: every backend implements these.
    ADD = "add"
    """`a + b`, of numbers."""
    SUB = "sub"
    """`a - b`, of numbers."""
    MUL = "mul"
    """`a * b`, of numbers."""
    NEG = "neg"
    """`-a`, of a number."""
    ABS = "abs"
    """The absolute value of a number."""
    DIV = "div"
    """`a / b`, of floats."""
    QUOT = "quot"
    """Integer division towards zero. The result is unspecified for a zero divisor and on overflow."""
    REM = "rem"
    """The remainder of `QUOT`, and unspecified where that is."""
    MIN = "min"
    """The lesser of two integers."""
    MAX = "max"
    """The greater of two integers."""
    AND = "and"
    """`a & b`, of integers or bools."""
    OR = "or"
    """`a | b`, of integers or bools."""
    XOR = "xor"
    """`a ^ b`, of integers or bools."""
    NOT = "not"
    """`~a` of an integer, and `not a` of a bool."""
    SHL = "shl"
    """`a << count`, of integers. The result is unspecified unless `0 <= count < bits`."""
    SHR = "shr"
    """`a >> count`, of integers: arithmetic for signed types, and unspecified where `SHL` is."""
    EQ = "eq"
    """`a == b`, of numbers or bools. It is false for a NaN."""
    NE = "ne"
    """`a != b`, of numbers or bools. It is the only comparison that is true for a NaN."""
    LT = "lt"
    """`a < b`, of numbers. It is false for a NaN."""
    LE = "le"
    """`a <= b`, of numbers. It is false for a NaN."""
    SELECT = "select"
    """One of two values of any type. The operands are (condition, if true, if false)."""
    CONVERT = "convert"
    """Any value as a number of another type.

    Integers wrap. A float that becomes an integer is truncated, and unspecified out of range.
    """
    BITCAST = "bitcast"
    """The bits of a number as another type of the same size."""
    SQRT = "sqrt"
    """The square root of a float."""
    FLOOR = "floor"
    """A float rounded down to a whole float."""
    CEIL = "ceil"
    """A float rounded up to a whole float."""
    TRUNC = "trunc"
    """A float rounded towards zero to a whole float."""
    RINT = "rint"
    """A float rounded to the nearest whole float, with ties to even."""

    # The rest reach a backend only if its target lists them. Otherwise they are lowered to basic ones.
    FLOORDIV = "floordiv"
    """Python's `a // b`, of integers. It wraps on overflow, and is unspecified for a zero divisor."""
    MOD = "mod"
    """Python's `a % b`, of integers. It is unspecified for a zero divisor."""
    SATURATE = "saturate"
    """A float as an integer: truncated, clamped to the type's range, and 0 for NaN."""
    POPCOUNT = "popcount"
    """The number of set bits in an integer's two's complement form."""
    COPYSIGN = "copysign"
    """The magnitude of one float with the sign of another, as in C."""
    WRAP = "wrap"
    """`i + n` if `i` is negative, and otherwise `i`, of signed integers. It needs an `ir_version` of 2."""
    UNPACK_HALF = "unpack_half"
    """The bits of the float32 that equals the float16 in the low 16 bits of an `I32`. It needs an `ir_version` of 3."""
    PACK_HALF = "pack_half"
    """The 16 bits of the float16 nearest to the float32 whose bits an `I32` holds. It needs an `ir_version` of 3.

    Ties go to even, subnormal results are kept, and a NaN gives some NaN.
    """
    MULADD = "muladd"
    """`a * b + c`, of floats, rounded once or twice as suits the device."""
    FMA = "fma"
    """`a * b + c`, of floats, rounded once. It has no lowering. A target that lists it must fuse `MULADD` too."""

    # MATHS: the functions of C99.
    FMOD = "fmod"
    """The remainder of `a / b` truncated, which has the sign of `a`."""
    POW = "pow"
    """`a` to the power `b`."""
    ATAN2 = "atan2"
    """The angle of the point (x, y), given (y, x)."""
    HYPOT = "hypot"
    """`sqrt(a * a + b * b)`, without overflow on the way."""
    CBRT = "cbrt"
    """The cube root."""
    EXP = "exp"
    """e to a power."""
    EXP2 = "exp2"
    """2 to a power."""
    EXPM1 = "expm1"
    """`exp(a) - 1`, accurate near zero."""
    LOG = "log"
    """The natural logarithm."""
    LOG2 = "log2"
    """The logarithm to base 2."""
    LOG10 = "log10"
    """The logarithm to base 10."""
    LOG1P = "log1p"
    """`log(1 + a)`, accurate near zero."""
    SIN = "sin"
    """The sine of an angle in radians."""
    COS = "cos"
    """The cosine of an angle in radians."""
    TAN = "tan"
    """The tangent of an angle in radians."""
    ASIN = "asin"
    """The inverse sine."""
    ACOS = "acos"
    """The inverse cosine."""
    ATAN = "atan"
    """The inverse tangent."""
    SINH = "sinh"
    """The hyperbolic sine."""
    COSH = "cosh"
    """The hyperbolic cosine."""
    TANH = "tanh"
    """The hyperbolic tangent."""
    ASINH = "asinh"
    """The inverse hyperbolic sine."""
    ACOSH = "acosh"
    """The inverse hyperbolic cosine."""
    ATANH = "atanh"
    """The inverse hyperbolic tangent."""
    ERF = "erf"
    """The error function."""
    ERFC = "erfc"
    """`1 - erf(a)`, accurate where it is small."""


def _span(first: Opcode, last: Opcode) -> frozenset[Opcode]:
    """Return the opcodes from one to another, both included, in the order of their definitions."""
    members = list(Opcode)
    return frozenset(members[members.index(first) : members.index(last) + 1])


BASIC = _span(Opcode.ADD, Opcode.RINT)
"""The opcodes that every backend implements."""
MATHS = _span(Opcode.FMOD, Opcode.ERFC)
"""The opcodes of the maths functions, which take floats and are as in C99.

Those that a target does not list become the core's own formulas, made of `exact` operations.
"""
COMPARISONS = _span(Opcode.EQ, Opcode.LE)
"""The opcodes that compare two values, and give a bool."""
CASTS = frozenset({Opcode.CONVERT, Opcode.BITCAST, Opcode.SATURATE})
"""The opcodes whose result has a type of its own, given when the operation is built."""
SINCE_VERSION = {Opcode.WRAP: 2, Opcode.UNPACK_HALF: 3, Opcode.PACK_HALF: 3}
"""The version of the IR that brought each operation that the first did not have."""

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
        ("unpack_half pack_half", 1, frozenset({Type.I32})),
        ("not", 1, INTEGERS | {Type.BOOL}),
        ("and or xor", 2, INTEGERS | {Type.BOOL}),
        ("convert", 1, VALUE_TYPES),
        ("eq ne", 2, VALUE_TYPES),
        ("select", 3, VALUE_TYPES),
    )
    for name in names.split()
}
"""The number of operands that each operation takes, and the types that they may have."""
