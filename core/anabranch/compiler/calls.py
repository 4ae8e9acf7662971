"""Calls: finds what the callee means, binds the arguments, and inlines helpers."""

from __future__ import annotations

import ast
import collections
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from anabranch.compiler import debugging, functions, intrinsics, limits, maths, refusals
from anabranch.compiler.arrays import as_number
from anabranch.compiler.attributes import is_library
from anabranch.compiler.constants import lift
from anabranch.compiler.context import Context
from anabranch.compiler.definition import definition_of
from anabranch.compiler.flow import Variables
from anabranch.compiler.things import NUMBER_CLASSES, Keywords, Thing, Unusable, View, describe, make_tuple
from anabranch.errors import Error

if TYPE_CHECKING:
    from anabranch.compiler.expressions import Evaluator

Named: TypeAlias = dict[str, Thing]

# Keyed by identity, because a callee need not be hashable.
_ON_THINGS = {id(callee): handler for callee, handler in (functions.FUNCTIONS | intrinsics.FUNCTIONS).items()}
_ON_NUMBERS = {id(callee): handler for callee, handler in maths.FUNCTIONS.items()}
_SPACES = {id(callee): space for callee, space in intrinsics.SPACES.items()}
_CACHED_FUNCTION = type(functools.cache(len))


def call(frame: Evaluator, node: ast.Call) -> Thing:
    return finish_call(frame, node, *callee_of(frame, node))


def callee_of(frame: Evaluator, node: ast.Call) -> tuple[Thing, list[Thing]]:
    """What is called, and the owner that it takes first if it is a method."""
    if not isinstance(node.func, ast.Attribute):
        return frame.evaluate(node.func), []
    owner, name = frame.evaluate(node.func.value), node.func.attr
    if name in functions.METHODS and (type(owner) in NUMBER_CLASSES or (isinstance(owner, View) and not owner.ndim)):
        return functions.METHODS[name], [as_number(frame.at(node), owner)]
    if name == "_replace" and hasattr(owner, "_fields") and isinstance(owner, tuple):
        return _replace, [owner]
    if method := method_of(owner, name):
        return method, [owner]
    return frame.member(owner, node.func), []


def finish_call(frame: Evaluator, node: ast.Call, callee: Thing, owner: list[Thing]) -> Thing:
    if callee is print:
        return debugging.print_(frame, node)
    if not callable(callee) or refusals.has_advice(callee):  # before its arguments, which may be refused less helpfully
        raise refusals.call(frame.at(node), callee)
    args, named = owner + frame.items(node.args), _keywords(frame, node)
    return apply(frame, node, callee, args, named)


def method_of(owner: Thing, name: str) -> FunctionType | None:
    """A method that the user wrote on a `NamedTuple`."""
    if not isinstance(owner, tuple) or type(owner) is tuple:
        return None
    found = inspect.getattr_static(type(owner), name, None)
    return found if isinstance(found, FunctionType) and found.__globals__ is not vars(collections) else None


def _keywords(frame: Evaluator, node: ast.Call) -> Named:
    named: Named = {}
    for keyword in node.keywords:
        if keyword.arg is not None:
            more = {keyword.arg: frame.evaluate(keyword.value)}
        elif isinstance(keyword.value, ast.Name) and isinstance(
            passed := frame.variables.get(keyword.value.id), Keywords
        ):
            more = passed.items
        else:
            raise frame.at(keyword.value).error(
                code="unsupported-syntax",
                message="`**` can only pass on a helper's own `**` parameter",
                hint="name each argument",
            )
        if repeated := named.keys() & more:
            raise frame.at(node).error(code="bad-call", message=f"the argument `{min(repeated)}` is given twice")
        named |= more
    return named


def apply(frame: Evaluator, node: ast.expr, callee: Any, args: list[Thing], named: Named) -> Thing:
    cx = frame.at(node)
    if handler := _ON_THINGS.get(id(callee)):
        return _handle(cx, callee, handler, args, named)
    if handler := _ON_NUMBERS.get(id(callee)):
        return _handle(cx, callee, handler, *_as_numbers(cx, callee, args, named))
    if space := _SPACES.get(id(callee)):
        name = frame.destinations.get(node, f"{space} array")
        return _handle(cx, callee, intrinsics.allocate, [space, node, name, *args], named)
    if callee is _replace or any(callee is method for method in functions.METHODS.values()):
        return _handle(cx, callee, callee, args, named)
    if callee is breakpoint:
        return debugging.breakpoint_(frame, node, stops=True)
    if any(callee is function for function in functions.ABOUT_DTYPES):
        return _ask_about_dtypes(cx, callee, args, named)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return _handle(cx, callee, functions.cast, [callee, *args], named)
    if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return _construct(cx, callee, args, named)
    if isinstance(callee, FunctionType):
        return inline(frame, node, callee, args, named)
    return _apply_wrapper(frame, node, callee, args, named)


def _apply_wrapper(frame: Evaluator, node: ast.expr, callee: Any, args: list[Thing], named: Named) -> Thing:
    """Call an object that only stands for a function."""
    cx = frame.cx
    if isinstance(callee, functools.partial):
        fixed = {name: lift(cx, value, name) for name, value in callee.keywords.items()}
        return apply(frame, node, callee.func, [*lift(cx, callee.args, "partial"), *args], fixed | named)
    if isinstance(callee, MethodType):
        return apply(frame, node, callee.__func__, [lift(cx, callee.__self__, "self"), *args], named)
    if isinstance(callee, _CACHED_FUNCTION | staticmethod):
        return apply(frame, node, callee.__wrapped__, args, named)
    if isinstance(plain := getattr(callee, "py_func", None), FunctionType):  # compiled by Numba
        return inline(frame, node, plain, args, named)
    raise refusals.call(cx, callee)


def _as_numbers(cx: Context, callee: Any, args: list[Thing], named: Named) -> tuple[list[Thing], Named]:
    def convert(thing: Thing) -> Thing:
        optional = thing is None and (callee is np.clip or callee is round)
        return thing if optional or type(thing) in NUMBER_CLASSES else as_number(cx, thing, describe(callee))

    if args[:1] == [None]:
        as_number(cx, None, describe(callee))
    return [convert(thing) for thing in args], {name: convert(thing) for name, thing in named.items()}


def _handle(cx: Context, callee: Any, handler: Callable[..., Thing], args: list[Thing], named: Named) -> Thing:
    try:
        return handler(cx, *args, **named)
    except TypeError as error:
        if not isinstance(error, Error):
            _bind(cx, callee, inspect.signature(handler), [cx, *args], named)
        raise


def _bind(cx: Context, callee: Any, signature: inspect.Signature, args: list[Thing], named: Named) -> Named:
    try:
        return signature.bind(*args, **named).arguments
    except TypeError as error:
        raise cx.error(code="bad-call", message=f"wrong arguments for {describe(callee)}: {error}") from None


def _ask_about_dtypes(cx: Context, callee: Any, args: list[Thing], named: Named) -> Thing:
    if named or not all(isinstance(thing, np.dtype | type | str) for thing in args):
        raise cx.error(code="bad-call", message=f"in a kernel, {describe(callee)} takes only dtypes, such as `x.dtype`")
    try:
        return lift(cx, callee(*args), callee.__name__)
    except (TypeError, ValueError) as error:
        raise cx.error(code="bad-call", message=f"wrong arguments for {describe(callee)}: {error}") from None


def _construct(cx: Context, kind: Any, args: list[Thing], named: Named) -> Thing:
    if "_fields" not in vars(next(base for base in kind.__mro__ if "__new__" in vars(base))):
        raise cx.error(
            code="unsupported-call",
            message=f"{describe(kind)} has a `__new__` of its own, which a kernel cannot run",
            hint="build it in a plain function",
        )
    _, *fields = bind(cx, kind.__new__, [kind, *args], named, shown=kind).values()
    return make_tuple(kind, fields)


def _replace(cx: Context, record: Any, /, **changes: Thing) -> Thing:
    if unknown := changes.keys() - set(record._fields):
        raise cx.error(code="bad-call", message=f"{describe(record)} has no field `{min(unknown)}`")
    return make_tuple(type(record), [changes.get(name, old) for name, old in zip(record._fields, record, strict=True)])


def bind(cx: Context, function: FunctionType, args: list[Thing], named: Named, shown: object = None) -> Variables:
    """The value of each parameter, in order."""
    code = function.__code__
    simple = not (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount)
    if simple and not named and len(args) == code.co_argcount:
        return dict(zip(code.co_varnames, args, strict=False))
    signature = inspect.signature(function, follow_wrapped=False)
    given = _bind(cx, shown or function, signature, args, named)
    variables = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            variables[name] = Keywords(given.get(name, {}))
        elif name in given or parameter.kind is parameter.VAR_POSITIONAL:
            variables[name] = given.get(name, ())
        else:
            _depend_on(cx, function, "__kwdefaults__" if parameter.kind is parameter.KEYWORD_ONLY else "__defaults__")
            variables[name] = lift(cx, parameter.default, name)
    return variables


def _depend_on(cx: Context, function: FunctionType, attribute: str) -> None:
    if not is_library(function):
        cx.dependencies.read(function.__name__, "attribute", function, attribute)


def inline(frame: Evaluator, node: ast.AST, function: FunctionType, args: list[Thing], named: Named) -> Thing:
    cx, where = frame.cx, frame.cx.where
    _check_inlining(cx, function)
    _depend_on(cx, function, "__code__")  # a notebook's autoreload replaces it
    definition = definition_of(function, cx.culprit)
    callee = type(frame)(cx, function, definition, bind(cx, function, args, named))
    trail, cx.trail = cx.trail, (*cx.trail, node)
    cx.callers.append((function, where))
    try:
        result = callee.run()
        if isinstance(result, Unusable) and result.cause and node is not frame.unused:
            raise _mixed_results(cx, function, result.cause)
        return result
    finally:
        cx.callers.pop()
        cx.trail, cx.where = trail, where


def _mixed_results(cx: Context, function: FunctionType, cause: Error) -> Error:
    cx.where = cause.location
    hint = "end every path with `return` and a value" if "gives None" in cause.message else cause.hint
    return cx.error(cause.code, f"`{function.__name__}` has no single result type: {cause.message}", hint)


def _check_inlining(cx: Context, function: FunctionType) -> None:
    cx.step()
    if refusals.is_host_only(function):
        raise refusals.call(cx, function)
    if any(function is caller for caller, _ in cx.callers):
        raise cx.error(
            code="recursion",
            message=f"`{function.__name__}` calls itself, and a kernel has no call stack",
            hint="write a loop; ab.private can hold an explicit stack",
        )
    if len(cx.callers) > limits.INLINING:
        raise cx.error(code="kernel-too-large", message=f"helpers call one another more than {limits.INLINING} deep")
