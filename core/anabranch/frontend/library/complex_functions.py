"""The handlers of `complex`, of `cmath`, and of the functions that take complex numbers as well as real ones."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch import ir, language
from anabranch.frontend.library.routine_calls import call_routine
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.numbers import arithmetic, complex_arithmetic, promotion
from anabranch.frontend.numbers.complex_arithmetic import Complex, Operand, constant_of, converted, part_type, parts_of
from anabranch.frontend.numbers.promotion import NumberType
from anabranch.frontend.numbers.representation import Number, Scalar, scalar
from anabranch.frontend.values.methods import Handler, run_handler
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.complex_values import TAKE_A_PART, SymbolicComplex, operand
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber, bool_value, spelled_dtype
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift

Finish = Callable[[Translator, Number], Number]
"""Gives a real result, or a part of a complex one, the type that `cmath` or NumPy would."""

_IN_CMATH = ("exp", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_INVERSES = ("asin", "acos", "atan", "asinh", "acosh", "atanh")
_ONLY_IN_NUMPY = ("log", "exp2", "expm1", "log2", "log1p", "sign", "rint")
_FALSE, _DEFAULT_TOLERANCE = SymbolicNumber(False), SymbolicNumber(1e-9)
_LONGEST_PRODUCT = 100
"""A whole exponent below this is multiplied out, as NumPy does it."""


def call(cx: Translator, callee: object, args: list[Symbolic], named: Named) -> Symbolic | None:
    """The result of a function of real numbers that is given a complex one, or None for any other function."""
    if handler := _ON_COMPLEX.get(id(callee)):
        return run_handler(cx, callee, handler, args, named)
    if getattr(callee, "__self__", None) is math:
        name = getattr(callee, "__name__", "")
        hint = f"call cmath.{name}" if hasattr(cmath, name) else TAKE_A_PART
        raise cx.error(code="bad-operand", message=f"{describe_object(callee)} of `math` needs real numbers", hint=hint)
    return None


def _value(number: Operand) -> Symbolic:
    return SymbolicComplex(number) if isinstance(number, Complex) else SymbolicNumber(number)


def _invoke(cx: Translator, function: object, *numbers: Operand) -> Symbolic:
    return cx.frames[-1].invoke(function, [_value(number) for number in numbers])


def _routine(cx: Translator, name: str, *numbers: Operand) -> Symbolic:
    return call_routine(cx, f"complex_numbers.{name}", *map(_value, numbers))


def _typed(cx: Translator, z: Symbolic) -> Complex:
    """Any number as a complex one whose parts have one type."""
    number = operand(cx, z, "this function")
    return converted(cx, number, part_type(cx, number))


def _of_cmath(cx: Translator, number: Number) -> Number:
    """A Python float, except that float32 stays float32, as it does in `math`."""
    return scalar(number.value) if isinstance(number, Scalar) and number.value.type is ir.Type.F64 else number


def _finished(cx: Translator, result: Symbolic, finish: Finish) -> Symbolic:
    if isinstance(result, SymbolicComplex):
        z = _typed(cx, result)
        plain = z.plain and (finish(cx, z.plain[0]), finish(cx, z.plain[1]))
        return SymbolicComplex(Complex(finish(cx, z.real), finish(cx, z.imag), plain))
    return SymbolicNumber(finish(cx, result.as_number(cx)))


def _run(cx: Translator, name: str, z: Complex) -> Symbolic:
    """The result of a routine of two floats. It is weak if they are."""
    common = part_type(cx, z)
    parts = _routine(cx, name, *converted(cx, z, NumberType(common.type, False)).pair).parts or ()
    return SymbolicComplex(converted(cx, Complex(parts[0].as_number(cx), parts[1].as_number(cx)), common))


def _on_host(function: Callable[..., Any], *numbers: Complex) -> Symbolic | None:
    """The result of a function of NumPy, if the numbers are Python constants."""
    constants = [part for z in numbers for part in z.pair if not isinstance(part, Scalar)]
    if len(constants) < 2 * len(numbers):
        return None
    with np.errstate(all="ignore"):
        result = complex(function(*map(complex, constants[::2], constants[1::2])))
    return SymbolicComplex(Complex(result.real, result.imag))


def _elementary(name: str, finish: Finish) -> Handler:
    def elementary(cx: Translator, z: Symbolic, /) -> Symbolic:
        number = _typed(cx, z)
        result = _on_host(getattr(np, name), number)
        if result is None and name == "exp" and complex_arithmetic.is_zero(number.cheapest[0]):
            result = _run(cx, "turn", Complex(*number.cheapest))
        return _finished(cx, result or _run(cx, name, number), finish)

    return elementary


def _log(cx: Translator, z: Symbolic, base: Symbolic | None = None, /) -> Symbolic:
    log = _elementary("log", _of_cmath)
    return log(cx, z) if base is None else cx.frames[-1].invoke(operator.truediv, [log(cx, z), log(cx, base)])


def _modulus(cx: Translator, z: Symbolic, /) -> Symbolic:
    number = _typed(cx, z)
    size = _invoke(cx, math.hypot, *number.pair).as_number(cx)
    return SymbolicNumber(complex_arithmetic.as_type(cx, size, part_type(cx, number)))


def _phase(cx: Translator, z: Symbolic, /) -> Symbolic:
    return _invoke(cx, math.atan2, *_typed(cx, z).pair[::-1])


def _angle(cx: Translator, z: Symbolic, deg: Symbolic = _FALSE) -> Symbolic:
    angle = promotion.to_numpy(cx, _phase(cx, z).as_number(cx))
    degrees = arithmetic.binary(cx, "*", angle, 180 / math.pi)
    if isinstance(wanted := deg.truth(cx), ir.Const):
        return SymbolicNumber(degrees if wanted.value else angle)
    return _invoke(cx, np.where, scalar(wanted), degrees, angle)


def _polar(cx: Translator, z: Symbolic, /) -> Symbolic:
    return lift(cx, (_finished(cx, _modulus(cx, z), _of_cmath), _phase(cx, z)), "polar")


def _rect(cx: Translator, r: Symbolic, phi: Symbolic, /) -> Symbolic:
    pair = Complex(r.as_number(cx, "`rect`"), phi.as_number(cx, "`rect`"))
    pair = converted(cx, pair, part_type(cx, pair))
    folded = _on_host(lambda z: complex(z.real * np.cos(z.imag), z.imag and z.real * np.sin(z.imag)), pair)
    return _finished(cx, folded or _run(cx, "rect", pair), _of_cmath)


def _power(cx: Translator, base: Symbolic, exp: Symbolic) -> Symbolic:
    exponent = operand(cx, exp, "`**`")
    common = part_type(cx, operand(cx, base, "`**`"), exponent)
    z, w = converted(cx, operand(cx, base), common), converted(cx, exponent, common)
    known = constant_of(w.real) if complex_arithmetic.is_zero(w.imag) else None
    if known is not None and abs(known) < _LONGEST_PRODUCT and known == int(known):
        return SymbolicComplex(complex_arithmetic.integer_power(cx, z, int(known)))
    if folded := _on_host(np.power, z, w):
        return folded
    if known == 0.5:
        return _run(cx, "sqrt", z)
    strong = NumberType(common.type, False)
    if isinstance(exponent, Complex) or promotion.type_of(cx, exponent).is_float:
        result = _routine(cx, "power", converted(cx, z, strong), converted(cx, w, strong), _LONGEST_PRODUCT)
    else:
        result = _routine(cx, "whole_power", converted(cx, z, strong), arithmetic.positive(cx, exponent))
    return SymbolicComplex(converted(cx, operand(cx, result), common))


def _complex(cx: Translator, real: Symbolic = ZERO, imag: Symbolic | None = None) -> Symbolic:
    if isinstance(real.host, str) and imag is None:
        try:
            return lift(cx, complex(real.host), "complex")
        except ValueError:
            raise cx.error(code="bad-operand", message=f"{real.host!r} is not a complex number") from None
    return _assemble(cx, real, imag, promotion.to_python_float)


def _assemble(cx: Translator, real: Symbolic, imag: Symbolic | None, finish: Finish) -> Symbolic:
    """`real + imag * 1j`, with no arithmetic if both are real."""
    first, second = (operand(cx, part, "a complex number") for part in (real, imag or ZERO))
    (a, b), (c, d) = ([finish(cx, part) for part in parts_of(number)] for number in (first, second))
    if imag is not None:
        a = arithmetic.binary(cx, "-", a, d) if isinstance(second, Complex) else a
        b = arithmetic.binary(cx, "+", b, c) if isinstance(first, Complex) else c
    return SymbolicComplex(Complex(a, b))


def _cast(cls: type) -> Handler:
    def cast(cx: Translator, real: Symbolic = ZERO, imag: Symbolic | None = None, /) -> Symbolic:
        if imag is None:
            return elements.convert(cx, real, np.dtype(cls))
        type = promotion.require_dtype(cx, np.dtype(cls), "this")
        return _assemble(cx, real, imag, lambda cx, part: promotion.cast(cx, part, type))

    return cast


def _either_part(test: object, opcode: ir.Opcode) -> Handler:
    return lambda cx, z, /: bool_value(
        cx.op(opcode, *[_invoke(cx, test, part).truth(cx) for part in _typed(cx, z).pair])
    )


def _each_part(function: object) -> Handler:
    """The handler of a function that takes the two parts of its first argument separately."""

    def each_part(cx: Translator, z: Symbolic, /, *args: Symbolic, **named: Symbolic) -> Symbolic:
        results = [cx.frames[-1].invoke(function, [_value(part), *args], named) for part in _typed(cx, z).pair]
        return SymbolicComplex(Complex(results[0].as_number(cx), results[1].as_number(cx)))

    return each_part


def _where(cx: Translator, condition: Symbolic, a: Symbolic, b: Symbolic, /) -> Symbolic:
    holds, choices = scalar(condition.truth(cx)), [operand(cx, choice, "`where`") for choice in (a, b)]
    if not any(isinstance(choice, Complex) for choice in choices):
        return _invoke(cx, np.where, holds, *choices)
    x, y = (converted(cx, choice, part_type(cx, *choices)._replace(weak=False)).pair for choice in choices)
    real, imag = (_invoke(cx, np.where, holds, *parts).as_number(cx) for parts in zip(x, y, strict=True))
    return SymbolicComplex(Complex(real, imag))


def _as_numpy(function: object) -> Handler:
    """The handler of the ufunc that does what an operator does. Python numbers alone give a NumPy scalar too."""
    if function in (operator.neg, operator.pos, abs):
        return lambda cx, x, /: _finished(cx, cx.frames[-1].invoke(function, [x]), promotion.to_numpy)
    return lambda cx, a, b, /: _finished(cx, cx.frames[-1].invoke(function, [a, b]), promotion.to_numpy)


def _logical(function: object) -> Handler:
    return lambda cx, *args: _invoke(cx, function, *[scalar(arg.truth(cx)) for arg in args])


def _conjugate(cx: Translator, z: Symbolic, /) -> Symbolic:
    number = operand(cx, z, "`conjugate`")
    result = (
        complex_arithmetic.conjugate(cx, number) if isinstance(number, Complex) else arithmetic.positive(cx, number)
    )
    return _finished(cx, _value(result), promotion.to_numpy)


def _part(name: str) -> Handler:
    return lambda cx, val: _value(operand(cx, val, f"`{name}`")).attribute(cx, name, name)


def _is_complex(cx: Translator, x: Symbolic) -> ir.Value:
    return promotion.truth(cx, parts_of(operand(cx, x, "this function"))[1])


def _has_complex_dtype(cx: Translator, x: Symbolic) -> bool:
    return spelled_dtype(cx, x.attribute(cx, "dtype", "x")).kind == "c"


def _is_close(
    cx: Translator, a: Symbolic, b: Symbolic, *, rel_tol: Symbolic = _DEFAULT_TOLERANCE, abs_tol: Symbolic = ZERO
) -> Symbolic:
    tolerances = [_value(tolerance.as_number(cx, "a tolerance")) for tolerance in (rel_tol, abs_tol)]
    return call_routine(cx, "floats.isclose", _value(_typed(cx, a)), _value(_typed(cx, b)), *tolerances)


_TESTS = {"isnan": ir.Opcode.OR, "isinf": ir.Opcode.OR, "isfinite": ir.Opcode.AND}
_UFUNCS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: abs,
}

FUNCTIONS: dict[object, Handler] = {
    complex: _complex,
    np.complex64: _cast(np.complex64),
    np.complex128: _cast(np.complex128),
    **{getattr(cmath, name): _elementary(name, _of_cmath) for name in _IN_CMATH + _INVERSES},
    **{getattr(cmath, name): _either_part(getattr(math, name), opcode) for name, opcode in _TESTS.items()},
    cmath.log: _log,
    cmath.phase: _phase,
    cmath.polar: _polar,
    cmath.rect: _rect,
    cmath.isclose: _is_close,
    np.real: _part("real"),
    np.imag: _part("imag"),
    np.conjugate: _conjugate,
    np.angle: _angle,
    np.iscomplex: lambda cx, x: bool_value(_is_complex(cx, x)),
    np.iscomplexobj: lambda cx, x: SymbolicNumber(_has_complex_dtype(cx, x)),
    np.isrealobj: lambda cx, x: SymbolicNumber(not _has_complex_dtype(cx, x)),
    np.isreal: lambda cx, x: bool_value(cx.not_(_is_complex(cx, x))),
}
"""The handlers of the functions that are about complex numbers, whatever their arguments."""

_OVERLOADS: dict[object, Handler] = {
    **{getattr(np, name): _elementary(name, promotion.to_numpy) for name in _IN_CMATH + _INVERSES + _ONLY_IN_NUMPY},
    **{getattr(np, name): _either_part(getattr(math, name), opcode) for name, opcode in _TESTS.items()},
    **{ufunc: _as_numpy(function) for ufunc, function in _UFUNCS.items()},
    **{ufunc: _logical(ufunc) for ufunc in (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)},
    **{function: _each_part(function) for function in (language.group_sum, language.group_cumsum)},
    abs: _modulus,
    pow: _power,
    np.square: lambda cx, z, /: _as_numpy(operator.mul)(cx, z, z),
    np.reciprocal: lambda cx, z, /: _as_numpy(operator.truediv)(cx, SymbolicNumber(1), z),
    **{function: _each_part(function) for function in (np.round, np.around, np.nan_to_num)},
    np.where: _where,
}
"""What the functions of real numbers do with complex ones."""

_ON_COMPLEX = {id(function): handler for function, handler in _OVERLOADS.items()}
