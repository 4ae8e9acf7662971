"""Makes a kernel's source runnable by Python itself, with its line numbers kept.

Operators become calls of the oracle's own, each call first asks for the oracle's version of its function, and a
function with a barrier or group operation becomes a generator.
"""

from __future__ import annotations

import ast
import copy
import functools
from types import CodeType
from typing import Any

from anabranch_conformance.oracle.launch_reductions import Reduction, reductions_in

FILENAME = "<oracle>"
_SYNCHRONISING = frozenset({"barrier", "group_sum", "group_min", "group_max", "group_cumsum"})


@functools.lru_cache(maxsize=4)
def translate(source: str) -> tuple[CodeType, str]:
    """Returns the code of the whole text, and the name of its last function."""
    module = ast.parse(source)
    kernel = [node for node in module.body if isinstance(node, ast.FunctionDef)][-1]
    rewritten = _Rewriter(reductions_in(kernel)).visit(module)
    return compile(ast.fix_missing_locations(rewritten), FILENAME, "exec"), kernel.name


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _operate(operator: ast.AST, *operands: ast.expr) -> ast.Call:
    return _call(type(operator).__name__, *operands)


class _Rewriter(ast.NodeTransformer):
    """Rewrites operators, loops and the calls that need their place in the source."""

    def __init__(self, reductions: dict[ast.stmt, Reduction]) -> None:
        self._reductions = reductions
        self._generators: set[str] = set()
        self._temporaries = 0

    def _keep(self, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Returns an expression that evaluates `value`, and one that gives the same result again."""
        self._temporaries += 1
        name = f"_kept{self._temporaries}"
        return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.pattern):  # The `-1` of `case -1` must stay a literal.
            return node
        if isinstance(node, ast.stmt) and node in self._reductions:
            return ast.copy_location(self._reduce(self._reductions[node]), node)
        return super().visit(node)

    def _reduce(self, reduction: Reduction) -> ast.stmt:
        name, operation, index, value = reduction
        operands = [ast.Name(operation, ast.Load()), ast.Name(name, ast.Load()), self.visit(value)]
        if index is not None:
            operands.append(ast.Subscript(ast.Name("as_index", ast.Load()), self.visit(index), ast.Load()))
        return ast.Assign([ast.Name(name, ast.Store())], _call("reduce_into", *operands))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        node.exc = node.exc and _call("as_fault", node.exc)
        return node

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
            first, again = (right, right) if right is node.comparators[-1] else self._keep(right)
            links.append(_operate(operator, left, first))
            left = again
        return ast.copy_location(links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        old = copy.copy(node.target)
        old.ctx = ast.Load()
        if isinstance(old, ast.Subscript) and isinstance(node.target, ast.Subscript):
            old.value, node.target.value = self._keep(old.value)
            index = ast.Subscript(ast.Name("as_index", ast.Load()), old.slice, ast.Load())
            old.slice, node.target.slice = self._keep(index)
        updated = _call("in_place", ast.Name(type(node.op).__name__, ast.Load()), old, node.value)
        return ast.copy_location(ast.Assign([node.target], updated), node)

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
            case _:
                node.func = ast.copy_location(_call("callee", node.func), node)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        return self._count_iterations(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        return self._count_iterations(node)

    def _count_iterations(self, loop: ast.For | ast.While) -> ast.AST:
        self.generic_visit(loop)
        loop.body.insert(0, ast.Expr(_call("count_iteration")))
        return loop
