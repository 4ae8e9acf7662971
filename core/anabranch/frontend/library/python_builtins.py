"""Python's builtins, and the functions of `operator` and NumPy that spell an operator."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable

import numpy as np

from anabranch import dtypes
from anabranch.frontend.library import folds, iterables
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.numbers import arithmetic, promotion
from anabranch.frontend.numbers.representation import Number, Scalar, plain
from anabranch.frontend.values import instances, operator_dispatch
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.scalars.number_values import (
    ZERO,
    SymbolicNumber,
    bool_value,
    number_value,
    spelled_dtype,
)
from anabranch.frontend.values.symbolic import Named, Operation, Symbolic, Translator, lift

_ARITHMETIC = {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "//": (operator.floordiv, np.floor_divide),
    "%": (operator.mod, np.remainder),
    "**": (operator.pow, np.power),
    "<<": (operator.lshift, np.left_shift),
    ">>": (operator.rshift, np.right_shift),
    "&": (operator.and_, np.bitwise_and),
    "|": (operator.or_, np.bitwise_or),
    "^": (operator.xor, np.bitwise_xor),
}
_COMPARISONS = {
    "==": (operator.eq, np.equal),
    "!=": (operator.ne, np.not_equal),
    "<": (operator.lt, np.less),
    "<=": (operator.le, np.less_equal),
    ">": (operator.gt, np.greater),
    ">=": (operator.ge, np.greater_equal),
}
_UNARY = {
    "-": (operator.neg, np.negative),
    "+": (operator.pos, np.positive),
    "~": (operator.invert, np.invert),
    "abs": (operator.abs, np.absolute),
}


def _quotient_and_remainder(cx: Translator, a: Number, b: Number) -> list[Number]:
    return [arithmetic.binary(cx, "//", a, b), arithmetic.binary(cx, "%", a, b)]


def _divmod(cx: Translator, a: Symbolic, b: Symbolic, /) -> Symbolic:
    if (result := instances.operate(cx, "divmod", a, b)) is not None:
        return result
    parts = _quotient_and_remainder(cx, a.as_number(cx, "`divmod`"), b.as_number(cx, "`divmod`"))
    return SymbolicTuple(map(number_value, parts))


def _numpy_divmod(cx: Translator, a: Symbolic, b: Symbolic, /) -> Symbolic:
    parts = _quotient_and_remainder(cx, plain(a.as_number(cx, "`divmod`")), plain(b.as_number(cx, "`divmod`")))
    return SymbolicTuple([SymbolicNumber(promotion.to_numpy(cx, part)) for part in parts])


def _len(cx: Translator, obj: Symbolic, /) -> Symbolic:
    return obj.length(cx)


def _bool(cx: Translator, x: Symbolic = ZERO, /) -> Symbolic:
    return bool_value(x.truth(cx))


def _not(cx: Translator, x: Symbolic, /) -> Symbolic:
    return bool_value(cx.not_(x.truth(cx)))


def _int(cx: Translator, x: Symbolic = ZERO, /) -> Symbolic:
    return SymbolicNumber(promotion.to_python_int(cx, x.as_number(cx, "`int`")))


def _float(cx: Translator, x: Symbolic = ZERO, /) -> Symbolic:
    if not isinstance(x.host, str):
        return SymbolicNumber(promotion.to_python_float(cx, x.as_number(cx, "`float`")))
    try:
        return SymbolicNumber(float(x.host))
    except ValueError:
        raise cx.error(code="bad-operand", message=f"{x.host!r} is not a float") from None


def _as_numpy(handler: Handler) -> Handler:
    """The handler of the ufunc that does what an operator does. Python numbers alone give a NumPy scalar too."""

    @functools.wraps(handler)
    def ufunc(cx: Translator, *args: Symbolic) -> Symbolic:
        numbers = [SymbolicNumber(plain(arg.as_number(cx, "a NumPy function"))) for arg in args]
        result = handler(cx, *numbers).as_number(cx)
        is_numpy = isinstance(result, Scalar) and not result.weak
        return SymbolicNumber(result if is_numpy else promotion.to_numpy(cx, result))

    return ufunc


def _binary(symbol: str) -> Handler:
    return lambda cx, a, b, /: operator_dispatch.binary(cx, Operation(symbol), a, b)


def _comparison(symbol: str) -> Handler:
    return lambda cx, a, b, /: operator_dispatch.compare(cx, symbol, a, b)


def _unary(symbol: str) -> Handler:
    return lambda cx, x, /: operator_dispatch.unary(cx, Operation(symbol), x, "this")


def _operator_functions() -> dict[object, Handler]:
    pairs = [
        *[(_binary(symbol), names) for symbol, names in _ARITHMETIC.items()],
        *[(_comparison(symbol), names) for symbol, names in _COMPARISONS.items()],
        *[(_unary(symbol), names) for symbol, names in _UNARY.items()],
    ]
    return {
        **{python: handler for handler, (python, _) in pairs},
        **{ufunc: _as_numpy(handler) for handler, (_, ufunc) in pairs},
    }


FUNCTIONS: dict[object, Handler] = {
    **_operator_functions(),
    **iterables.FUNCTIONS,
    **folds.FUNCTIONS,
    operator.not_: _not,
    len: _len,
    abs: _unary("abs"),
    divmod: _divmod,
    np.divmod: _numpy_divmod,
    int: _int,
    float: _float,
    bool: _bool,
}
"""The handler of each builtin."""

ABOUT_DTYPES = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.result_type, np.promote_types)
"""Functions of dtypes, which are called while compiling."""


def ask_about_dtypes(cx: Translator, function: Callable[..., object], args: list[Symbolic], named: Named) -> Symbolic:
    """The result of a function of `ABOUT_DTYPES`."""
    shown = describe_object(function)
    if named or not all(isinstance(arg.host, np.dtype | type | str) for arg in args):
        raise cx.error(code="bad-call", message=f"in a kernel, {shown} takes only dtypes, such as `x.dtype`")
    try:
        if function is np.finfo and len(args) == 1 and dtypes.is_bfloat16(spelled_dtype(cx, args[0])):
            function = importlib.import_module("ml_dtypes").finfo  # NumPy's own refuses it
        return lift(cx, function(*[arg.host for arg in args]), function.__name__)
    except (TypeError, ValueError) as error:
        raise cx.error(code="bad-call", message=f"wrong arguments for {shown}: {error}") from None
