"""Python's builtins, and the functions that spell an operator. Each handler takes the context and things."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sized

import numpy as np

from anabranch.frontend.library.maths_functions import Handler
from anabranch.frontend.memory.indexing import as_number
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers import arithmetic, comparison, promotion
from anabranch.frontend.values import operator_dispatch, tuple_values
from anabranch.frontend.values.symbolic import Number, Scalar, Thing, View, describe, plain, scalar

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
_UNARY: dict[Callable[[Context, Number], Number], tuple[object, object]] = {
    arithmetic.negative: (operator.neg, np.negative),
    arithmetic.positive: (operator.pos, np.positive),
    arithmetic.invert: (operator.invert, np.invert),
    arithmetic.absolute: (operator.abs, np.absolute),
}


def cast(cx: Context, dtype: Thing, x: Thing = 0, /) -> Number:
    return promotion.cast(cx, as_number(cx, x, "a cast"), promotion.element_type(cx, dtype))


def view(cx: Context, number: Number, /, dtype: Thing) -> Number:
    value, type = promotion.value_of(cx, number), promotion.element_type(cx, dtype)
    if type.bits != value.type.bits or type.bits < 32:
        raise cx.error(
            code="bad-operand",
            message=f"{describe(number)} cannot be viewed as {type.value}: both must have 32 bits, or both 64",
            hint="cast it first, as in `np.float32(x).view(np.uint32)`",
        )
    return scalar(cx.bitcast(value, cx.require(type)), weak=False)


def item(cx: Context, number: Number, /) -> Number:
    if promotion.kind_of(cx, number).weak:
        return number
    is_float = promotion.type_of(cx, number).is_float
    return promotion.to_python_float(cx, number) if is_float else promotion.to_python_int(cx, number)


METHODS: dict[str, Handler] = {
    "view": view,
    "astype": lambda cx, number, /, dtype: cast(cx, dtype, number),
    "item": item,
}
"""What a number has."""


def _len(cx: Context, thing: Thing, /) -> Thing:
    if isinstance(thing, tuple):
        return len(thing)
    if isinstance(thing, View) and thing.ndim:
        return thing.shape[0]
    if isinstance(thing, Sized):
        hint = "make it a tuple or a NumPy array, which a kernel can use as a constant table"
        raise cx.error(code="bad-operand", message=f"{describe(thing)} cannot be used in a kernel", hint=hint)
    raise cx.error(code="bad-operand", message=f"{describe(thing)} has no length")


def _extreme(name: str, symbol: str) -> Handler:
    def extreme(cx: Context, first: Thing, /, *rest: Thing) -> Number:
        things = (first, *rest) if rest else tuple_values.iterated(cx, first)
        if not isinstance(things, tuple) or not things:
            raise cx.error(
                code="bad-operand",
                message=f"`{name}` needs several numbers or a tuple of them, not {describe(first)}",
                hint=f"loop over the elements, or call ab.algorithms.{name} outside the kernel",
            )
        numbers = [as_number(cx, thing, f"`{name}`") for thing in things]
        for number in numbers:
            user_classes.note_choice(cx, number)
        return functools.reduce(functools.partial(comparison.extreme, cx, symbol), numbers)

    return extreme


def _divmod(cx: Context, a: Thing, b: Thing, /) -> Thing:
    if (result := user_classes.operate(cx, "divmod", a, b)) is not MISSING:
        return result
    a, b = as_number(cx, a, "`divmod`"), as_number(cx, b, "`divmod`")
    return arithmetic.binary(cx, "//", a, b), arithmetic.binary(cx, "%", a, b)


def _numpy_divmod(cx: Context, a: Thing, b: Thing, /) -> tuple[Number, ...]:
    a, b = (plain(as_number(cx, thing, "`divmod`")) for thing in (a, b))
    return tuple([promotion.to_numpy(cx, part) for part in _divmod(cx, a, b)])


def _float(cx: Context, x: Thing = 0.0, /) -> Number:
    if not isinstance(x, str):
        return promotion.to_python_float(cx, as_number(cx, x, "`float`"))
    try:
        return float(x)
    except ValueError:
        raise cx.error(code="bad-operand", message=f"{x!r} is not a float") from None


def _as_numpy(handler: Handler) -> Handler:
    """The ufunc that does what an operator does. Python numbers alone give a NumPy scalar too."""

    @functools.wraps(handler)
    def ufunc(cx: Context, *things: Thing) -> Thing:
        numbers = [plain(as_number(cx, thing, "a NumPy function")) for thing in things]
        result = handler(cx, *numbers)
        return result if isinstance(result, Scalar) and not result.weak else promotion.to_numpy(cx, result)

    return ufunc


def _binary(symbol: str) -> Handler:
    return lambda cx, a, b, /: operator_dispatch.binary(cx, symbol, a, b)


def _comparison(symbol: str) -> Handler:
    return lambda cx, a, b, /: operator_dispatch.compare(cx, symbol, a, b)


def _unary(operation: Callable[[Context, Number], Number]) -> Handler:
    return lambda cx, x, /: operation(cx, as_number(cx, x))


def _operator_functions() -> dict[object, Handler]:
    pairs = [
        *[(_binary(symbol), names) for symbol, names in _ARITHMETIC.items()],
        *[(_comparison(symbol), names) for symbol, names in _COMPARISONS.items()],
        *[(_unary(operation), names) for operation, names in _UNARY.items()],
    ]
    return {
        **{python: handler for handler, (python, _) in pairs},
        **{ufunc: _as_numpy(handler) for handler, (_, ufunc) in pairs},
    }


FUNCTIONS: dict[object, Handler] = {
    **_operator_functions(),
    operator.not_: lambda cx, x, /: scalar(cx.not_(operator_dispatch.truth(cx, x))),
    len: _len,
    abs: _unary(arithmetic.absolute),
    min: _extreme("min", "<"),
    max: _extreme("max", ">"),
    pow: lambda cx, base, exp: operator_dispatch.binary(cx, "**", base, exp),
    divmod: _divmod,
    np.divmod: _numpy_divmod,
    int: lambda cx, x=0, /: promotion.to_python_int(cx, as_number(cx, x, "`int`")),
    float: _float,
    bool: lambda cx, x=False, /: scalar(operator_dispatch.truth(cx, x)),
}

SPECIAL_METHODS: dict[object, str] = {
    function: f"__{function.__name__}__"
    for functions in (
        (abs, len, int, float, round),
        (math.floor, math.ceil, math.trunc),
        (operator.abs, operator.neg, operator.pos, operator.invert),
    )
    for function in functions
}
"""The method to which a function leaves the work, if its first argument has one of its own."""

ABOUT_DTYPES = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.result_type, np.promote_types)
"""Functions that are called while compiling."""
