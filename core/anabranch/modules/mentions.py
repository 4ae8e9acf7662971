"""Finds the outer names and the attributes that a function's body mentions."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from anabranch.frontend import Definition
from anabranch.modules import symbols

Use: TypeAlias = Literal["call", "index", "other"]

SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)
# The front end refuses these without looking inside.
_OPAQUE = (ast.AsyncFunctionDef, ast.ClassDef, ast.SetComp, ast.DictComp)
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
    strings: tuple[str, ...]
    """Its string literals that could name an attribute."""
    has_message: bool
    """Whether it has an `assert` or a `raise`."""

    @property
    def probed(self) -> tuple[str, ...]:
        """The attributes that `hasattr` and `getattr` may ask for."""
        return self.strings if any(mention.path[0] in ("hasattr", "getattr") for mention in self.outer) else ()

    @property
    def shows_text(self) -> bool:
        """Whether it may print, or give a fault a message."""
        return self.has_message or any(mention.path == ("print",) for mention in self.outer)

    @property
    def special(self) -> str | None:
        """The first name that a module file may not hold."""
        names = [name for name in self.loose if symbols.is_special(name, is_outer=False)]
        return next(iter(names + list(filter(symbols.is_special, self._outer_names))), None)

    @property
    def has_later_names(self) -> bool:
        """Whether it has a name that version 1 may not hold."""
        return not all(map(symbols.is_storable, [*self.loose, *self._outer_names]))

    @property
    def _outer_names(self) -> list[str]:
        return [name for each in self.outer for name in each.path[not each.path[0].startswith("__") :]]


_found: weakref.WeakKeyDictionary[Definition, Mentions] = weakref.WeakKeyDictionary()


def mentions_of(definition: Definition) -> Mentions:
    """The mentions of a function, which are found once."""
    if definition not in _found:
        _found[definition] = _scan(definition)
    return _found[definition]


def _scan(definition: Definition) -> Mentions:
    outer, loose, strings, has_message = [], [], list[str](), False
    pending: list[tuple[ast.AST, Use, bool]] = []
    certain = True
    for statement in definition.body:
        pending.append((statement, "other", certain))
        certain = certain and not any(isinstance(node, ast.Return | ast.Raise) for node in ast.walk(statement))
    for node, use, certain in pending:
        root = node
        attributes: list[str] = []
        while isinstance(root, ast.Attribute):
            attributes.insert(0, root.attr)
            root = root.value
        if isinstance(root, ast.Name) and root.id not in definition.liveness.locals:
            assert isinstance(node, ast.expr)
            outer.append(Mention((root.id, *attributes), node, use, certain))
        elif isinstance(root, SCOPES):
            inner = mentions_of(definition.nested(root))
            loose += [*attributes, *inner.loose]
            strings += inner.strings
            has_message |= inner.has_message
            for mention in inner.outer:
                if mention.path[0] in definition.liveness.locals:
                    loose += mention.path[1:]
                else:
                    outer.append(mention._replace(certain=False))
            pending += [(part, "other", certain) for part in Definition.evaluated_outside(root)]
        else:
            loose += [*attributes, *getattr(root, "kwd_attrs", ())]
            if isinstance(root, ast.Constant) and isinstance(root.value, str) and root.value.isidentifier():
                strings.append(root.value)
            has_message |= isinstance(root, ast.Assert | ast.Raise)
            pending += [(child, use, certain and not isinstance(root, _BRANCHING)) for child, use in _children(root)]
    return Mentions(tuple(outer), tuple(dict.fromkeys(loose)), tuple(dict.fromkeys(strings)), has_message)


def _children(node: ast.AST) -> Iterator[tuple[ast.AST, Use]]:
    for child in () if isinstance(node, _OPAQUE) else ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and child is node.func:
            yield child, "call"
        elif isinstance(node, ast.Subscript) and child is node.value:
            yield child, "index"
        elif not (isinstance(node, ast.AnnAssign) and child is node.annotation):
            yield child, "other"
