"""Finds the handler of a function that is part of the kernel language, and runs it.

Most kernels call only builtins and maths functions. The other handlers are imported when a kernel first needs them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from types import FunctionType, MethodDescriptorType

import numpy as np

from anabranch.frontend.library import constructors, kernel_intrinsics, maths_functions, python_builtins, type_queries
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.numbers.representation import Number
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import Handler, run_handler
from anabranch.frontend.values.ndarrays.ndarray import is_array_like
from anabranch.frontend.values.scalars.complex_values import SymbolicComplex
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, cast, number_value
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator

_HANDLERS = {
    **python_builtins.FUNCTIONS,
    **kernel_intrinsics.FUNCTIONS,
    **constructors.FUNCTIONS,
    **type_queries.FUNCTIONS,
}

# Keyed by identity, because a callee need not be hashable.
_ON_VALUES = {id(callee): handler for callee, handler in _HANDLERS.items()}
_ON_NUMBERS = {id(callee): handler for callee, handler in maths_functions.FUNCTIONS.items()}
_SPACES = {id(callee): space for callee, space in kernel_intrinsics.SPACES.items()}
_ABOUT_DTYPES = {id(callee): callee for callee in python_builtins.ABOUT_DTYPES}


def _seldom_used() -> Iterator[Mapping[object, Handler]]:
    """The other tables of handlers, each imported as it is reached."""
    from anabranch.frontend.library import list_methods, number_functions

    yield from (list_methods.FUNCTIONS, number_functions.FUNCTIONS)
    from anabranch.frontend.library import atomics

    yield atomics.FUNCTIONS
    from anabranch.frontend.arrays import creation, products, reductions, searching, stores, subscripts, views

    yield from (module.FUNCTIONS for module in (creation, products, reductions, searching, stores, subscripts, views))
    from anabranch.frontend.library import complex_functions, linear_algebra

    yield from (complex_functions.FUNCTIONS, linear_algebra.FUNCTIONS)


def language_functions() -> tuple[object, ...]:
    """Every function that has a handler."""
    tables = _HANDLERS, *_seldom_used(), python_builtins.ABOUT_DTYPES, kernel_intrinsics.SPACES
    return (*(function for table in tables for function in table), *maths_functions.FUNCTIONS)


def call(
    cx: Translator, callee: object, args: list[Symbolic], named: Named, site: Hashable, destination: str | None
) -> Symbolic | None:
    """The result of a function or a class of the language, or None for any other callee.

    `site` tells this call from others, and `destination` is the variable that gets its result.
    """
    if (result := _call_overload(cx, callee, args, named)) is not None:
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
    if _may_be_seldom_used(callee) and (handler := _seldom_used_handler(callee)):
        return run_handler(cx, callee, handler, args, named)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        user_classes.warn_if_defined(cx, callee, ("__new__", *user_classes.NUMBER_METHODS), "call NumPy's own type")
        return run_handler(cx, callee, cast, [HostObject(callee), *args], named)
    return constructors.construct(cx, callee, args, named) if isinstance(callee, type) else None


def _call_overload(cx: Translator, callee: object, args: list[Symbolic], named: Named) -> Symbolic | None:
    """The result of a function of real numbers, if it is given arrays or complex numbers."""
    given = (*args, *named.values())
    if any(map(is_array_like, given)) or isinstance(callee, MethodDescriptorType):
        from anabranch.frontend.arrays import elementwise

        if (result := elementwise.call_on_arrays(cx, callee, args, named)) is not None:
            return result
    if any(isinstance(arg, SymbolicComplex) for arg in given):
        from anabranch.frontend.library import complex_functions

        return complex_functions.call(cx, callee, args, named)
    return None


def _may_be_seldom_used(callee: object) -> bool:
    """Whether the other tables are worth importing for a callee: not for a helper, a user's class or a real dtype."""
    if isinstance(callee, FunctionType):
        return str(callee.__globals__.get("__name__")).partition(".")[0] in ("anabranch", "numpy")
    return not isinstance(callee, type) or issubclass(callee, complex | np.complexfloating)


def _seldom_used_handler(callee: object) -> Handler | None:
    for table in _seldom_used():
        _ON_VALUES.update({id(function): handler for function, handler in table.items()})
        if id(callee) in _ON_VALUES:
            return _ON_VALUES[id(callee)]
    return None


def _as_number(cx: Translator, callee: object, arg: Symbolic, may_be_optional: bool) -> Number | None:
    """An argument of a maths function. Only `np.clip` and `round` take None."""
    if isinstance(arg, SymbolicNumber):
        return arg.number
    if arg.host is None and may_be_optional and (callee is np.clip or callee is round):
        return None
    return arg.as_number(cx, describe_object(callee))
