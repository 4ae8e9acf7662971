"""Finds the handler of a function that is part of the kernel language, and runs it."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from anabranch.frontend import arrays
from anabranch.frontend.library import (
    atomics,
    complex_functions,
    constructors,
    kernel_intrinsics,
    linear_algebra,
    maths_functions,
    number_functions,
    python_builtins,
    type_queries,
)
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.numbers.representation import Number
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import run_handler
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, cast, number_value
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator

_HANDLERS = {
    **arrays.FUNCTIONS,
    **python_builtins.FUNCTIONS,
    **kernel_intrinsics.FUNCTIONS,
    **atomics.FUNCTIONS,
    **constructors.FUNCTIONS,
    **type_queries.FUNCTIONS,
    **complex_functions.FUNCTIONS,
    **number_functions.FUNCTIONS,
    **linear_algebra.FUNCTIONS,
}

LANGUAGE_FUNCTIONS = (
    *_HANDLERS,
    *python_builtins.ABOUT_DTYPES,
    *kernel_intrinsics.SPACES,
    *maths_functions.FUNCTIONS,
)
"""Every function that has a handler."""

# Keyed by identity, because a callee need not be hashable.
_ON_VALUES = {id(callee): handler for callee, handler in _HANDLERS.items()}
_ON_NUMBERS = {id(callee): handler for callee, handler in maths_functions.FUNCTIONS.items()}
_SPACES = {id(callee): space for callee, space in kernel_intrinsics.SPACES.items()}
_ABOUT_DTYPES = {id(callee): callee for callee in python_builtins.ABOUT_DTYPES}


def call(
    cx: Translator, callee: object, args: list[Symbolic], named: Named, site: Hashable, destination: str | None
) -> Symbolic | None:
    """The result of a function or a class of the language, or None for any other callee.

    `site` tells this call from others, and `destination` is the variable that gets its result.
    """
    if (result := arrays.call_on_arrays(cx, callee, args, named)) is not None:
        return result
    if (result := complex_functions.call(cx, callee, args, named)) is not None:
        return result
    if handler := _ON_VALUES.get(id(callee)):
        return run_handler(cx, callee, handler, args, named)
    if on_numbers := _ON_NUMBERS.get(id(callee)):
        numbers = [_as_number(cx, callee, arg, position > 0) for position, arg in enumerate(args)]
        options = {name: _as_number(cx, callee, arg, True) for name, arg in named.items()}
        return number_value(run_handler(cx, callee, on_numbers, numbers, options))
    if space := _SPACES.get(id(callee)):
        allocate = kernel_intrinsics.allocator(space, site, destination or f"{space} array")
        return run_handler(cx, callee, allocate, args, named)
    if id(callee) in _ABOUT_DTYPES:
        return python_builtins.ask_about_dtypes(cx, _ABOUT_DTYPES[id(callee)], args, named)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        user_classes.warn_if_defined(cx, callee, ("__new__", *user_classes.NUMBER_METHODS), "call NumPy's own type")
        return run_handler(cx, callee, cast, [HostObject(callee), *args], named)
    return constructors.construct(cx, callee, args, named) if isinstance(callee, type) else None


def _as_number(cx: Translator, callee: object, arg: Symbolic, may_be_optional: bool) -> Number | None:
    """An argument of a maths function. Only `np.clip` and `round` take None."""
    if isinstance(arg, SymbolicNumber):
        return arg.number
    if arg.host is None and may_be_optional and (callee is np.clip or callee is round):
        return None
    return arg.as_number(cx, describe_object(callee))
