"""Copies of special methods, rewritten where they use Python that the language has nowhere else.

The copy calls `Operator`s, which stand in its tree as constants.
"""

from __future__ import annotations

import ast
import copy
import inspect
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType

from anabranch.frontend.source.definitions import Definition, attach, definition_of
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator

_adapted: weakref.WeakKeyDictionary[Definition, dict[type, CodeType]] = weakref.WeakKeyDictionary()


class Operator(Symbolic):
    """A function that only a rewritten method calls."""

    is_callable = True

    def __init__(self, handler: Callable[..., Symbolic]) -> None:
        self._handler = handler

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        return self._handler(cx, *args, **named)

    def applied(self, args: list[ast.expr], keywords: list[ast.keyword] | None = None) -> ast.Call:
        """The syntax of a call of it."""
        return ast.Call(constant(self), args, keywords or [])


class Rewriter(ast.NodeTransformer):
    """Rewrites the body of one method, but not the functions nested in it."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    def body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [self.visit(statement) for statement in statements]

    def visit(self, node: ast.AST) -> ast.stmt:
        changed = node if isinstance(node, ast.FunctionDef | ast.Lambda) else super().visit(node)
        return ast.copy_location(changed, node)  # type: ignore[return-value]


def adapted(cx: Translator, method: object, rewriter: type[Rewriter]) -> object:
    """A copy of a method with a rewritten body. Anything but a plain function is left as it is."""
    if not isinstance(method, FunctionType):
        return method
    for name in ("__code__", "__defaults__"):
        cx.dependencies.read(method.__name__, "attribute", method, name)
    definition = definition_of(method, cx.user_location, may_yield=True)
    known = _adapted.setdefault(definition, {})
    code = known.get(rewriter) or method.__code__.replace(co_flags=method.__code__.co_flags & ~inspect.CO_GENERATOR)
    made = FunctionType(code, method.__globals__, method.__name__, method.__defaults__, method.__closure__)
    made.__kwdefaults__ = method.__kwdefaults__
    if rewriter not in known:
        body = rewriter(definition).body(copy.deepcopy(definition.body))
        node = ast.copy_location(ast.parse("def method(): pass").body[0], definition.node)
        assert isinstance(node, ast.FunctionDef)
        node.args, node.body = definition.node.args, body
        attach(
            made, Definition(ast.fix_missing_locations(node), definition.filename, definition.own_lines, node.lineno)
        )
        known[rewriter] = code
    return made


def constant(value: object) -> ast.expr:
    """The syntax of any object, a symbolic value included."""
    return ast.Constant(value)  # type: ignore[arg-type]


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def is_super(node: ast.expr) -> bool:
    """Whether an expression is a call of `super`."""
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "super"
