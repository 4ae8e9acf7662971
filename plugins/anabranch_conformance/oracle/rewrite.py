"""Makes a kernel's source runnable by Python itself, with its line numbers kept.

Operators become calls of the oracle's own, and a function with a barrier or group operation becomes a generator.
"""

from __future__ import annotations

import ast
import copy
import functools
from types import CodeType

FILENAME = "<oracle>"
_SYNCHRONISING = frozenset({"barrier", "group_sum", "group_min", "group_max", "group_cumsum"})


@functools.lru_cache(maxsize=4)
def translate(source: str) -> tuple[CodeType, str]:
    """Returns the code of the whole text, and the name of its last function."""
    module = ast.parse(source)
    kernel = [node.name for node in module.body if isinstance(node, ast.FunctionDef)][-1]
    return compile(ast.fix_missing_locations(_Rewriter().visit(module)), FILENAME, "exec"), kernel


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _operate(operator: ast.AST, *operands: ast.expr) -> ast.Call:
    return _call(type(operator).__name__, *operands)


class _Rewriter(ast.NodeTransformer):
    """Rewrites operators, loops and the calls that need their place in the source."""

    def __init__(self) -> None:
        self._generators: set[str] = set()
        self._temporaries = 0

    def _keep(self, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Returns an expression that evaluates `value`, and one that gives the same result again."""
        self._temporaries += 1
        name = f"_kept{self._temporaries}"
        return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node)):
            self._generators.add(node.name)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(_operate(node.op, node.left, node.right), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(_operate(node.op, node.operand), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        links: list[ast.expr] = []
        left = node.left
        for operator, right in zip(node.ops, node.comparators, strict=True):
            first, again = self._keep(right)
            links.append(_operate(operator, left, first))
            left = again
        return ast.copy_location(links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        old = copy.copy(node.target)
        old.ctx = ast.Load()
        if isinstance(old, ast.Subscript) and isinstance(node.target, ast.Subscript):
            old.value, node.target.value = self._keep(old.value)
            old.slice, node.target.slice = self._keep(old.slice)
        return ast.copy_location(ast.Assign([node.target], _operate(node.op, old, node.value)), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Attribute(ast.Name("ab"), name)) as call if name.startswith("atomic_"):
                call.keywords.append(ast.keyword("is_used", ast.Constant(False)))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        place = ast.Constant(f"{node.lineno}:{node.col_offset}")
        match node.func:
            case ast.Attribute(ast.Name("ab"), name) if name in _SYNCHRONISING:
                return ast.copy_location(
                    ast.Yield(ast.Tuple([ast.Constant(name), place, *node.args], ast.Load())), node
                )
            case ast.Attribute(ast.Name("ab"), "shared"):
                node.args.insert(0, place)
            case ast.Name(name) if name in self._generators:
                return ast.copy_location(ast.YieldFrom(node), node)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        return self._count_iterations(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        return self._count_iterations(node)

    def _count_iterations(self, loop: ast.For | ast.While) -> ast.AST:
        self.generic_visit(loop)
        loop.body.insert(0, ast.Expr(_call("count_iteration")))
        return loop
