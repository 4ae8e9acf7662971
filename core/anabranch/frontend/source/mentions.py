"""Finds the names that an expression or a simple statement reads and assigns, and the scopes that are inside it."""

from __future__ import annotations

import ast
from typing import NamedTuple, TypeAlias, cast

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp
Scope: TypeAlias = ast.FunctionDef | ast.Lambda | Comprehension
"""A construct that has variables of its own."""

_SCOPES = {ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp}
_CAPTURES = {ast.MatchAs, ast.MatchStar}
_REFUSED = {ast.SetComp, ast.DictComp, ast.ClassDef, ast.AsyncFunctionDef}
"""These are errors if they are reached, so what they assign must not count."""


class Mentions(NamedTuple):
    """What a piece of source names, outside the scopes that are in it."""

    reads: list[str]
    writes: list[str]
    """The variables that it always assigns."""
    binds: list[str]
    """The variables that it may assign, by `:=` or a pattern."""
    scopes: list[Scope]
    calls: list[ast.Call]


def mentions(root: ast.AST) -> Mentions:
    """What a node names. This is several times faster than `ast.walk`."""
    found = Mentions([], [], [], [], [])
    pending: list[object] = [root]
    for node in pending:
        if type(node) is ast.Name:
            (found.reads if isinstance(node.ctx, ast.Load) else found.writes).append(node.id)
        elif isinstance(node, list):
            pending += node
        elif not isinstance(node, ast.AST) or (kind := type(node)) in _REFUSED:
            continue
        elif kind in _SCOPES:
            _note(scope := cast("Scope", node), found)
            pending += evaluated_outside(scope)
        elif type(node) is ast.NamedExpr:
            found.binds.append(node.target.id)
            pending.append(node.value)
        else:
            if type(node) is ast.Call:
                found.calls.append(node)
            elif kind in _CAPTURES and (name := getattr(node, "name", None)):
                found.binds.append(name)
            pending += [getattr(node, field, None) for field in node._fields]
    return found


def _note(scope: Scope, found: Mentions) -> None:
    found.scopes.append(scope)
    if isinstance(scope, Comprehension):
        found.binds.extend(mentions(as_function(scope).body).binds)
    elif isinstance(scope, ast.FunctionDef):
        found.writes.append(scope.name)


def evaluated_outside(scope: Scope) -> list[ast.expr]:
    """The parts of a scope that are evaluated in the scope around it."""
    if isinstance(scope, Comprehension):
        return [scope.generators[0].iter]
    return [*scope.args.defaults, *filter(None, scope.args.kw_defaults), *getattr(scope, "decorator_list", ())]


def as_function(node: Comprehension) -> ast.Lambda:
    """A function with the same variables as a comprehension: it takes the targets, and evaluates all the rest."""
    parts = [node.elt]
    for clause in node.generators:
        parts += [clause.target, *clause.ifs, *([] if clause is node.generators[0] else [clause.iter])]
    targets = dict.fromkeys(name for clause in node.generators for name in mentions(clause.target).writes)
    parameters = ast.arguments([], [ast.arg(name) for name in targets], None, [], [], None, [])
    return ast.copy_location(ast.Lambda(parameters, ast.copy_location(ast.Tuple(parts, ast.Load()), node)), node)
