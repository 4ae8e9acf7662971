"""Finds the outer names and the attributes that a function's body mentions."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from anabranch.frontend import Definition
from anabranch.modules import symbols

Use: TypeAlias = Literal["call", "index", "other"]

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)
_OPAQUE = (ast.AsyncFunctionDef, ast.ClassDef)  # The front end refuses these without looking inside.
_BRANCHING = (ast.If, ast.IfExp, ast.BoolOp, ast.While, ast.For, ast.Assert, ast.Match, *SCOPES)


class Mention(NamedTuple):
    """An outer name and the attributes that follow it, such as `config.limits.top`."""

    path: tuple[str, ...]
    node: ast.expr
    use: Use
    certain: bool
    """Whether compiling the function always reaches it. A branch that a constant rules out is never compiled."""


class Mentions(NamedTuple):
    """All that one function mentions."""

    outer: tuple[Mention, ...]
    loose: tuple[str, ...]
    """The attributes that are taken of anything else, such as a parameter."""
    probed: tuple[str, ...]
    """The attributes that `hasattr` and `getattr` may ask for."""
    shows_text: bool
    """Whether it may print, or give a fault a message."""
    special: str | None
    """The first name that a module file may not hold."""
    has_later_names: bool
    """Whether it has a name that version 1 may not hold."""


_found: weakref.WeakKeyDictionary[Definition, Mentions] = weakref.WeakKeyDictionary()


def mentions_of(definition: Definition) -> Mentions:
    """The mentions of a function, which are found once."""
    if definition not in _found:
        _found[definition] = _scan(definition)
    return _found[definition]


def _scan(definition: Definition) -> Mentions:
    outer, loose = [], []
    pending: list[tuple[ast.AST, Use, bool, frozenset[str], bool]] = []
    certain, variables = True, frozenset(definition.liveness.locals)
    for statement in definition.body:
        pending.append((statement, "other", certain, variables, False))
        certain = certain and not any(isinstance(node, ast.Return | ast.Raise) for node in ast.walk(statement))
    names = []
    for node, use, certain, local, is_nested in pending:
        root = node
        attributes: list[str] = []
        while isinstance(root, ast.Attribute):
            attributes.insert(0, root.attr)
            root = root.value
        if isinstance(root, ast.Name) and root.id not in local:
            assert isinstance(node, ast.expr)
            outer.append(Mention((root.id, *attributes), node, use, certain))
            names += [(name, not is_nested) for name in (*[root.id] * root.id.startswith("__"), *attributes)]
            continue
        attributes += root.kwd_attrs if isinstance(root, ast.MatchClass) else ()
        loose += attributes
        names += [(name, False) for name in attributes]
        certain, is_scope = certain and not isinstance(root, _BRANCHING), isinstance(root, SCOPES)
        inner = local | _bound_in(root) if is_scope else local
        for child, use in _children(root):
            pending.append((child, use, certain, inner, is_nested or is_scope))
        pending += [(child, "other", False, local, is_nested) for child in _evaluated_outside(root)]
    roots = {mention.path[0] for mention in outer}
    probes, nodes = roots & {"hasattr", "getattr"}, [node for node, *_ in pending]
    texts = [node.value for node in nodes if probes and isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return Mentions(
        tuple(outer),
        tuple(dict.fromkeys(loose)),
        probed=tuple(dict.fromkeys(filter(str.isidentifier, texts))),
        shows_text="print" in roots or any(isinstance(node, ast.Assert | ast.Raise) for node in nodes),
        special=next((name for name, is_outer in names if symbols.is_special(name, is_outer)), None),
        has_later_names=not all(symbols.is_storable(name) for name, _ in names),
    )


def _bound_in(scope: ast.AST) -> set[str]:
    """The variables of a nested function or a comprehension, without those of the scopes inside it."""
    found, pending = set(), list(ast.iter_child_nodes(scope))
    for node in pending:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                found.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                found.add(name)
        pending += () if isinstance(node, SCOPES) else ast.iter_child_nodes(node)
    return found


def _evaluated_outside(node: ast.AST) -> list[ast.expr]:
    """The parts of a nested scope that see only the names around it."""
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return [*node.args.defaults, *filter(None, node.args.kw_defaults), *getattr(node, "decorator_list", ())]
    return [node.generators[0].iter] if isinstance(node, _COMPREHENSIONS) else []


def _children(node: ast.AST) -> Iterator[tuple[ast.AST, Use]]:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        yield from ((child, "other") for child in (node.body if isinstance(node.body, list) else [node.body]))
        return
    for child in () if isinstance(node, _OPAQUE) else ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and child is node.func:
            yield child, "call"
        elif isinstance(node, ast.Subscript) and child is node.value:
            yield child, "index"
        elif not (isinstance(node, ast.AnnAssign) and child is node.annotation):
            yield child, "other"
