"""Binds the arguments of a call to the parameters of a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType

from anabranch.frontend.control.variables import Variables
from anabranch.frontend.model.dependencies import is_library
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.methods import bind_arguments
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift
from anabranch.frontend.values.unreadable import Keywords


def bind(cx: Translator, function: FunctionType, args: list[Symbolic], named: Named, shown: object = None) -> Variables:
    """The value of each parameter, in order. An error names `shown`, if it is given, instead of the function."""
    code = function.__code__
    simple = not (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount)
    if simple and not named and len(args) == code.co_argcount:
        return dict(zip(code.co_varnames, args, strict=False))
    # A bare copy has no `__signature__` or `__wrapped__`, which a call ignores.
    bare = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__

    def default(parameter: inspect.Parameter) -> Symbolic:
        depend_on_default(cx, function, parameter)
        return lift(cx, parameter.default, parameter.name)

    return bind_signature(cx, shown or function, inspect.signature(bare), args, named, default)


def bind_signature(
    cx: Translator,
    callee: object,
    signature: inspect.Signature,
    args: list[Symbolic],
    named: Named,
    default: Callable[[inspect.Parameter], Symbolic],
) -> Variables:
    """The value of each parameter of a signature. `default` gives that of one that has no argument."""
    given = bind_arguments(cx, callee, signature, args, named)
    variables: Variables = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            variables[name] = Keywords(given.get(name, {}))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            variables[name] = SymbolicTuple(given.get(name, ()))
        else:
            variables[name] = given[name] if name in given else default(parameter)
    return variables


def depend_on_default(cx: Translator, function: FunctionType, parameter: inspect.Parameter) -> None:
    """Record that the kernel depends on a parameter's default."""
    if is_library(function):
        return
    read, name = cx.dependencies.read, function.__name__
    if parameter.kind is not parameter.KEYWORD_ONLY:
        read(name, "attribute", function, "__defaults__")
    elif defaults := read(name, "attribute", function, "__kwdefaults__"):
        read(name, "item", defaults, parameter.name)


def depend_on_code(cx: Translator, function: FunctionType) -> None:
    """Record that the kernel depends on a function's code, which a notebook's autoreload replaces."""
    if not is_library(function):
        cx.dependencies.read(function.__name__, "attribute", function, "__code__")
