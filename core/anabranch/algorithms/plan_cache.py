"""`planned`, which gives an algorithm a plan for each signature of its small calls that recurs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import Any, TypeVar, cast

import numpy as np

from anabranch.algorithms.calls import Call
from anabranch.algorithms.plans import Plan, make_plan
from anabranch.algorithms.user_functions import first_alike
from anabranch.codegen import settings
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import Array, view_of

Algorithm = TypeVar("Algorithm", bound=Callable[..., Array])

_LARGEST = 1 << 22
"""The most elements that are worth a plan. The kernels of a larger call outlast the choosing of them."""
_CALLS_BEFORE_PLAN = 3
"""A plan costs about as much to make as this many calls without it."""
_KEPT = 256
_PLAIN = frozenset({NoneType, bool, int, str, type, np.ufunc, BuiltinFunctionType})
"""The classes of which equal values mean the same."""


def planned(algorithm: Algorithm) -> Algorithm:
    """The algorithm, run from plans. What it submits must depend on its arrays' offsets only as addresses do."""
    plans: dict[Hashable, Plan] = {}
    sightings: dict[Hashable, int] = {}
    data = next(at for at, name in enumerate(inspect.signature(algorithm).parameters) if name in ("a", "x"))
    after_data = list(inspect.signature(algorithm).parameters)[data + 1 :]

    @functools.wraps(algorithm)
    def call(*args: Any, **options: Any) -> Array:
        arrays, parts = [], [*options]
        for value in (*args, *options.values()) if options else args:
            kind = type(value)
            if kind is Array:
                view = view_of(value)
                arrays.append(value)
                parts += id(view.signature), view.shape, view.strides
            elif kind in _PLAIN:
                parts += kind, value
            elif (part := _key_of(value)) is not None:
                parts += kind, part
            else:
                return call_on_host_data(args, options)
        if not arrays:
            return algorithm(*args, **options)
        key = (view_of(arrays[0]).storage.context.device, *parts)
        if (plan := plans.get(key)) is not None and (result := plan(*arrays)) is not None:
            return result
        result = algorithm(*args, **options)
        if _can_plan(arrays):
            count(key, functools.partial(_call_with, algorithm, args, options), arrays)
        return result

    def call_on_host_data(args: tuple[Any, ...], options: dict[str, Any]) -> Array:
        if len(args) <= data or type(args[data]) is not np.ndarray:
            return algorithm(*args, **options)
        out = dict(zip(after_data, args[data + 1 :], strict=False)).get("out", options.get("out"))
        with Call(algorithm.__name__, *args, *options.values(), out=out) as importing:
            return call(*args[:data], importing.input(args[data]), *args[data + 1 :], **options)

    def count(key: Hashable, run: Callable[[Sequence[Array]], Array], arrays: list[Array]) -> None:
        """Note a call that has had no plan, or a stale one, and make one if it is time."""
        for table in (plans, sightings):
            if len(table) >= _KEPT and key not in table:
                table.clear()
        sightings[key] = seen = sightings.get(key, 0) + 1
        if seen == _CALLS_BEFORE_PLAN and (plan := make_plan(run, list(map(view_of, arrays)))) is not None:
            plans[key] = plan
            sightings.pop(key, None)

    return cast(Algorithm, call)


def _key_of(value: Any) -> Hashable:
    """What stands for an argument in a signature, or None if a plan cannot tell when it has changed."""
    kind = type(value)
    if kind is tuple:
        return value if all(type(each) is int for each in value) else None
    if kind is FunctionType:
        return first_alike(value)
    if kind in (float, complex) or isinstance(value, np.number | np.bool_):
        return np.asarray(value).tobytes()  # 0.0 and -0.0 are equal, and a NaN is not.
    return (value,) if isinstance(value, np.dtype) else None


def _can_plan(arrays: list[Array]) -> bool:
    """Whether the arrays are small, and apart. The checking mode must see each launch, so it gets no plans."""
    given = list(map(view_of, arrays))
    return (
        all(0 < view.size <= _LARGEST and not view.signature.wide for view in given)
        and len({view.span[0] for view in given}) == len(given)
        and not any(views.overlap(view, other) for at, view in enumerate(given) for other in given[:at])
        and not settings.current().check
    )


def _call_with(algorithm: Callable[..., Array], args: Any, options: dict[str, Any], arrays: Sequence[Array]) -> Array:
    """Make a call again, with these arrays in place of its own."""
    others = iter(arrays)
    args = [next(others) if type(each) is Array else each for each in args]
    return algorithm(*args, **{name: next(others) if type(each) is Array else each for name, each in options.items()})
