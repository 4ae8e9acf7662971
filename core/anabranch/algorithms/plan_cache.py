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
from anabranch.runtime.arrays.views import View
from anabranch.runtime.handles.devices import resolve
from anabranch.runtime.scheduling.current import innermost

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
    cache = _PlanCache(algorithm)
    plans = cache.plans

    @functools.wraps(algorithm)
    def call(*args: Any, **options: Any) -> Array:
        if innermost().flow is not None:  # A recording must see each scratch array made.
            return algorithm(*args, **options)
        arrays: list[Any] = []
        parts: list[Any] = [*options]
        context = None
        for value in (*args, *options.values()) if options else args:
            kind = type(value)
            if kind is Array:
                view = view_of(value)
                arrays.append(value)
                context = view.storage.context
                parts += id(view.signature), view.shape, view.strides
            elif kind in _PLAIN:
                parts += kind, value
            elif kind is np.ndarray:
                arrays.append(value)
                parts += kind, value.dtype, value.shape, value.strides
            elif (part := _key_of(value)) is not None:
                parts += kind, part
            else:
                return algorithm(*args, **options)
        context = context or resolve(None)
        key = (id(context), *parts)  # An identity may come to be another's, but a plan checks the device.
        if (plan := plans.get(key)) is not None and (result := plan(context, *arrays)) is not None:
            return result
        if all(type(each) is Array for each in arrays):
            result = algorithm(*args, **options)
            cache.count(key, args, options, arrays, on_host=False)
            return result
        if len(args) <= cache.data or type(args[cache.data]) is not np.ndarray:
            return algorithm(*args, **options)
        with Call(algorithm.__name__, *args, *options.values(), out=cache.out_of(args, options)) as importing:
            args = (*args[: cache.data], array := importing.input(args[cache.data]), *args[cache.data + 1 :])
            result = call(*args, **options)
            if len(arrays) == 1 and _is_borrowed(view_of(array), arrays[0]):
                cache.count(key, args, options, [array], on_host=True)
            return result

    return cast(Algorithm, call)


class _PlanCache:
    """The plans of one algorithm, and how often each signature has come without one that took it."""

    def __init__(self, algorithm: Callable[..., Array]) -> None:
        self.algorithm = algorithm
        self.plans: dict[Hashable, Plan] = {}
        self._sightings: dict[Hashable, int] = {}
        self._names = list(inspect.signature(algorithm).parameters)
        self.data = self._names.index("a" if "a" in self._names else "x")
        """The position of the main input."""

    def out_of(self, args: tuple[Any, ...], options: dict[str, Any]) -> object:
        return (dict(zip(self._names, args, strict=False)) | options).get("out")

    def count(self, key: Hashable, args: Any, options: dict[str, Any], arrays: list[Array], on_host: bool) -> None:
        """Note a call that has succeeded without a plan, and make one if it is time."""
        for table in (self.plans, self._sightings):
            if len(table) >= _KEPT and key not in table:
                table.clear()
        if not _can_plan(given := list(map(view_of, arrays))):
            return
        self._sightings[key] = seen = self._sightings.get(key, 0) + 1
        run = functools.partial(_call_with, self.algorithm, args, options)
        if seen == _CALLS_BEFORE_PLAN and (plan := make_plan(run, given, on_host)) is not None:
            self.plans[key] = plan
            self._sightings.pop(key, None)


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


def _is_borrowed(view: View, host: object) -> bool:
    """Whether a view is of memory that was borrowed for it alone."""
    return view.signature.foreign and view.span[0].owner is host


def _can_plan(given: list[View]) -> bool:
    """Whether the arrays are small, and apart. The checking mode must see each launch, so it gets no plans."""
    return (
        bool(given)
        and all(0 < view.size <= _LARGEST and not view.signature.wide for view in given)
        and len({view.span[0] for view in given}) == len(given)
        and not any(views.overlap(view, other) for at, view in enumerate(given) for other in given[:at])
        and not settings.current().check
    )


def _call_with(algorithm: Callable[..., Array], args: Any, options: dict[str, Any], arrays: Sequence[Array]) -> Array:
    """Make a call again, with these arrays in place of its own."""
    others = iter(arrays)
    args = [next(others) if type(each) is Array else each for each in args]
    return algorithm(*args, **{name: next(others) if type(each) is Array else each for name, each in options.items()})
