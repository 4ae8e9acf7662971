"""Peephole rules, which replace one operation with something simpler. None changes a result."""

from __future__ import annotations

import math

from anabranch.codegen.analysis.intervals import fits
from anabranch.codegen.analysis.linear_facts import LinearFacts
from anabranch.codegen.analysis.pattern_matching import operands_of
from anabranch.ir import COMPARISONS, Builder, Const, Op, Opcode, Type, Value

Args = tuple[Value, ...]
_SPECIAL = frozenset({Opcode.SELECT, Opcode.CONVERT, Opcode.BITCAST, Opcode.WRAP})
_BY_RANGE = frozenset({Opcode.MIN, Opcode.MAX, Opcode.ABS, Opcode.FLOORDIV, Opcode.MOD, Opcode.AND})
_REMAINDERS = frozenset({Opcode.MOD, Opcode.AND})


def simpler_value(builder: Builder, facts: LinearFacts, opcode: Opcode, args: Args, type: Type) -> Value | None:
    """Return a simpler value in place of an operation, or None if no rule applies.

    A constant operand of a commutative operation must come last.
    """
    operand_type = args[-1].type
    if opcode in _SPECIAL:
        return _special(builder, facts, opcode, args, type)
    if operand_type.is_float:
        return _float(builder, opcode, args)
    if not operand_type.is_integer:
        return _logic(builder, facts, opcode, args)
    if opcode in COMPARISONS:
        outcome = facts.compare(opcode, *args)
        return None if outcome is None else Const(outcome, Type.BOOL)
    return (
        (_by_range(facts, opcode, args) if opcode in _BY_RANGE else None)
        or _by_constant(builder, opcode, args)
        or _recombined(builder, facts, opcode, args)
    )


def _special(builder: Builder, facts: LinearFacts, opcode: Opcode, args: Args, type: Type) -> Value | None:
    """Simplify a select, a cast or a wrap."""
    if opcode is Opcode.SELECT:
        return _select(builder, facts, *args)
    if opcode is Opcode.CONVERT:
        return _convert(builder, facts, args[0], type)
    if opcode is Opcode.BITCAST:
        source = operands_of(args[0], Opcode.BITCAST)
        return builder.bitcast(source[0], type) if source else None
    low, high = facts.bounds(args[0])
    return args[0] if low >= 0 else builder.add(*args) if high < 0 else None


def _select(builder: Builder, facts: LinearFacts, condition: Value, if_true: Value, if_false: Value) -> Value | None:
    truth = facts.truth(condition)
    if truth is not None:
        return if_true if truth else if_false
    if if_true is if_false:
        return if_true
    if negated := operands_of(condition, Opcode.NOT):
        return builder.select(negated[0], if_false, if_true)
    if if_true.type is Type.BOOL:
        if isinstance(if_false, Const) or if_false is condition:
            if isinstance(if_false, Const) and if_false.value:
                return builder.or_(builder.not_(condition), if_true)
            return builder.and_(condition, if_true)
        if isinstance(if_true, Const) or if_true is condition:
            if isinstance(if_true, Const) and not if_true.value:
                return builder.and_(builder.not_(condition), if_false)
            return builder.or_(condition, if_false)
    elif if_true.type.is_integer:
        compared = operands_of(condition, Opcode.LT) or operands_of(condition, Opcode.LE)
        if compared == (if_true, if_false):
            return builder.min(if_true, if_false)
        if compared == (if_false, if_true):
            return builder.max(if_true, if_false)
    return None


def _convert(builder: Builder, facts: LinearFacts, value: Value, type: Type) -> Value | None:
    if value.type is type:
        return value
    choice = operands_of(value, Opcode.SELECT)
    if choice and all(isinstance(side, Const) for side in choice[1:]):
        return builder.select(choice[0], builder.convert(choice[1], type), builder.convert(choice[2], type))
    for source in operands_of(value, Opcode.CONVERT):
        if source.type is Type.BOOL or (source.type is Type.F32 and value.type is Type.F64):
            return builder.convert(source, type)
        if source.type.is_integer and value.type.is_integer:
            keeps_enough_bits = type.is_integer and type.bits <= value.type.bits
            # A short integer is the cheaper one to make a float from.
            was_narrowed = type.is_float and source.type.bits > value.type.bits
            if keeps_enough_bits or (fits(facts.bounds(source), value.type) and not was_narrowed):
                return builder.convert(source, type)
    return None


def _logic(builder: Builder, facts: LinearFacts, opcode: Opcode, args: Args) -> Value | None:
    if opcode is Opcode.NOT:
        truth = facts.truth(args[0])
        return next(iter(operands_of(args[0], Opcode.NOT)), None) if truth is None else Const(not truth, Type.BOOL)
    for known, other in (args, args[::-1]):
        truth = facts.truth(known)
        if truth is None:
            continue
        if opcode in (Opcode.AND, Opcode.OR):
            return other if truth == (opcode is Opcode.AND) else Const(truth, Type.BOOL)
        return other if truth == (opcode is Opcode.EQ) else builder.not_(other)
    return args[0] if args[0] is args[1] and opcode in (Opcode.AND, Opcode.OR) else None


def _float(builder: Builder, opcode: Opcode, args: Args) -> Value | None:
    if opcode is Opcode.DIV and isinstance(args[1], Const):
        fraction, exponent = math.frexp(args[1].value)
        if abs(fraction) == 0.5 and abs(exponent) < 100:
            return builder.mul(args[0], 1 / args[1].value)
    return None


def _by_range(facts: LinearFacts, opcode: Opcode, args: Args) -> Value | None:
    """Simplify an integer operation by the bounds of its operands."""
    a, b = args[0], args[-1]
    if opcode in (Opcode.MIN, Opcode.MAX):
        for lesser, greater in ((a, b), (b, a)):
            if facts.compare(Opcode.LE, lesser, greater):
                return lesser if opcode is Opcode.MIN else greater
    elif opcode is Opcode.ABS and facts.bounds(a)[0] >= 0:
        return a
    elif opcode in (Opcode.FLOORDIV, Opcode.MOD) and facts.bounds(a)[0] >= 0 and facts.compare(Opcode.LT, a, b):
        return a if opcode is Opcode.MOD else Const(0, a.type)
    elif opcode is Opcode.AND and isinstance(b, Const) and int(b.value) & (int(b.value) + 1) == 0:
        low, high = facts.bounds(a)
        return a if b.value == -1 or (low >= 0 and high <= b.value) else None
    return None


def _by_constant(builder: Builder, opcode: Opcode, args: Args) -> Value | None:
    """Simplify an integer operation whose second operand is a constant."""
    if len(args) != 2 or not isinstance(args[1], Const):
        return None
    a, constant = args[0], int(args[1].value)
    if constant == 0 and opcode in (Opcode.ADD, Opcode.SUB, Opcode.OR, Opcode.XOR, Opcode.SHL, Opcode.SHR):
        return a
    if constant == 0 and opcode in (Opcode.MUL, Opcode.AND):
        return args[1]
    if constant == 1 and opcode in (Opcode.MUL, Opcode.FLOORDIV, Opcode.QUOT):
        return a
    if opcode is Opcode.SUB and a.type.is_signed:
        return builder.add(a, -constant)
    if opcode is Opcode.ADD and (inner := operands_of(a, Opcode.ADD)) and isinstance(inner[1], Const):
        return builder.add(inner[0], inner[1].value + constant)
    if constant > 0 and constant.bit_count() == 1:
        if opcode is Opcode.FLOORDIV:
            return builder.shr(a, constant.bit_length() - 1)
        if opcode is Opcode.MOD:
            return builder.and_(a, constant - 1)
    return None


def _recombined(builder: Builder, facts: LinearFacts, opcode: Opcode, args: Args) -> Value | None:
    """Simplify `c * (n // c) + n % c` to `n`, wherever in a sum the two stand."""
    if opcode is not Opcode.ADD:
        return None
    left, right = facts.sum(args[0]), facts.sum(args[1])
    for term in (*left.terms, *right.terms):
        if isinstance(term, Op) and term.opcode in _REMAINDERS:
            break
    else:
        return None
    total = left.plus(right)
    if any(term.type is not args[0].type for term in total.terms):
        return None
    quotients = {_divided(term, Opcode.FLOORDIV): term for term in total.terms}
    for remainder, factor in total.terms.items():
        division = _divided(remainder, Opcode.MOD)
        if division and division in quotients and total.terms[quotients[division]] == factor * division[1]:
            others = {
                term: weight for term, weight in total.terms.items() if term not in (remainder, quotients[division])
            }
            result: Value = Const(total.constant, args[0].type)
            for term, weight in [*others.items(), (division[0], factor)]:
                result = builder.add(result, builder.mul(term, weight))
            return result
    return None


def _divided(value: Value, opcode: Opcode) -> tuple[Value, int] | None:
    """Return the dividend and the positive constant divisor, if the value is that floored division in any spelling."""
    if not isinstance(value, Op) or not isinstance(value.args[-1], Const):
        return None
    constant = int(value.args[-1].value)
    if value.opcode is opcode and constant > 0:
        return value.args[0], constant
    if (value.opcode, opcode) == (Opcode.SHR, Opcode.FLOORDIV) and 0 <= constant < value.type.bits:
        return value.args[0], 1 << constant
    if (value.opcode, opcode) == (Opcode.AND, Opcode.MOD) and constant > 0 and constant & (constant + 1) == 0:
        return value.args[0], constant + 1
    return None
