"""Finds the outer names and the attributes that a function's body mentions."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from anabranch.frontend import Definition
from anabranch.modules import symbols

Use: TypeAlias = Literal["call", "index", "other"]

# The front end refuses these without looking inside.
_OPAQUE = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_BRANCHING = (ast.If, ast.IfExp, ast.BoolOp, ast.While, ast.For, ast.Assert)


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

    @property
    def special(self) -> str | None:
        """The first name that a module file may not hold."""
        names = [*self.loose]
        for root, *attributes in (mention.path for mention in self.outer):
            names += [root, *attributes] if root.startswith("__") else attributes
        return next(filter(symbols.is_special, names), None)


_found: weakref.WeakKeyDictionary[Definition, Mentions] = weakref.WeakKeyDictionary()


def mentions_of(definition: Definition) -> Mentions:
    """The mentions of a function, which are found once."""
    if definition not in _found:
        _found[definition] = _scan(definition)
    return _found[definition]


def _scan(definition: Definition) -> Mentions:
    outer, loose = [], []
    pending: list[tuple[ast.AST, Use, bool]] = []
    certain = True
    for statement in definition.body:
        pending.append((statement, "other", certain))
        certain = certain and not any(isinstance(node, ast.Return) for node in ast.walk(statement))
    for node, use, certain in pending:
        root = node
        attributes: list[str] = []
        while isinstance(root, ast.Attribute):
            attributes.insert(0, root.attr)
            root = root.value
        if isinstance(root, ast.Name) and root.id not in definition.liveness.locals:
            assert isinstance(node, ast.expr)
            outer.append(Mention((root.id, *attributes), node, use, certain))
        else:
            loose += attributes
            pending += [(child, use, certain and not isinstance(root, _BRANCHING)) for child, use in _children(root)]
    return Mentions(tuple(outer), tuple(dict.fromkeys(loose)))


def _children(node: ast.AST) -> Iterator[tuple[ast.AST, Use]]:
    for child in () if isinstance(node, _OPAQUE) else ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and child is node.func:
            yield child, "call"
        elif isinstance(node, ast.Subscript) and child is node.value:
            yield child, "index"
        elif not (isinstance(node, ast.AnnAssign) and child is node.annotation):
            yield child, "other"
