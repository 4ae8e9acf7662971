"""Evaluates expressions to symbolic values."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any, ClassVar, cast

from anabranch import ir
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.source.desugaring import Imported, PatternTest
from anabranch.frontend.syntax import call_sites, closures, comprehensions, conditions, names, unsupported
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values import instances, operator_dispatch
from anabranch.frontend.values.branch_results import either, short_circuit
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, bool_value
from anabranch.frontend.values.symbolic import Named, Operation, Symbolic, lift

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
_UNARY = {ast.USub: ("-", "__neg__"), ast.UAdd: ("+", "__pos__"), ast.Invert: ("~", "__invert__")}


class ExpressionFrame(Frame):
    """A frame that evaluates expressions."""

    def evaluate(self, node: ast.expr) -> Symbolic:
        handler = self._HANDLERS.get(type(node))
        if handler is None:
            raise unsupported.syntax(self.at(node), node)
        value = handler(self, node)
        if not value.is_number and not isinstance(node, ast.BinOp):  # an operator's result is new, so has no alias
            self.operands.append(value)
        return value

    def condition(self, node: ast.expr) -> ir.Value:
        if isinstance(node, PatternTest):
            from anabranch.frontend.syntax import patterns

            return patterns.test(self, node).holds
        if isinstance(node, ast.BoolOp) and self.liveness.bound_by(node):
            outcome = conditions.test(self, node)
            conditions.choose(self, node, outcome, lambda: NONE, lambda: NONE)
            return outcome.condition
        if isinstance(node, ast.BoolOp):
            opcode = ir.Opcode.AND if isinstance(node.op, ast.And) else ir.Opcode.OR
            result = self.condition(node.values[0])
            for operand in node.values[1:]:
                result = short_circuit(self.at(node), opcode, result, functools.partial(self.condition, operand))
            return result
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            operand_truth = self.condition(node.operand)
            return self.at(node).not_(operand_truth)
        return self.evaluate(node).truth(self.at(node))

    def operate(self, node: ast.BinOp | ast.AugAssign, a: Symbolic, b: Symbolic, literal: bool = False) -> Symbolic:
        """The result of the node's operator on two values."""
        operation = Operation(_BINARY[type(node.op)], literal, isinstance(node, ast.AugAssign))
        return operator_dispatch.binary(self.at(node), operation, a, b)

    def invoke(self, function: object, args: list[Symbolic], named: Named | None = None) -> Symbolic:
        return call_sites.apply(self, self.node, function, args, named or {})

    def _constant(self, node: ast.Constant) -> Symbolic:
        value = lift(self.cx, node.value, "a literal")
        if isinstance(value.host, complex | bytes):
            raise self.at(node).error(
                code="unsupported-type",
                message=f"{value.describe()} constant cannot be used in a kernel",
                hint="use a tuple of numbers",
            )
        return value

    def _tuple(self, node: ast.Tuple | ast.Set) -> Symbolic:
        return SymbolicTuple(self.items(node.elts, keep=True))

    def _list(self, node: ast.List) -> Symbolic:
        items = self.items(node.elts, keep=True)
        return SymbolicList.new(self.at(node), items)

    def _named(self, node: ast.NamedExpr) -> Symbolic:
        value = self.evaluate(node.value).kept(self.cx)
        self.variables[node.target.id] = value
        return value

    def _slice(self, node: ast.Slice) -> Symbolic:
        """A real `slice`. A limit is a Python object if it is one while compiling, and otherwise stays symbolic."""

        def limit(value: Symbolic) -> object:
            is_constant = isinstance(value, SymbolicNumber) and not isinstance(value.number, Scalar)
            return value.to_host() if is_constant or isinstance(value, HostObject) else value

        return HostObject(slice(*[part and limit(self.evaluate(part)) for part in (node.lower, node.upper, node.step)]))

    def _is_literal(self, node: ast.expr) -> bool:
        """Whether an expression mentions no variable."""
        while isinstance(node, ast.Attribute):
            node = node.value
        if isinstance(node, ast.Name):
            return not names.is_variable(self, node.id)
        return isinstance(node, ast.Constant) or node in self.literals

    def _note_literal(self, node: ast.expr, *operands: ast.expr) -> bool:
        literal = all(map(self._is_literal, operands))
        if literal:
            self.literals.add(node)
        return literal

    def _binary(self, node: ast.BinOp) -> Symbolic:
        chain = [node]  # a long sum leans left, and would overflow the stack
        while isinstance(left := chain[-1].left, ast.BinOp):
            chain.append(left)
        result = self.evaluate(left)
        for link in reversed(chain):
            right = self.evaluate(link.right)
            is_int = isinstance(result, SymbolicNumber) and isinstance(result.number, int)
            literal = is_int and self._note_literal(link, link.left, link.right)
            result = self.operate(link, result, right, literal)
        return result

    def _unary(self, node: ast.UnaryOp) -> Symbolic:
        if isinstance(node.op, ast.Not):
            return bool_value(self.condition(node))
        symbol, name = _UNARY[type(node.op)]
        operand = self.evaluate(node.operand)
        cx = self.at(node)
        if (result := instances.call(cx, operand, name)) is not None:
            return result
        operation = Operation(symbol, self._note_literal(node, node.operand))
        return operator_dispatch.unary(cx, operation, operand, "this operator")

    def _boolean(self, node: ast.BoolOp) -> Symbolic:
        if self.liveness.bound_by(node):
            return self._binding_boolean(node, node.values)
        result = self.evaluate(node.values[0])
        for operand in node.values[1:]:
            result = self._and_or(node, result, functools.partial(self.evaluate, operand))
        return result

    def _and_or(self, node: ast.BoolOp, first: Symbolic, second: Callable[[], Symbolic]) -> Symbolic:
        cx = self.at(node)
        sides = (second, lambda: first) if isinstance(node.op, ast.And) else (lambda: first, second)
        return either(cx, first.truth(cx), *sides)

    def _binding_boolean(self, node: ast.BoolOp, operands: list[ast.expr]) -> Symbolic:
        """Nest to the right, so that each operand sees what those before it have assigned."""
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        sides = [lambda: self._binding_boolean(node, operands[1:]), lambda: first]
        outcome = conditions.unchanged(self, first.truth(self.at(node)))
        return conditions.choose(self, node, outcome, *(sides if isinstance(node.op, ast.And) else sides[::-1]))

    def _conditional(self, node: ast.IfExp) -> Symbolic:
        outcome = conditions.test(self, node.test)
        cx, sides = self.at(node.test), (lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))
        if self.liveness.bound_by(node):
            return conditions.choose(self, node, outcome, *sides)
        return either(cx, outcome.condition, *sides)

    def _comparison(self, node: ast.Compare) -> Symbolic:
        operands = [self.evaluate(node.left)]

        def link(number: int) -> Symbolic:
            right = node.comparators[number]
            is_choice = isinstance(right, ast.Set) and isinstance(node.ops[number], ast.In | ast.NotIn)
            operands.append(self._tuple(cast("ast.Set", right)) if is_choice else self.evaluate(right))
            return operator_dispatch.compare(
                self.at(node), _COMPARISONS[type(node.ops[number])], operands[-2], operands[-1], spelled=True
            )

        def links_from(start: int) -> ir.Value:
            first = link(start).truth(self.cx)
            if start + 1 == len(node.ops):
                return first
            if self.liveness.bound_by(node):
                sides = (lambda: bool_value(links_from(start + 1)), lambda: SymbolicNumber(False))
                return conditions.choose(self, node, conditions.unchanged(self, first), *sides).truth(self.cx)
            return short_circuit(self.cx, ir.Opcode.AND, first, lambda: links_from(start + 1))

        return link(0) if len(node.ops) == 1 else bool_value(links_from(0))

    def _attribute(self, node: ast.Attribute) -> Symbolic:
        return self.attribute(self.evaluate(node.value), node)

    def _subscript(self, node: ast.Subscript) -> Symbolic:
        container, index = self.evaluate(node.value), self.evaluate(node.slice)
        return container.subscript(self.at(node), index, self.spelling(node.value))

    _HANDLERS: ClassVar[dict[type, Callable[[Any, Any], Symbolic]]] = {
        ast.Constant: _constant,
        ast.Name: names.look_up,
        ast.Tuple: _tuple,
        ast.List: _list,
        ast.ListComp: comprehensions.list_,
        ast.GeneratorExp: comprehensions.generator,
        ast.Lambda: closures.function,
        ast.NamedExpr: _named,
        Imported: names.imported,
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
