"""Calls: finds what the callee means, binds the arguments, and inlines helpers."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from anabranch.errors import Error
from anabranch.frontend import limits
from anabranch.frontend.control.exits import Variables
from anabranch.frontend.library import kernel_intrinsics, maths_functions, python_builtins
from anabranch.frontend.memory.indexing import as_number
from anabranch.frontend.memory.tables import lift
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.source.definitions import definition_of
from anabranch.frontend.syntax import printing, unsupported
from anabranch.frontend.values import tuple_values
from anabranch.frontend.values.host_objects import is_library, is_method, member_of
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Keywords,
    Record,
    Thing,
    Unusable,
    View,
    describe,
    make_tuple,
)

if TYPE_CHECKING:
    from anabranch.frontend.syntax.expressions import Evaluator

Named: TypeAlias = dict[str, Thing]

# Keyed by identity, because a callee need not be hashable.
_ON_THINGS = {
    id(callee): handler for callee, handler in (python_builtins.FUNCTIONS | kernel_intrinsics.FUNCTIONS).items()
}
_ON_NUMBERS = {id(callee): handler for callee, handler in maths_functions.FUNCTIONS.items()}
_SPECIAL_METHODS = {id(callee): name for callee, name in python_builtins.SPECIAL_METHODS.items()}
_SPACES = {id(callee): space for callee, space in kernel_intrinsics.SPACES.items()}
_CACHED_FUNCTION = type(functools.cache(len))


class _Method(NamedTuple):
    """A method of the language, which the class of its owner may override."""

    name: str
    handler: Callable[..., Thing]


def call(frame: Evaluator, node: ast.Call) -> Thing:
    return finish_call(frame, node, *callee_of(frame, node))


def callee_of(frame: Evaluator, node: ast.Call) -> tuple[Thing, list[Thing]]:
    """What is called, and the owner that it takes first if it is a method."""
    if not isinstance(node.func, ast.Attribute):
        return frame.evaluate(node.func), []
    owner, name = frame.evaluate(node.func.value), node.func.attr
    cx = frame.at(node)
    is_number = type(owner) in NUMBER_CLASSES or (isinstance(owner, View) and not owner.ndim)
    if is_number and name in python_builtins.METHODS:
        return _Method(name, python_builtins.METHODS[name]), [as_number(cx, owner)]
    member = member_of(frame.at(node.func), owner, name)
    if name == "_replace" and isinstance(owner, Record) and hasattr(owner.kind, "_fields"):
        return _Method(name, _replace), [owner]
    if is_method(member):
        return user_classes.bound(cx, owner, name, member)
    return frame.member(owner, node.func), []


def finish_call(frame: Evaluator, node: ast.Call, callee: Thing, owner: list[Thing]) -> Thing:
    if callee is print:
        return printing.print_(frame, node)
    # Before its arguments, which may be refused less helpfully.
    if not (callable(callee) or isinstance(callee, Record | _Method)) or unsupported.advice(callee):
        raise unsupported.call(frame.at(node), callee)
    args, named = owner + frame.items(node.args), _keywords(frame, node)
    return apply(frame, node, callee, args, named)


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


def apply(frame: Evaluator, node: ast.expr | ast.stmt, callee: Any, args: list[Thing], named: Named) -> Thing:
    cx = frame.at(node)
    special = _SPECIAL_METHODS.get(id(callee))
    if (
        special
        and args
        and (result := user_classes.call(cx, args[0], special, *args[1:], *named.values())) is not MISSING
    ):
        return result
    if handler := _ON_THINGS.get(id(callee)):
        return _handle(cx, callee, handler, args, named)
    if handler := _ON_NUMBERS.get(id(callee)):
        return _handle(cx, callee, handler, *_as_numbers(cx, callee, args, named))
    if space := _SPACES.get(id(callee)):
        name = frame.destinations.get(node, f"{space} array")
        return _handle(cx, callee, kernel_intrinsics.allocate, [space, node, name, *args], named)
    if isinstance(callee, _Method):
        result = user_classes.call(cx, args[0], callee.name, *args[1:], named=named)
        return _handle(cx, callee.handler, callee.handler, args, named) if result is MISSING else result
    if callee is breakpoint:
        return printing.breakpoint_(frame, node, stops=True)
    if any(callee is function for function in python_builtins.ABOUT_DTYPES):
        return _ask_about_dtypes(cx, callee, args, named)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        user_classes.pass_over_any(cx, callee, ("__new__", *user_classes.NUMBER_METHODS), "call NumPy's own type")
        return _handle(cx, callee, python_builtins.cast, [callee, *args], named)
    if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return _construct(cx, callee, args, named)
    if isinstance(callee, FunctionType):
        return inline(frame, node, callee, args, named)
    return _apply_wrapper(frame, node, callee, args, named)


def _apply_wrapper(frame: Evaluator, node: ast.expr | ast.stmt, callee: Any, args: list[Thing], named: Named) -> Thing:
    """Call an object that only stands for a function."""
    cx = frame.cx
    if (method := user_classes.own(cx, callee, "__call__")) is not MISSING:
        function, first = user_classes.bound(cx, callee, "__call__", method)
        return apply(frame, node, function, first + args, named)
    if isinstance(callee, functools.partial | _CACHED_FUNCTION | staticmethod):
        user_classes.pass_over_any(cx, type(callee), ["__call__"], "write a plain function")
    if isinstance(callee, functools.partial):
        keywords = cx.dependencies.entries("a partial's keywords", callee.keywords)
        fixed = {name: lift(cx, value, name) for name, value in keywords.items()}
        return apply(frame, node, callee.func, [*lift(cx, callee.args, "partial"), *args], fixed | named)
    if isinstance(callee, MethodType):
        return apply(frame, node, callee.__func__, [lift(cx, callee.__self__, "self"), *args], named)
    if isinstance(callee, _CACHED_FUNCTION | staticmethod):
        return apply(frame, node, callee.__wrapped__, args, named)
    if isinstance(getattr(callee, "py_func", None), FunctionType):  # compiled by Numba
        return inline(frame, node, cx.dependencies.read("py_func", "attribute", callee, "py_func"), args, named)
    raise unsupported.call(cx, callee)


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
    new = cx.dependencies.read(f"{kind.__name__}.__new__", "attribute", kind, "__new__")
    is_plain = "_fields" in vars(next(base for base in kind.__mro__ if "__new__" in vars(base)))
    advice = "take it out of the class, and do its work in a plain function that returns the tuple"
    if not (is_plain and isinstance(new, FunctionType) and new.__code__.co_argcount == 1 + len(kind._fields)):
        message = f"{describe(kind)} has a `__new__` of its own, which a kernel cannot run"
        raise cx.error(code="unsupported-call", message=message, hint=advice)
    if not str(new.__globals__.get("__name__")).startswith("namedtuple_"):
        user_classes.pass_over(cx, kind, "__new__", advice)
    user_classes.pass_over_any(cx, type(kind), ["__call__"], advice)
    _, *fields = bind(cx, new, [kind, *args], named, shown=kind).values()
    record = make_tuple(kind, fields[: len(kind._fields)])
    user_classes.call(cx, record, "__init__", *args, named=named)
    return record


def _replace(cx: Context, record: Record, /, **changes: Thing) -> Thing:
    fields, items = record.kind._fields, tuple_values.iterated(cx, record)
    if unknown := changes.keys() - set(fields):
        raise cx.error(code="bad-call", message=f"{describe(record)} has no field `{min(unknown)}`")
    if len(items) < len(fields):
        raise cx.error(code="bad-call", message=f"the `__iter__` of {describe(record)} gives too few items")
    changed = tuple([changes.get(name, old) for name, old in zip(fields, items, strict=False)])
    made = user_classes.call(cx, record, "_make", changed)
    return make_tuple(record.kind, changed) if made is MISSING else made


def bind(cx: Context, function: FunctionType, args: list[Thing], named: Named, shown: object = None) -> Variables:
    """The value of each parameter, in order."""
    code = function.__code__
    simple = not (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount)
    if simple and not named and len(args) == code.co_argcount:
        return dict(zip(code.co_varnames, args, strict=False))
    # A bare copy has no `__signature__` or `__wrapped__`, which a call ignores.
    bare = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    signature = inspect.signature(bare)
    given = _bind(cx, shown or function, signature, args, named)
    variables = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            variables[name] = Keywords(given.get(name, {}))
        elif name in given or parameter.kind is parameter.VAR_POSITIONAL:
            variables[name] = given.get(name, ())
        else:
            depend_on_default(cx, function, parameter)
            variables[name] = lift(cx, parameter.default, name)
    return variables


def depend_on_default(cx: Context, function: FunctionType, parameter: inspect.Parameter) -> None:
    if is_library(function):
        return
    read, name = cx.dependencies.read, function.__name__
    if parameter.kind is not parameter.KEYWORD_ONLY:
        read(name, "attribute", function, "__defaults__")
    elif defaults := read(name, "attribute", function, "__kwdefaults__"):
        read(name, "item", defaults, parameter.name)


def depend_on_code(cx: Context, function: FunctionType) -> None:
    """A notebook's autoreload replaces it."""
    if not is_library(function):
        cx.dependencies.read(function.__name__, "attribute", function, "__code__")


def inline(frame: Evaluator, node: ast.AST, function: FunctionType, args: list[Thing], named: Named) -> Thing:
    cx, where = frame.cx, frame.cx.where
    _check_inlining(cx, function)
    depend_on_code(cx, function)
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
    if unsupported.is_host_only(function):
        raise unsupported.call(cx, function)
    if any(function is caller for caller, _ in cx.callers):
        raise cx.error(
            code="recursion",
            message=f"`{function.__name__}` calls itself, and a kernel has no call stack",
            hint="write a loop; ab.private can hold an explicit stack",
        )
    if len(cx.callers) > limits.INLINING:
        raise cx.error(code="kernel-too-large", message=f"helpers call one another more than {limits.INLINING} deep")
