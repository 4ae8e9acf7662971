"""Names that the corpus uses for whatever depends on the dtype.

The values here are int32's, and `substitute` writes in the others.
"""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

T: Any = np.int32
"""The type of the data."""
NIL = -1
"""The link that leads nowhere. Unsigned data has its largest value for that."""
LEAST, MOST, BITS = -(2**31), 2**31 - 1, 32


def exists(link: Any) -> Any:
    """Returns whether a link leads somewhere. For unsigned data this becomes `link != NIL`."""
    return link >= 0


def constants(dtype: str) -> dict[str, int]:
    """Returns the values of the constants above for a dtype."""
    info = np.iinfo(dtype)
    return {"NIL": -1 if info.min else info.max, "LEAST": info.min, "MOST": info.max, "BITS": info.bits}


def substitute(module: ast.Module, dtype: str) -> ast.Module:
    """Writes out `T` and `exists`, and defines the constants that are used."""
    _Substituter(dtype).visit(module)
    used = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    lines = [f"{name} = {value}" for name, value in constants(dtype).items() if name in used]
    return ast.Module([*ast.parse("\n".join(lines)).body, *module.body], [])


class _Substituter(ast.NodeTransformer):
    """Replaces `T` and `exists` with what a user would write for one dtype."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Name("T"):
                return ast.Attribute(ast.Name("np"), self._dtype)
            case ast.UnaryOp(ast.Not(), ast.Call(ast.Name("exists"), [link])):
                return self._test(link, ast.Lt(), ast.Eq())
            case ast.Call(ast.Name("exists"), [link]):
                return self._test(link, ast.GtE(), ast.NotEq())
        return self.generic_visit(node)

    def _test(self, link: ast.expr, with_zero: ast.cmpop, with_nil: ast.cmpop) -> ast.expr:
        if np.iinfo(self._dtype).min:
            return ast.Compare(self.visit(link), [with_zero], [ast.Constant(0)])
        return ast.Compare(self.visit(link), [with_nil], [ast.Name("NIL")])
