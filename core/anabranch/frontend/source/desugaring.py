"""Rewrites `match`, `import`, and a `while` whose condition assigns, as simpler statements.

The function's own tree is left as it is. A variable that this adds has a name that Python cannot spell.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)


class PatternTest(ast.expr):
    """Whether a subject matches the pattern of a `case`. If it does, the pattern's captures are assigned."""

    _fields = ("subject", "pattern")

    def __init__(self, subject: ast.expr, pattern: ast.pattern) -> None:
        self.subject = subject
        self.pattern = pattern


class Imported(ast.expr):
    """What an `import` binds to one name: a module, or one `member` of it."""

    _fields = ("module", "member")

    def __init__(self, module: str, member: str | None) -> None:
        self.module = module
        self.member = member


def desugared(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The statements of a function, rewritten. Those of the functions inside it are not."""
    statements = list(body)
    for node in statements:
        for field in ("body", "orelse", "cases"):
            statements += getattr(node, field, ())
    kinds = set(map(type, statements))
    assigning = (ast.NamedExpr, ast.Call) if ast.Nonlocal in kinds else (ast.NamedExpr,)
    if kinds.isdisjoint((ast.Match, ast.Import, ast.ImportFrom)) and not any(
        _assigns(node, assigning) for node in statements if type(node) is ast.While
    ):
        return list(body)
    return _block(body, assigning)


def _assigns(loop: ast.While, assigning: tuple[type, ...]) -> bool:
    return any(isinstance(part, assigning) for part in ast.walk(loop.test))


def _block(body: Sequence[ast.stmt], assigning: tuple[type, ...]) -> list[ast.stmt]:
    """A block, rewritten. `assigning` has the kinds of expression that may assign a variable."""
    rewritten: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Match):
            rewritten += _match(node, assigning)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            rewritten += [_import(node, alias) for alias in node.names]
        elif isinstance(node, ast.If):
            rewritten.append(_if(node, assigning))
        elif isinstance(node, ast.For | ast.While):
            loop = copy.copy(node)
            loop.body, loop.orelse = _block(node.body, assigning), _block(node.orelse, assigning)
            rewritten += _while(loop) if isinstance(loop, ast.While) and _assigns(loop, assigning) else [loop]
        else:
            rewritten.append(node)
    return rewritten


def _if(node: ast.If, assigning: tuple[type, ...]) -> ast.If:
    first = clause = copy.copy(node)
    while True:  # a long chain of `elif`s would overflow the stack
        clause.body = _block(clause.body, assigning)
        if len(clause.orelse) != 1 or not isinstance(clause.orelse[0], ast.If):
            clause.orelse = _block(clause.orelse, assigning)
            return first
        following = copy.copy(clause.orelse[0])
        clause.orelse, clause = [following], following


def _match(node: ast.Match, assigning: tuple[type, ...]) -> list[ast.stmt]:
    """An assignment of the subject, and a chain of `if` and `elif`."""
    name = f"<subject {node.lineno}>"
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        test: ast.expr = _at(case.pattern, PatternTest(_variable(node.subject, name), case.pattern))
        if case.guard is not None:
            test = _at(case.guard, ast.BoolOp(ast.And(), [test, case.guard]))
        chain = [_at(case.pattern, ast.If(test, _block(case.body, assigning), chain))]
    return [_assign(node.subject, name, node.subject), *chain]


def _while(node: ast.While) -> list[ast.stmt]:
    """A `while True` whose body starts with the condition, so that the body can see what the condition assigns."""
    test, name = node.test, f"<ended {node.lineno}>"

    def set_ended(value: bool) -> list[ast.stmt]:
        return [_assign(test, name, _at(test, ast.Constant(value)))] if node.orelse else []

    guard = _at(test, ast.If(test, [], [*set_ended(True), _at(test, ast.Break())]))
    loop = _at(node, ast.While(_at(test, ast.Constant(True)), [guard, *node.body], []))
    ending = [_at(test, ast.If(_variable(test, name), node.orelse, []))] if node.orelse else []
    return [*set_ended(False), loop, *ending]


def _import(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
    name, member = alias.asname or alias.name.partition(".")[0], None
    if isinstance(node, ast.ImportFrom):
        module, member = "." * node.level + (node.module or ""), alias.name
    else:
        module = alias.name if alias.asname else name
    return _assign(node, name, _at(node, Imported(module, member)))


def _assign(source: ast.AST, name: str, value: ast.expr) -> ast.stmt:
    return _at(source, ast.Assign([_at(source, ast.Name(name, ast.Store()))], value))


def _variable(source: ast.AST, name: str) -> ast.expr:
    return _at(source, ast.Name(name, ast.Load()))


def _at(source: ast.AST, node: N) -> N:
    return ast.copy_location(node, source)
