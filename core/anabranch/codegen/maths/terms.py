"""IR values with Python's operators, so that the formulas read as formulas."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.ir import Opcode, Type

Coefficients: TypeAlias = Mapping[int, Sequence[float]]
"""Some numbers for each width of float, in bits."""
Operand: TypeAlias = "Term | float"


class FloatFormat(NamedTuple):
    """The layout of a float type, and the integer types of its size."""

    type: Type
    signed: Type
    unsigned: Type
    fraction_bits: int
    bias: int

    @property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return math.ldexp(1.0, 1 - self.bias)

    def bits_of(self, number: float) -> int:
        return int(self.type.dtype.type(number).view(self.unsigned.dtype))


FORMATS = {
    Type.F32: FloatFormat(Type.F32, Type.I32, Type.U32, 23, 127),
    Type.F64: FloatFormat(Type.F64, Type.I64, Type.U64, 52, 1023),
}


class Expansion(NamedTuple):
    """The context in which one function is expanded: the builder, the float type, and the options of `expand`."""

    builder: ir.Builder
    format: FloatFormat
    has_fma: bool
    fast: bool


def _unary(opcode: Opcode) -> Callable[[Term], Term]:
    return lambda self: self.apply(opcode, self)


def _binary(opcode: Opcode) -> Callable[[Term, Operand], Term]:
    return lambda self, other: self.apply(opcode, self, other)


def _reflected(opcode: Opcode) -> Callable[[Term, Operand], Term]:
    return lambda self, other: self.apply(opcode, other, self)


class Term:
    """An IR value with Python's operators. Each emits one operation, and a Python number takes the term's type."""

    __slots__ = ("expansion", "format", "value")

    def __init__(self, value: ir.Value, expansion: Expansion) -> None:
        self.value = value
        self.expansion = expansion
        self.format = expansion.format

    __add__ = _binary(Opcode.ADD)
    __sub__ = _binary(Opcode.SUB)
    __mul__ = _binary(Opcode.MUL)
    __truediv__ = _binary(Opcode.DIV)
    __and__ = _binary(Opcode.AND)
    __or__ = _binary(Opcode.OR)
    __xor__ = _binary(Opcode.XOR)
    __lshift__ = _binary(Opcode.SHL)
    __rshift__ = _binary(Opcode.SHR)
    __lt__ = _binary(Opcode.LT)
    __le__ = _binary(Opcode.LE)
    __gt__ = _reflected(Opcode.LT)
    __ge__ = _reflected(Opcode.LE)
    __rsub__ = _reflected(Opcode.SUB)
    __rtruediv__ = _reflected(Opcode.DIV)
    __neg__ = _unary(Opcode.NEG)
    __abs__ = _unary(Opcode.ABS)
    __invert__ = _unary(Opcode.NOT)
    equals = _binary(Opcode.EQ)
    differs = _binary(Opcode.NE)
    with_sign_of = _binary(Opcode.COPYSIGN)
    sqrt = _unary(Opcode.SQRT)
    rint = _unary(Opcode.RINT)

    def apply(self, opcode: Opcode, *operands: Operand) -> Term:
        return self.wrap(self.expansion.builder.op(opcode, *map(_unwrap, operands)))

    def wrap(self, value: ir.Value) -> Term:
        """Return another IR value as a term of the same expansion."""
        return Term(value, self.expansion)

    def constant(self, number: float, type: Type | None = None) -> Term:
        return self.wrap(ir.Const(number, type or self.format.type))

    def convert(self, type: Type) -> Term:
        return self.wrap(self.expansion.builder.convert(self.value, type))

    def view(self, type: Type) -> Term:
        return self.wrap(self.expansion.builder.bitcast(self.value, type))

    def bits(self) -> Term:
        """Return the float's bits as an unsigned integer."""
        return self.view(self.format.unsigned)

    def as_float(self) -> Term:
        """Return the float that has these bits."""
        return self.view(self.format.type)

    def has_sign_bit(self) -> Term:
        return self.view(self.format.signed) < 0

    def is_nan(self) -> Term:
        return self.differs(self)

    def at_most(self, limit: Operand) -> Term:
        """Return the lesser of this and a limit. Like `at_least`, it keeps a NaN, and is one instruction on a CPU."""
        return select(self > limit, limit, self)

    def at_least(self, limit: Operand) -> Term:
        return select(self < limit, limit, self)

    def clamped(self, limit: float) -> Term:
        """Return this, kept between `-limit` and `limit`."""
        return self.at_most(limit).at_least(-limit)

    def pick(self, table: Coefficients) -> Sequence[float]:
        """Return the table's numbers for floats of this width."""
        return table[self.format.type.bits]


def _unwrap(operand: Operand) -> ir.Operand:
    return operand.value if isinstance(operand, Term) else operand


def select(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """Return one of two operands, by a condition. A choice between two Python numbers is a float."""
    if not isinstance(if_true, Term) and not isinstance(if_false, Term):
        if_true = condition.constant(if_true)
    return condition.wrap(condition.expansion.builder.select(condition.value, _unwrap(if_true), _unwrap(if_false)))


def muladd(a: Term, b: Operand, c: Operand) -> Term:
    """Return `a * b + c`, for use where a second rounding does little harm."""
    return a.apply(Opcode.MULADD, a, b, c)


def _values(terms: Sequence[Term]) -> list[ir.Value]:
    return [term.value for term in terms]


def unless_rare(condition: Term, usual: Sequence[Term], rare: Callable[[], Sequence[Term]]) -> list[Term]:
    """Return `rare()` where the condition holds, behind a branch that is seldom taken, and `usual` elsewhere."""
    builder = condition.expansion.builder
    results = builder.if_(condition.value, lambda: _values(rare()), lambda: _values(usual), unlikely=True)
    return [condition.wrap(result) for result in results]


def patched(usual: Term, condition: Term, rare: Callable[[], Term]) -> Term:
    """Return `rare()` where the condition holds, and `usual` elsewhere: `unless_rare` for one value."""
    return unless_rare(condition, [usual], lambda: [rare()])[0]


def repeat(count: int, body: Callable[..., Sequence[Term]], inits: Sequence[Term]) -> list[Term]:
    """Return the last values of a loop in which `body(step, *carried)` gives the next ones. The step is an int32."""
    wrap, builder = inits[0].wrap, inits[0].expansion.builder
    results = builder.for_(
        ir.Const(0, Type.I32), count, lambda *values: _values(body(*map(wrap, values))), _values(inits)
    )
    return [wrap(result) for result in results]


def iterate(start: Term, condition: Callable[[Term], Term], step: Callable[[Term], Term]) -> Term:
    """Return the result of applying `step` to `start` for as long as the condition holds."""
    wrap = start.wrap
    (result,) = start.expansion.builder.while_(
        lambda value: condition(wrap(value)).value, lambda value: [step(wrap(value)).value], [start.value]
    )
    return wrap(result)
