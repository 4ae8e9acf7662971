"""Translates calls: evaluates the callee and the arguments, and then runs a handler or inlines a helper."""

from __future__ import annotations

import ast
import functools
from types import FunctionType, MethodType

from anabranch.frontend.library import folds, iterables, lookup, parameters, unsupported_calls
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.dependencies import is_library
from anabranch.frontend.model.user_classes import CACHED_FUNCTION
from anabranch.frontend.source.definitions import definition_of
from anabranch.frontend.syntax import comprehensions, inlining
from anabranch.frontend.syntax.closures import Closure
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.symbolic import Named, Symbolic, lift
from anabranch.frontend.values.unreadable import Keywords


def call(frame: Frame, node: ast.Call) -> Symbolic:
    """The value of a call."""
    callee, first = _callee_of(frame, node)
    if callee.host is print:
        from anabranch.frontend.syntax import printing

        printing.print_(frame, node)
        return NONE
    # These come before the arguments, which may be refused less helpfully.
    if not callee.is_callable:
        raise callee.not_callable(frame.at(node))
    if unsupported_calls.advice(callee.host):
        raise unsupported_calls.refusal(frame.at(node), callee.host)
    args, named = first + _arguments(frame, node, callee), _keywords(frame, node)
    if isinstance(callee, Closure):
        return callee.call(frame.at(node), args, named, is_spelled=True)
    return callee.call(frame.at(node), args, named)


def _arguments(frame: Frame, node: ast.Call, callee: Symbolic) -> list[Symbolic]:
    only = node.args[0] if len(node.args) == 1 and not node.keywords else None
    is_reduced = isinstance(only, ast.ListComp) and any(callee.host is each for each in folds.TAKE_EVERY_ITEM)
    if is_reduced and isinstance(only, ast.ListComp) and not frame.liveness.bound_by(only):
        return [comprehensions.generator(frame, only)]
    return frame.items(node.args)


def _callee_of(frame: Frame, node: ast.Call) -> tuple[Symbolic, list[Symbolic]]:
    """The callee, and the arguments that it takes before those in the source, such as a method's owner."""
    if not isinstance(node.func, ast.Attribute):
        return frame.evaluate(node.func), []
    owner, name = frame.evaluate(node.func.value), node.func.attr
    if (method := owner.method(frame.at(node), name)) is not None:
        return method, []
    return frame.attribute(owner, node.func), []


def _keywords(frame: Frame, node: ast.Call) -> Named:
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


def apply(frame: Frame, node: ast.expr | ast.stmt, callee: object, args: list[Symbolic], named: Named) -> Symbolic:
    """The result of calling a Python object."""
    cx = frame.at(node)
    for arg in (*args, *named.values()) if named else args:
        if (result := arg.intercept(cx, callee, args, named)) is not None:
            return result
    if (result := lookup.call(cx, callee, args, named, node, frame.destinations.get(node))) is not None:
        return result
    if callee is breakpoint:
        from anabranch.frontend.syntax import printing

        printing.breakpoint_(frame, node, stops=True)
        return NONE
    if (plain := iterables.plain_equivalent(callee)) is not None:
        return apply(frame, node, plain, args, named)
    if isinstance(callee, FunctionType):
        return _inline(frame, callee, args, named)
    return _apply_wrapper(frame, node, callee, args, named)


def _apply_wrapper(
    frame: Frame, node: ast.expr | ast.stmt, callee: object, args: list[Symbolic], named: Named
) -> Symbolic:
    """Call an object that only stands for a function."""
    cx = frame.cx
    if isinstance(callee, functools.partial | CACHED_FUNCTION | staticmethod):
        user_classes.warn_if_defined(cx, type(callee), ["__call__"], "write a plain function")
    if isinstance(callee, functools.partial):
        keywords = cx.dependencies.entries("a partial's keywords", callee.keywords)
        fixed = {name: lift(cx, value, name) for name, value in keywords.items()}
        first = [lift(cx, value, "partial") for value in callee.args]
        return apply(frame, node, callee.func, first + args, fixed | named)
    if isinstance(callee, MethodType):
        return apply(frame, node, callee.__func__, [lift(cx, callee.__self__, "self"), *args], named)
    if isinstance(callee, CACHED_FUNCTION | staticmethod):
        return apply(frame, node, callee.__wrapped__, args, named)
    if isinstance(getattr(callee, "py_func", None), FunctionType):  # compiled by Numba
        return _inline(frame, cx.dependencies.read("py_func", "attribute", callee, "py_func"), args, named)
    raise unsupported_calls.refusal(cx, callee)


def _inline(frame: Frame, function: FunctionType, args: list[Symbolic], named: Named) -> Symbolic:
    """Translate a helper's body in place of its call."""
    cx = frame.cx
    if unsupported_calls.is_host_only(function):
        raise unsupported_calls.refusal(cx, function)
    inlining.check(cx, None if is_library(function) else function, function.__name__)  # `sum` may be inside `sum`
    parameters.depend_on_code(cx, function)
    definition = definition_of(function, cx.user_location)
    args, named = [arg.kept(cx) for arg in args], {name: arg.kept(cx) for name, arg in named.items()}
    callee = type(frame)(cx, function, definition, parameters.bind(cx, function, args, named), frame.loop_history)
    return inlining.run(frame, callee, function, function.__name__)
