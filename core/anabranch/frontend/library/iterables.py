"""The handlers of the functions that make ranges, iterators, tuples and lists."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from types import FunctionType

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.control import iterators
from anabranch.frontend.control.iteration import Iterator, collect, require_iterable
from anabranch.frontend.control.range_values import SymbolicRange
from anabranch.frontend.numbers.promotion import require_integer
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_EMPTY = SymbolicTuple(())
_ONE = SymbolicNumber(1)


def option(cx: Translator, value: Symbolic, name: str) -> bool:
    """The truth of a keyword argument that must be known while compiling."""
    truth = value.truth(cx)
    return bool(truth.value if isinstance(truth, ir.Const) else cx.extent(value, f"`{name}`"))


def _operand(cx: Translator, iterable: Symbolic) -> Symbolic:
    return require_iterable(cx, iterable).kept(cx)


def _refuse_twice(cx: Translator, name: str, iterables: Sequence[Symbolic]) -> None:
    for iterable in iterables:
        if isinstance(iterable, Iterator) and iterables.count(iterable) > 1:
            message = f"`{name}` cannot take {iterable.describe()} twice in a kernel"
            raise cx.error(code="bad-operand", message=message, hint="use slices, as in `zip(a[::2], a[1::2])`")


def _enumerate(cx: Translator, iterable: Symbolic, start: Symbolic = ZERO) -> Symbolic:
    role = "the start of `enumerate`"
    first = SymbolicNumber(require_integer(cx, start.as_number(cx, role), role))
    return iterators.Enumeration(cx, enumerate, _operand(cx, iterable), first)


def _zip(cx: Translator, /, *iterables: Symbolic, strict: Symbolic = ZERO) -> Symbolic:
    _refuse_twice(cx, "zip", iterables)
    zipped = iterators.Zip(cx, zip, *[_operand(cx, iterable) for iterable in iterables])
    zipped.strict = option(cx, strict, "strict")
    return zipped


def _reversed(cx: Translator, sequence: Symbolic, /) -> Symbolic:
    if isinstance(sequence, Iterator):
        message = f"`reversed` needs a sequence, not {sequence.describe()}"
        hint = "reverse what it goes through, as in `zip(reversed(a), reversed(b))`, or write `reversed(list(x))`"
        raise cx.error(code="bad-operand", message=message, hint=hint)
    if issubclass(sequence.python_class, tuple):  # its `__iter__` plays no part
        sequence = SymbolicTuple(sequence.parts or ())
    return iterators.Reversal(cx, reversed, _operand(cx, sequence))


def _map(cx: Translator, function: Symbolic, first: Symbolic, /, *rest: Symbolic) -> Symbolic:
    if rest:
        return iterators.StarApplication(cx, map, _zip(cx, first, *rest), function)
    return iterators.Application(cx, map, _operand(cx, first), function)


def _filter(cx: Translator, function: Symbolic, iterable: Symbolic, /) -> Symbolic:
    return iterators.Selection(cx, filter, _operand(cx, iterable), function)


def _product(cx: Translator, /, *iterables: Symbolic, repeat: Symbolic = _ONE) -> Symbolic:
    def is_steady(value: Symbolic) -> bool:
        """Whether it gives the same items each time. Python's `product` copies its arguments, in case they do not."""
        if isinstance(value, iterators.Enumeration | iterators.Zip | iterators.Reversal | iterators.Product):
            return all(map(is_steady, value.operands))
        if value.python_class is np.ndarray:
            return iterators.Copied(cx.site) not in cx.lessons
        return isinstance(value, SymbolicRange | SymbolicNumber) or value.python_class is tuple

    given = [_operand(cx, iterable) for iterable in iterables]
    _refuse_twice(cx, "product", given)
    operands = [operand if is_steady(operand) else SymbolicTuple(collect(cx, operand)) for operand in given]
    times = cx.extent(repeat, "`repeat`")
    if not 0 <= times <= limits.NESTING:
        raise cx.error(code="bad-call", message=f"`repeat` must be from 0 to {limits.NESTING}")
    return iterators.Product(cx, itertools.product, *operands * times)


def _ndindex(cx: Translator, /, *shape: Symbolic) -> Symbolic:
    extents = collect(cx, shape[0]) if len(shape) == 1 and not shape[0].is_number else shape
    spans = [SymbolicRange.new(cx, extent) for extent in extents]
    if cx.checked:
        cx.frames[-1].invoke(_require_shape, [SymbolicTuple(extents)])
    return iterators.Product(cx, np.ndindex, *spans)


def _require_shape(shape: Sequence[int]) -> None:
    for extent in shape:
        if extent < 0:
            raise ValueError("an extent of np.ndindex is negative")


def _ndenumerate(cx: Translator, arr: Symbolic) -> Symbolic:
    array = (arr if arr.python_class is np.ndarray else cx.frames[-1].invoke(np.array, [arr])).kept(cx)
    spans = [SymbolicRange.new(cx, extent) for extent in array.attribute(cx, "shape", "shape").parts or ()]
    return iterators.IndexedElements(cx, np.ndenumerate, iterators.Product(cx, np.ndindex, *spans), array)


def _choices(function: type, cx: Translator, iterable: Symbolic, r: Symbolic = NONE) -> Symbolic:
    """The handler of `itertools.combinations` and its kin, which are worked out while compiling."""
    items = collect(cx, iterable)
    try:
        chosen = function(items, None if r.host is None else cx.extent(r, "`r`"))
    except (TypeError, ValueError, OverflowError, MemoryError):
        raise cx.error(code="bad-call", message=f"`{function.__name__}` needs an `r` that is not negative") from None
    tuples = [SymbolicTuple(choice) for choice in itertools.islice(chosen, limits.STEPS + 1)]
    cx.expect_steps(len(tuples))
    return iterators.Elements(cx, function, SymbolicTuple(tuples))


FUNCTIONS: dict[object, Handler] = {
    range: lambda cx, /, *limits: SymbolicRange.new(cx, *limits),
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    map: _map,
    filter: _filter,
    tuple: lambda cx, iterable=_EMPTY, /: SymbolicTuple(collect(cx, iterable)),
    list: lambda cx, iterable=_EMPTY, /: SymbolicList.new(cx, collect(cx, iterable)),
    itertools.product: _product,
    itertools.combinations: functools.partial(_choices, itertools.combinations),
    itertools.permutations: functools.partial(_choices, itertools.permutations),
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
}

_OF_NUMBA: dict[str, object] = {"prange": range, "pndindex": np.ndindex, "literal_unroll": tuple}


def plain_equivalent(callee: object) -> object:
    """The function that one of Numba's ways to loop is in plain Python, or None for any other callee."""
    if isinstance(callee, type | FunctionType) and str(callee.__module__).partition(".")[0] == "numba":
        return _OF_NUMBA.get(callee.__name__)
    return None
