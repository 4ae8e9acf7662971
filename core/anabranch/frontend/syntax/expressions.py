"""Evaluates expressions to things."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, ClassVar

from anabranch import ir
from anabranch.frontend.control.exits import Variables
from anabranch.frontend.memory import indexing
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers import arithmetic
from anabranch.frontend.source.definitions import Definition
from anabranch.frontend.syntax import call_sites, unsupported
from anabranch.frontend.syntax.names import Scope
from anabranch.frontend.values import operator_dispatch, tuple_values
from anabranch.frontend.values.branch_results import either, short_circuit
from anabranch.frontend.values.host_objects import attribute
from anabranch.frontend.values.symbolic import Thing, View, describe, scalar

_BINARY: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.MatMult: "@",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_UNARY = {
    ast.USub: (arithmetic.negative, "__neg__"),
    ast.UAdd: (arithmetic.positive, "__pos__"),
    ast.Invert: (arithmetic.invert, "__invert__"),
}


class Evaluator(Scope):
    def __init__(self, cx: Context, function: FunctionType, definition: Definition, variables: Variables) -> None:
        super().__init__(cx, function, definition, variables)
        self._literals: set[ast.expr] = set()
        self.destinations: dict[ast.AST, str] = {}
        """The variable that a call is assigned to, from which a new array takes its name."""
        self.unused: ast.expr | None = None
        """The latest expression that is a statement of its own."""

    def run(self) -> Thing:
        """Translate the function's body, and give its result."""
        raise NotImplementedError

    def evaluate(self, node: ast.expr) -> Thing:
        handler = self._HANDLERS.get(type(node))
        if handler is None:
            raise unsupported.syntax(self.at(node), node)
        return handler(self, node)

    def condition(self, node: ast.expr) -> ir.Value:
        """The truth of an expression. The operands of `and` and `or` need no common type here."""
        if isinstance(node, ast.BoolOp):
            opcode = ir.Opcode.AND if isinstance(node.op, ast.And) else ir.Opcode.OR
            result = self.condition(node.values[0])
            for operand in node.values[1:]:
                result = short_circuit(self.at(node), opcode, result, functools.partial(self.condition, operand))
            return result
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            operand_truth = self.condition(node.operand)
            return self.at(node).not_(operand_truth)
        thing = self.evaluate(node)
        return operator_dispatch.truth(self.at(node), thing)

    def items(self, nodes: Iterable[ast.expr]) -> list[Thing]:
        """The values of a list of expressions, some of which may be starred."""
        things: list[Thing] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                things += self.unpack(self.evaluate(node.value), node)
                tuple_values.bounded(self.cx, things)
            else:
                things.append(self.evaluate(node))
        return things

    def unpack(self, thing: Thing, node: ast.expr) -> tuple[Thing, ...]:
        items = tuple_values.iterated(self.at(node), thing)
        if not isinstance(items, tuple):
            raise unsupported.iteration(self.cx, thing, node)
        return items

    def operate(self, node: ast.BinOp | ast.AugAssign, a: Thing, b: Thing, literal: bool = False) -> Thing:
        return operator_dispatch.binary(
            self.at(node), _BINARY[type(node.op)], a, b, literal, isinstance(node, ast.AugAssign)
        )

    def invoke(self, callee: Thing, args: list[Thing], named: call_sites.Named | None = None) -> Thing:
        """Make a call that the current node implies, such as that of a property or an operator's method."""
        return call_sites.apply(self, self.node, callee, args, named or {})

    def _constant(self, node: ast.Constant) -> Thing:
        if isinstance(node.value, complex | bytes):
            raise self.at(node).error(
                code="unsupported-type",
                message=f"{describe(node.value)} constant cannot be used in a kernel",
                hint="use a tuple of numbers",
            )
        return node.value

    def _tuple(self, node: ast.Tuple) -> Thing:
        return tuple(self.items(node.elts))

    def _slice(self, node: ast.Slice) -> Thing:
        return slice(*[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)])

    def _is_literal(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        if isinstance(node, ast.Name):
            return node.id not in self.liveness.locals
        return isinstance(node, ast.Constant) or node in self._literals

    def _note_literal(self, node: ast.expr, *operands: ast.expr) -> bool:
        literal = all(map(self._is_literal, operands))
        if literal:
            self._literals.add(node)
        return literal

    def _binary(self, node: ast.BinOp) -> Thing:
        chain = [node]  # a long sum leans left, and would overflow the stack
        while isinstance(left := chain[-1].left, ast.BinOp):
            chain.append(left)
        result = self.evaluate(left)
        for link in reversed(chain):
            right = self.evaluate(link.right)
            literal = isinstance(result, int) and self._note_literal(link, link.left, link.right)
            result = self.operate(link, result, right, literal)
        return result

    def _unary(self, node: ast.UnaryOp) -> Thing:
        if isinstance(node.op, ast.Not):
            return scalar(self.condition(node))
        operation, name = _UNARY[type(node.op)]
        operand = self.evaluate(node.operand)
        cx = self.at(node)
        if (result := user_classes.call(cx, operand, name)) is not MISSING:
            return result
        return operation(cx, indexing.as_number(cx, operand, "this operator"), self._note_literal(node, node.operand))

    def _boolean(self, node: ast.BoolOp) -> Thing:
        result = self.evaluate(node.values[0])
        for operand in node.values[1:]:
            result = self._and_or(node, result, functools.partial(self.evaluate, operand))
        return result

    def _and_or(self, node: ast.BoolOp, first: Thing, second: Callable[[], Thing]) -> Thing:
        cx = self.at(node)
        sides = (second, lambda: first) if isinstance(node.op, ast.And) else (lambda: first, second)
        return either(cx, operator_dispatch.truth(cx, first), *sides)

    def _conditional(self, node: ast.IfExp) -> Thing:
        condition = self.condition(node.test)
        return either(
            self.at(node.test), condition, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def _comparison(self, node: ast.Compare) -> Thing:
        operands = [self.evaluate(node.left)]

        def link(number: int) -> Thing:
            operands.append(self.evaluate(node.comparators[number]))
            return operator_dispatch.compare(
                self.at(node), _COMPARISONS[type(node.ops[number])], operands[-2], operands[-1], spelled=True
            )

        def links_from(start: int) -> ir.Value:
            first = operator_dispatch.truth(self.cx, link(start))
            if start + 1 == len(node.ops):
                return first
            return short_circuit(self.cx, ir.Opcode.AND, first, lambda: links_from(start + 1))

        return link(0) if len(node.ops) == 1 else scalar(links_from(0))

    def _attribute(self, node: ast.Attribute) -> Thing:
        return self.member(self.evaluate(node.value), node)

    def member(self, owner: Thing, node: ast.Attribute) -> Thing:
        return attribute(self.at(node), owner, node.attr, self.spelling(node))

    def spelling(self, node: ast.expr) -> str:
        return self.definition.locate(node).text

    def _subscript(self, node: ast.Subscript) -> Thing:
        container, index = self.evaluate(node.value), self.evaluate(node.slice)
        cx = self.at(node)
        if isinstance(container, View):
            return tuple_values.element_or_row(cx, indexing.select(cx, container, index))
        if (result := user_classes.call(cx, container, "__getitem__", index)) is not MISSING:
            return result
        if isinstance(container, tuple):
            return tuple_values.subscript(cx, container, index, self.spelling(node.value))
        raise unsupported.subscript(cx, container)

    _HANDLERS: ClassVar[dict[type, Callable[[Any, Any], Thing]]] = {
        ast.Constant: _constant,
        ast.Name: Scope.look_up,
        ast.Tuple: _tuple,
        ast.Slice: _slice,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.BoolOp: _boolean,
        ast.IfExp: _conditional,
        ast.Compare: _comparison,
        ast.Attribute: _attribute,
        ast.Subscript: _subscript,
        ast.Call: call_sites.call,
    }
