"""The functions of numbers whose steps are in `routines`. Their handlers here give the types of `math` and NumPy."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend.control.iteration import collect
from anabranch.frontend.library import maths_functions
from anabranch.frontend.library.routine_calls import call_routine
from anabranch.frontend.numbers import arithmetic, comparison, promotion
from anabranch.frontend.numbers.promotion import coerce, number_type, require_integer, type_of
from anabranch.frontend.numbers.representation import Number, Scalar, constant_integer, plain, scalar
from anabranch.frontend.values import operator_dispatch
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator, lift
from anabranch.ir import Opcode, Type

_ONE, _FALSE = SymbolicNumber(1), SymbolicNumber(False)
_REL_TOL, _RTOL, _ATOL = SymbolicNumber(1e-9), SymbolicNumber(1e-5), SymbolicNumber(1e-8)


def _numbers(cx: Translator, name: str, *args: Symbolic) -> list[Number]:
    return [plain(arg.as_number(cx, f"`{name}`")) for arg in args]


def _integers(cx: Translator, name: str, *args: Symbolic) -> list[Number]:
    return [require_integer(cx, number, f"`{name}`") for number in _numbers(cx, name, *args)]


def _typed(cx: Translator, type: Type, *numbers: Number) -> list[Symbolic]:
    """The numbers as NumPy scalars of one type, which is how a routine takes them."""
    return [SymbolicNumber(Scalar(coerce(cx, number, type), False)) for number in numbers]


def _as_python(cx: Translator, result: Symbolic, operands: Sequence[Number] = ()) -> Symbolic:
    """A result as `math` returns it: a Python number, except that float32 stays float32 if an operand is one."""
    if isinstance(result, SymbolicTuple):
        return SymbolicTuple([_as_python(cx, item, operands) for item in result.items])
    number = result.as_number(cx)
    if not type_of(cx, number).is_float:
        return SymbolicNumber(promotion.to_python_int(cx, number))
    is_float32 = type_of(cx, number) is Type.F32 and not all(number_type(cx, operand).weak for operand in operands)
    return SymbolicNumber(scalar(promotion.value_of(cx, number), weak=not is_float32))


def _on_host(cx: Translator, function: Callable[..., object], numbers: Sequence[Number]) -> Symbolic | None:
    """The result of one of Python's functions, if the arguments are constants that it takes."""
    if not any(isinstance(number, Scalar) for number in numbers):
        with contextlib.suppress(ValueError, OverflowError):  # the routine gives the infinity, the NaN or the fault
            return lift(cx, function(*numbers), function.__name__)
    return None


def _run(cx: Translator, routine: str, type: Type, *numbers: Number) -> Symbolic:
    return call_routine(cx, routine, *_typed(cx, type, *numbers), exact=True)


def _of_floats(function: Callable[..., object], routine: str, count: int = 1) -> Handler:
    """The handler of a function of one or two real numbers, from `math` or from NumPy."""

    def apply(cx: Translator, *args: Symbolic) -> Symbolic:
        numbers = _numbers(cx, function.__name__, *args)
        type = promotion.real_type(cx, *numbers).type
        if function is not getattr(math, function.__name__, None):
            return _run(cx, routine, type, *numbers)
        return _on_host(cx, function, numbers) or _as_python(cx, _run(cx, routine, type, *numbers), numbers)

    return (lambda cx, x, /: apply(cx, x)) if count == 1 else (lambda cx, x, y, /: apply(cx, x, y))


def _numpy_ldexp(cx: Translator, x: Symbolic, i: Symbolic, /) -> Symbolic:
    (number,), (exponent,) = _numbers(cx, "ldexp", x), _integers(cx, "ldexp", i)
    (operand,) = _typed(cx, promotion.real_type(cx, number).type, number)
    return call_routine(cx, "floats.ldexp", operand, SymbolicNumber(exponent), exact=True)


def _ldexp(cx: Translator, x: Symbolic, i: Symbolic, /) -> Symbolic:
    numbers = _numbers(cx, "ldexp", x)
    folded = _on_host(cx, math.ldexp, numbers + _integers(cx, "ldexp", i))
    return folded or _as_python(cx, _numpy_ldexp(cx, x, i), numbers)


def fma(cx: Translator, x: Symbolic, y: Symbolic, z: Symbolic, /) -> Symbolic:
    """The handler of `math.fma`, which Python has from 3.13."""
    numbers = _numbers(cx, "fma", x, y, z)
    common = promotion.real_type(cx, *numbers[:2])
    type = promotion.real_type(cx, Scalar(ir.Const(0, common.type), common.weak), numbers[2]).type
    if Opcode.FMA not in cx.target.operations:
        return _as_python(cx, _run(cx, "floats.fma", type, *numbers), numbers)
    fused = cx.op(Opcode.FMA, *[coerce(cx, number, type) for number in numbers])
    return _as_python(cx, SymbolicNumber(Scalar(fused, False)), numbers)


def _isclose(
    cx: Translator, a: Symbolic, b: Symbolic, *, rel_tol: Symbolic = _REL_TOL, abs_tol: Symbolic = ZERO
) -> Symbolic:
    numbers = _numbers(cx, "isclose", a, b, rel_tol, abs_tol)
    operands = [SymbolicNumber(promotion.to_python_float(cx, number)) for number in numbers]
    return call_routine(cx, "floats.isclose", *operands, exact=True)


def _numpy_isclose(
    cx: Translator,
    a: Symbolic,
    b: Symbolic,
    rtol: Symbolic = _RTOL,
    atol: Symbolic = _ATOL,
    equal_nan: Symbolic = _FALSE,
) -> Symbolic:
    operands = [operator_dispatch.binary(cx, Operation("*"), x, SymbolicNumber(1.0)) for x in (a, b)]
    return call_routine(cx, "floats.isclose_to", *operands, rtol, atol, equal_nan, exact=True)


def _nan_to_num(
    cx: Translator,
    x: Symbolic,
    copy: Symbolic = _ONE,
    nan: Symbolic = ZERO,
    posinf: Symbolic = NONE,
    neginf: Symbolic = NONE,
) -> Symbolic:
    if copy.constant_integer() != 1:
        message = "in a kernel, `nan_to_num` cannot change its argument"
        raise cx.error(code="bad-call", message=message, hint="leave out `copy`, and store the result")
    (number,) = _numbers(cx, "nan_to_num", x)
    if not (type := type_of(cx, number)).is_float:
        return SymbolicNumber(promotion.to_numpy(cx, number))
    largest = float(np.finfo(type.dtype).max)
    given = [SymbolicNumber(end) if arg.host is None else arg for arg, end in ((posinf, largest), (neginf, -largest))]
    return _run(cx, "floats.nan_to_num", type, number, *_numbers(cx, "nan_to_num", nan, *given))


def _dist(cx: Translator, p: Symbolic, q: Symbolic, /) -> Symbolic:
    first, second = collect(cx, p), collect(cx, q)
    if len(first) != len(second):
        message = f"`dist` needs points of one length, not of {len(first)} and {len(second)}"
        raise cx.error(code="bad-shape", message=message)
    gaps = []
    for pair in zip(first, second, strict=True):
        numbers = _numbers(cx, "dist", *pair)
        reals = [x if type_of(cx, x).is_float else promotion.to_python_float(cx, x) for x in numbers]
        gaps.append(arithmetic.binary(cx, "-", reals[0], reals[1]))
    return SymbolicNumber(maths_functions.FUNCTIONS[math.hypot](cx, *(gaps or [0.0])))


def _of_integers(function: Callable[..., int]) -> Handler:
    """The handler of `math.gcd` or `math.lcm`, which take any number of integers."""
    name = function.__name__

    def apply(cx: Translator, *args: Symbolic) -> Symbolic:
        numbers = _integers(cx, name, *args)
        if folded := _on_host(cx, function, numbers):
            return folded
        sizes = [arithmetic.absolute(cx, _widened(cx, number).as_number(cx)) for number in numbers]
        first, *rest = _typed(cx, _unsigned(cx.int_type), *sizes)
        result = functools.reduce(functools.partial(call_routine, cx, f"integers.{name}"), rest, first)
        return _as_python(cx, result)

    return apply


def _widened(cx: Translator, number: Number) -> Symbolic:
    """An integer in a type that is as wide as a Python int, and is unsigned only if its value may need that."""
    highest = type_of(cx, number).highest if isinstance(number, Scalar) else number
    return _typed(cx, _unsigned(cx.int_type) if highest > cx.int_type.highest else cx.int_type, number)[0]


def _unsigned(type: Type) -> Type:
    return Type.U32 if type.bits == 32 else Type.U64


def _of_numpy_integers(name: str) -> Handler:
    def apply(cx: Translator, a: Symbolic, b: Symbolic, /) -> Symbolic:
        x, y = _integers(cx, name, a, b)
        return _run(cx, f"integers.{name}", promotion.promote(cx, x, y).type, x, y)

    return apply


def _isqrt(cx: Translator, n: Symbolic, /) -> Symbolic:
    numbers = _integers(cx, "isqrt", n)
    type = promotion.arithmetic_type(cx, numbers[0]).type
    real = HostObject(np.float64 if type.bits == 64 and cx.supports(Type.F64) else np.float32)
    folded = _on_host(cx, math.isqrt, numbers)
    return folded or _as_python(cx, call_routine(cx, "integers.isqrt", *_typed(cx, type, *numbers), real))


def _pow(cx: Translator, base: Symbolic, exp: Symbolic, mod: Symbolic = NONE) -> Symbolic:
    if mod.host is None:
        return operator_dispatch.binary(cx, Operation("**"), base, exp)
    numbers = _integers(cx, "pow", base, exp, mod)
    if folded := _on_host(cx, pow, numbers):
        return folded
    return _as_python(cx, call_routine(cx, "integers.modular_power", *[_widened(cx, number) for number in numbers]))


def _look_up(cx: Translator, entries: Sequence[float], type: Type, position: Number) -> Number:
    """The entry at the magnitude of a position, or the last one if there are too few."""
    last = len(entries) - 1
    if (known := constant_integer(position)) is not None:
        return Scalar(ir.Const(entries[min(abs(known), last)], type), False)
    clamped = maths_functions.FUNCTIONS[np.clip](cx, position, -last, last)
    index = coerce(cx, arithmetic.absolute(cx, clamped), cx.int_type)
    data = np.array(entries, type.dtype.newbyteorder("<")).tobytes()
    return Scalar(cx.load(cx.table(type, data, "powers of ten"), index), False)


def _to_digits(cx: Translator, x: Number, digits: Number, is_numpy: bool) -> Symbolic:
    """A number rounded to some decimal digits, as a NumPy scalar. Python and NumPy differ on ties of floats."""
    type = promotion.arithmetic_type(cx, x).type
    (operand,) = _typed(cx, type, x)
    if type.is_integer:
        unsigned = _unsigned(type)
        units = [10**power for power in range(len(str(unsigned.highest)))]
        unit = _look_up(cx, [*units, 0], unsigned, digits)
        rounded = call_routine(cx, "integers.round_to_multiple", operand, SymbolicNumber(unit))
        is_coarse = comparison.compare(cx, "<", digits, 0)
        chosen = cx.select(is_coarse, coerce(cx, rounded.as_number(cx), type), coerce(cx, x, type))
        return SymbolicNumber(Scalar(chosen, False))
    powers = [float(10**power) for power in range(39 if type is Type.F32 else 309)]
    if is_numpy:  # which multiplies them out, and so rounds them otherwise
        powers = np.cumprod([1.0] + [10.0] * (len(powers) - 1)).tolist()
    power = SymbolicNumber(_look_up(cx, [*powers, math.inf], type, digits))
    routine = "floats.round_scaled" if is_numpy else "floats.round_decimal"
    return call_routine(cx, routine, operand, SymbolicNumber(digits), power, exact=True)


def _round(cx: Translator, number: Symbolic, ndigits: Symbolic = NONE) -> Symbolic:
    (x,) = _numbers(cx, "round", number)
    if ndigits.host is None:
        return SymbolicNumber(promotion.to_python_int(cx, maths_functions.rounded(cx, Opcode.RINT, x)))
    (digits,) = _integers(cx, "round", ndigits)
    if not number_type(cx, x).weak:
        return _to_digits(cx, x, digits, is_numpy=True)
    return _on_host(cx, round, [x, digits]) or _as_python(cx, _to_digits(cx, x, digits, is_numpy=False))


def _numpy_round(cx: Translator, a: Symbolic, decimals: Symbolic = ZERO) -> Symbolic:
    (x,), (digits,) = _numbers(cx, "round", a), _integers(cx, "round", decimals)
    if constant_integer(digits) == 0:
        return SymbolicNumber(promotion.to_numpy(cx, maths_functions.rounded(cx, Opcode.RINT, x)))
    return _to_digits(cx, x, digits, is_numpy=True)


FUNCTIONS: dict[object, Handler] = {
    math.gamma: _of_floats(math.gamma, "gamma.gamma"),
    math.lgamma: _of_floats(math.lgamma, "gamma.lgamma"),
    **{f: _of_floats(f, f"floats.{f.__name__}") for f in (math.frexp, np.frexp, math.modf, np.modf, np.sinc)},
    **{
        f: _of_floats(f, f"floats.{f.__name__}", 2)
        for f in (math.remainder, math.nextafter, np.nextafter, np.logaddexp, np.logaddexp2, np.heaviside)
    },
    math.ldexp: _ldexp,
    np.ldexp: _numpy_ldexp,
    **({math.fma: fma} if hasattr(math, "fma") else {}),
    math.isclose: _isclose,
    np.isclose: _numpy_isclose,
    np.nan_to_num: _nan_to_num,
    math.dist: _dist,
    math.gcd: _of_integers(math.gcd),
    math.lcm: _of_integers(math.lcm),
    np.gcd: _of_numpy_integers("gcd"),
    np.lcm: _of_numpy_integers("lcm"),
    math.isqrt: _isqrt,
    pow: _pow,
    round: _round,
    np.round: _numpy_round,
    np.around: _numpy_round,
}
"""The handler of each function."""
