"""The language's operators on numbers. NumPy does the float arithmetic, and Python does the integers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from anabranch_conformance.oracle.numbers import COMPLEX_TYPES, FLOAT_TYPES, PART_TYPES, FaultError, Numbers

BinaryOperator = Callable[[Any, Any], Any]
_EXACT_IF_THEY_FIT = (operator.add, operator.sub, operator.mul)


@functools.cache
def operators(numbers: Numbers) -> dict[str, Callable[..., Any]]:
    """Returns the operators, by the names of their classes in `ast`, and `abs`."""
    makers: list[Callable[..., Any]] = [_arithmetic, _bitwise, _dividing, _comparing, _unary]
    arithmetic, bitwise, dividing, comparing, unary = (functools.partial(make, numbers) for make in makers)
    return {
        "Add": arithmetic(operator.add, operator.add),
        "Sub": arithmetic(operator.sub, operator.sub),
        "Mult": arithmetic(operator.mul, operator.mul),
        "Div": functools.partial(_divide, numbers),
        "FloorDiv": dividing(operator.floordiv),
        "Mod": dividing(operator.mod),
        "Pow": arithmetic(_power, operator.pow),
        "LShift": arithmetic(lambda value, count: value << _shift_count(count)),
        "RShift": arithmetic(lambda value, count: value >> _shift_count(count)),
        "BitAnd": bitwise(operator.and_),
        "BitOr": bitwise(operator.or_),
        "BitXor": bitwise(operator.xor),
        "USub": unary(operator.neg),
        "UAdd": unary(operator.pos),
        "Invert": unary(operator.invert),
        "abs": unary(abs),
        "Not": lambda value: not numbers.cast(bool, value),
        "Eq": comparing(operator.eq),
        "NotEq": comparing(operator.ne),
        "Lt": comparing(operator.lt),
        "LtE": comparing(operator.le),
        "Gt": comparing(operator.gt),
        "GtE": comparing(operator.ge),
    }


def _on_floats(numbers: Numbers, type_: type, function: BinaryOperator, left: Any, right: Any) -> Any:
    if type_ in PART_TYPES:
        return _on_complex(numbers, type_, function, numbers.cast(type_, left), numbers.cast(type_, right))
    if function is operator.pow and type(right) is int and right == 2:
        function, right = operator.mul, left
    if function is operator.pow:
        numbers.refuse_approximate()
    left, right = numbers.real(type_, left), numbers.real(type_, right)
    result = function(left, right)
    if not numbers.rounds_exactly:
        # A device may fuse a sum with a product, and may only approximate a quotient, even one that is exact.
        numbers.refuse_rounded(function in _EXACT_IF_THEY_FIT and _is_exact(function, left, right, result))
    return numbers.cast(type_, result)


def _on_complex(numbers: Numbers, type_: type, function: BinaryOperator, left: Any, right: Any) -> Any:
    """Applies an operator to complex numbers. Sums and products are those of the textbook, part by part."""
    add, sub, mul = (functools.partial(_on_floats, numbers, PART_TYPES[type_], each) for each in _EXACT_IF_THEY_FIT)
    a, b, c, d = left.real, left.imag, right.real, right.imag
    if function is operator.mul:
        if not all(map(math.isfinite, (a, b, c, d))):  # Which parts are then NaN is left open.
            numbers.refuse_approximate()
        return type_(complex(sub(mul(a, c), mul(b, d)), add(mul(a, d), mul(b, c))))
    if function in (operator.add, operator.sub):
        combine = add if function is operator.add else sub
        return type_(complex(combine(a, c), combine(b, d)))
    numbers.refuse_approximate()
    return numbers.cast(type_, function(numbers.default_type(type_, type_)(left), right))


def _is_exact(function: BinaryOperator, *operands_and_result: Any) -> bool:
    left, right, result = map(float, operands_and_result)
    if not (math.isfinite(left) and math.isfinite(right)):
        return True
    return bool(function(Fraction(left), Fraction(right)) == result)


def _arithmetic(
    numbers: Numbers, on_integers: BinaryOperator, on_floats: BinaryOperator | None = None
) -> BinaryOperator:
    wrap, (low, high) = numbers.wrap, numbers.limits[int]

    def apply(left: Any, right: Any) -> Any:
        if left.__class__ is right.__class__ is int:  # Most of the oracle's time goes on indices.
            result = on_integers(left, right)
            return result if low <= result <= high else wrap(int, result)
        type_ = numbers.promote(left.__class__, right.__class__)
        if type_ in numbers.limits:
            return type_(wrap(type_, on_integers(wrap(type_, int(left)), wrap(type_, int(right)))))
        if on_floats is None:
            raise TypeError("the operator takes only integers")
        return _on_floats(numbers, type_, on_floats, left, right)

    return apply


def _bitwise(numbers: Numbers, function: BinaryOperator) -> BinaryOperator:
    on_integers = _arithmetic(numbers, function)
    return lambda left, right: (function if type(left) is type(right) is bool else on_integers)(left, right)


def _dividing(numbers: Numbers, function: BinaryOperator) -> BinaryOperator:
    def on_integers(left: int, right: int) -> Any:
        if right == 0:
            raise FaultError
        return function(left, right)

    return _arithmetic(numbers, on_integers, function)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise FaultError(exponent)
    return pow(base, exponent, 2**64)


def _shift_count(count: int) -> int:
    return count if 0 <= count < 64 else 64


def _divide(numbers: Numbers, left: Any, right: Any) -> Any:
    type_ = numbers.promote(left.__class__, right.__class__)
    if type_ in numbers.limits:
        type_ = float if type_ is int else numbers.float_type
    return _on_floats(numbers, type_, operator.truediv, left, right)


def _comparing(numbers: Numbers, function: BinaryOperator) -> BinaryOperator:
    def apply(left: Any, right: Any) -> Any:
        if left.__class__ is right.__class__ is int:
            return function(left, right)
        if isinstance(left, COMPLEX_TYPES) or isinstance(right, COMPLEX_TYPES):
            type_ = numbers.promote(left.__class__, right.__class__)
            return bool(function(numbers.cast(type_, left), numbers.cast(type_, right)))
        if isinstance(left, FLOAT_TYPES) or isinstance(right, FLOAT_TYPES):
            type_ = numbers.promote(left.__class__, right.__class__)
            return bool(function(numbers.real(type_, left), numbers.real(type_, right)))
        return function(int(left), int(right))

    return apply


def _unary(numbers: Numbers, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(value: Any) -> Any:
        if function is abs and isinstance(value, COMPLEX_TYPES):
            numbers.refuse_approximate()
        if isinstance(value, FLOAT_TYPES + COMPLEX_TYPES):
            return function(value)
        return numbers.cast(int if type(value) is bool else type(value), function(int(value)))

    return apply
