"""Gives each variable of a kernel one type, by writing casts into its source.

The compiler joins types where paths meet, while the oracle finds them as values flow. After this, no two types meet,
so both type the kernel alike whatever was done to it. It follows numbers and plain indexing. What is computed from
whole arrays is `Untyped`, and the corpus gives each such variable one type by itself.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from anabranch_conformance.comparing import Case
from anabranch_conformance.oracle.numbers import FLOAT_TYPES, STORAGE_TYPES, Numbers, is_half, numbers_for


class InvalidMutantError(Exception):
    """The error for a mutation that does not apply, or whose result the compiler might refuse."""


class IntLiteral:
    """The type of an integer constant, which takes the type of the number that it meets."""


class Untyped:
    """The type of a slice, an expression of arrays, a closure or the like, and of whatever comes from one."""


@dataclass(frozen=True)
class ArrayOf:
    """The type of an array."""

    element: type
    ndim: int

    def indexed(self, axes: int) -> InferredType:
        """Returns the type that is left after indexing the first `axes` axes."""
        return ArrayOf(self.element, self.ndim - axes) if axes < self.ndim else _loaded(self.element)


InferredType: TypeAlias = Any
"""A number's class, `IntLiteral`, `Untyped`, an `ArrayOf`, or a tuple of such types."""
Variable = tuple[str, str]
"""The names of a function and of one of its variables. Globals belong to "", and a function's result is "return"."""
_MODULES = ("ab", "math", "np", "np.linalg")
INTEGER_TYPES = (int, np.int32, np.uint32, np.int64, np.uint64)


def cast_name(type_: type) -> str:
    return f"np.{type_.__name__}" if issubclass(type_, np.generic) else type_.__name__


def _loaded(element: type) -> type:
    """Returns the type of what a kernel reads from an array of `element`."""
    return int if element in STORAGE_TYPES else np.float32 if is_half(element) else element


def _concrete(type_: InferredType) -> InferredType:
    """Returns the type with `int` for each `IntLiteral`."""
    return tuple(map(_concrete, type_)) if isinstance(type_, tuple) else int if type_ is IntLiteral else type_


def _is_number(type_: InferredType) -> bool:
    return isinstance(type_, type) and type_ is not Untyped


def _cast(type_: type, value: ast.expr) -> ast.expr:
    return ast.Call(ast.parse(cast_name(type_), mode="eval").body, [value], [])


class TypeInference:
    """The types of the variables and expressions of `module`, for the launch of `case`. Some may be `pinned`."""

    def __init__(self, module: ast.Module, case: Case, numbers: Numbers, pinned: Mapping[Variable, type]) -> None:
        self.variables: dict[Variable, InferredType] = dict(pinned)
        self.of: dict[ast.expr, InferredType] = {}
        self._module, self._case, self._pinned = module, case, pinned
        self._numbers = numbers_for(numbers.capabilities, narrows=case.float_type == "float32")
        self._functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        self._scope = ""
        self._casts: dict[ast.AST, type] = {}
        self._recasts: dict[ast.AST, dict[str, type]] = {}
        self._infer_to_fixed_point()
        self.variables = {key: _concrete(type_) if key[0] else type_ for key, type_ in self.variables.items()}
        self._infer_to_fixed_point()

    def source(self) -> str:
        """Returns the source with its casts. This changes the module."""
        return ast.unparse(ast.fix_missing_locations(_Caster(self._casts, self._recasts).visit(self._module))) + "\n"

    def _infer_to_fixed_point(self) -> None:
        """Goes over the kernel until no variable's type changes. Types only widen, so this ends."""
        kernel, before = [*self._functions.values()][-1], None
        while before != self.variables:
            before, self._casts, self._recasts = dict(self.variables), {}, {}
            self._scope = ""
            self._block([node for node in self._module.body if isinstance(node, ast.Assign)])
            self._scope = kernel.name
            for name, value in self._case.arguments.items():
                type_ = ArrayOf(value.dtype.type, value.ndim) if isinstance(value, np.ndarray) else type(value)
                self._bind(ast.Name(name), type_, kernel)
            self._block(kernel.body)

    def _join(self, left: InferredType, right: InferredType) -> InferredType:
        if left == right:
            return left
        if isinstance(left, tuple) and isinstance(right, tuple):
            return tuple(map(self._join, left, right))
        if not (_is_number(left) and _is_number(right)):
            raise InvalidMutantError("values that may differ in shape or dtype meet")
        for yielding in (bool, IntLiteral):
            if yielding in (left, right):
                return right if left is yielding else left
        return self._numbers.join(left, right)

    def _widen(self, variable: Variable, type_: InferredType) -> InferredType:
        if variable not in self._pinned:
            self.variables[variable] = self._join(self.variables.get(variable, type_), type_)
        return self.variables[variable]

    def _convert(self, node: ast.expr, wanted: InferredType) -> None:
        """Notes a cast around `node`, unless it has the wanted type already."""
        if isinstance(node, ast.Tuple):
            for item, type_ in zip(node.elts, wanted, strict=True):
                self._convert(item, type_)
        elif _concrete(self.of[node]) != _concrete(wanted):
            if not (isinstance(wanted, type) and isinstance(self.of[node], type)):
                raise InvalidMutantError("only a number can be cast")
            self._casts[node] = _concrete(wanted)

    def _bind(self, target: ast.expr, type_: InferredType, statement: ast.stmt, value: ast.expr | None = None) -> None:
        """Widens an assignment's target to `type_`, and notes any cast that it then needs.

        The cast goes round `value`. Without one it follows the statement, or begins its body.
        """
        match target:
            case ast.Name(name):
                wanted = self._widen((self._scope, name), type_)
                if value is not None:
                    self._convert(value, wanted)
                elif _concrete(type_) != _concrete(wanted):
                    self._recasts.setdefault(statement, {})[name] = _concrete(wanted)
            case ast.Tuple(targets):
                types = type_ if isinstance(type_, tuple) else [self._item_of(type_)] * len(targets)
                values: list[Any] = value.elts if isinstance(value, ast.Tuple) else [None] * len(targets)
                for inner, inner_type, inner_value in zip(targets, types, values, strict=True):
                    self._bind(inner, inner_type, statement, inner_value)
            case _:
                self._expression(target)

    def _block(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            self._statement(node)
            self._block(getattr(node, "body", []))
            self._block(getattr(node, "orelse", []))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                type_ = self._expression(value)
                for target in targets:
                    self._bind(target, type_, node, value if len(targets) == 1 else None)
            case ast.AugAssign(target, operator, value):
                type_ = self._arithmetic(target, operator, value)
                if not isinstance(self.of[target], ArrayOf):  # An array is updated in place.
                    self._bind(target, type_, node)
            case ast.For(target, ast.Call(ast.Name("range"), bounds)):
                for bound in bounds:
                    self._expression(bound)
                self._bind(target, int, node)
            case ast.For(target, items):
                self._bind(target, self._item_of(self._expression(items)), node)
            case ast.If(test) | ast.While(test) | ast.Assert(test):
                self._condition(test)
            case ast.Return(ast.expr() as value):
                self._bind(ast.Name("return"), self._expression(value), node, value)
            case ast.Expr(value):
                self._expression(value)

    def _item_of(self, types: InferredType) -> InferredType:
        if not isinstance(types, tuple):
            return types.indexed(1) if isinstance(types, ArrayOf) else Untyped
        if len(set(_concrete(types))) > 1:
            raise InvalidMutantError("the items of a tuple differ in type")
        return _concrete(types[0])

    def _condition(self, node: ast.expr) -> None:
        if isinstance(node, ast.BoolOp):
            for value in node.values:
                self._condition(value)
        else:
            self._expression(node)

    def _expression(self, node: ast.expr) -> InferredType:
        self.of[node] = self._infer(node)
        return self.of[node]

    def _infer(self, node: ast.expr) -> InferredType:
        match node:
            case ast.Constant(value):
                return IntLiteral if type(value) is int else type(value)
            case ast.Name(name) if name in self._functions:
                return Untyped
            case ast.Name(name):
                return self.variables[(self._scope, name) if (self._scope, name) in self.variables else ("", name)]
            case ast.Tuple(items):
                return tuple(map(self._expression, items))
            case ast.Attribute(array, "shape"):
                return (int,) * owner.ndim if isinstance(owner := self._expression(array), ArrayOf) else Untyped
            case ast.Subscript(indexed, index):
                type_, place = self._expression(indexed), self._expression(index)
                axes = place if isinstance(place, tuple) else (place,)
                if Untyped in axes:
                    return Untyped
                return type_.indexed(len(axes)) if isinstance(type_, ArrayOf) else self._item_of(type_)
            case ast.UnaryOp(ast.Not(), operand):
                self._condition(operand)
                return bool
            case ast.UnaryOp(_, operand):
                type_ = self._expression(operand)
                return self._join(type_, IntLiteral) if _is_number(type_) else Untyped
            case ast.BinOp(left, operator, right):
                return self._arithmetic(left, operator, right)
            case ast.Compare(left, _, others):
                operands = [self._expression(operand) for operand in (left, *others)]
                return Untyped if any(each is Untyped or isinstance(each, ArrayOf) for each in operands) else bool
            case ast.BoolOp(_, values):
                for operand in values:
                    self._expression(operand)
                    self._convert(operand, bool)
                return bool
            case ast.IfExp(test, body, orelse):
                self._condition(test)
                return self._either([body, orelse])
            case ast.Call(ast.Name() | ast.Attribute(ast.Name("ab" | "math" | "np")) as function, arguments):
                return self._call(ast.unparse(function), arguments)
            case ast.Call(ast.Attribute(value)) | ast.Attribute(value) if ast.unparse(value) not in _MODULES:
                self._expression(value)
            case ast.Slice() | ast.List() | ast.Starred():
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self._expression(part)
        return Untyped

    def _either(self, values: list[ast.expr]) -> InferredType:
        """Returns the common type of values of which one is chosen, and casts each to it."""
        type_ = functools.reduce(self._join, [self._expression(value) for value in values])
        for value in values:
            self._convert(value, type_)
        return type_

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> InferredType:
        types = {self._expression(left), self._expression(right)}
        if not all(map(_is_number, types)):
            return Untyped
        if types == {bool} and isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor):
            return bool
        if types <= {IntLiteral, bool}:
            return IntLiteral
        type_ = self._numbers.promote(_concrete(self.of[left]), _concrete(self.of[right]))
        if type_ not in (int, np.int64, *FLOAT_TYPES):
            # A Python int wraps as it meets this type, but is refused if the compiler knows that it does not fit.
            for operand in (left, right):
                is_small = isinstance(operand, ast.Constant) and operand.value in range(2**31)
                if _concrete(self.of[operand]) is int and not is_small:
                    self._convert(operand, type_)
        return type_

    def _call(self, name: str, arguments: list[ast.expr]) -> InferredType:
        match name:
            case "min" | "max":
                return self._either(arguments)
            case "divmod":
                return (self._arithmetic(arguments[0], ast.Mod(), arguments[1]),) * 2
            case "ab.private" | "ab.shared":
                ndim = len(arguments[0].elts) if isinstance(arguments[0], ast.Tuple) else 1
                return ArrayOf(getattr(np, ast.unparse(arguments[1]).removeprefix("np.")), ndim)
        types = [self._expression(argument) for argument in arguments]
        match name.split("."):
            case ["len" | "int"]:
                return int
            case ["abs"] | ["ab", "group_cumsum"] if _is_number(types[0]):
                return _concrete(self._join(types[0], IntLiteral))
            case ["math", "sqrt"]:
                return np.float32 if types[0] is np.float32 else float
            case ["np", dtype] if dtype in np.sctypeDict and _is_number(types[0]):
                return _loaded(getattr(np, dtype))
            case ["ab", "index" | "local_index" | "group_index"]:
                return int if len(self._case.grid) == 1 else (int,) * len(self._case.grid)
            case ["ab", _]:
                return None
        return self._helper(self._functions[name], arguments) if name in self._functions else Untyped

    def _helper(self, function: ast.FunctionDef, arguments: list[ast.expr]) -> InferredType:
        caller, self._scope = self._scope, function.name
        for parameter, argument in zip(function.args.args, arguments, strict=True):
            self._bind(ast.Name(parameter.arg), self.of[argument], function, argument)
        self._block(function.body)
        self._scope = caller
        return self.variables.get((function.name, "return"))


class _Caster(ast.NodeTransformer):
    """Writes the noted casts into the syntax tree."""

    def __init__(self, casts: Mapping[ast.AST, type], recasts: Mapping[ast.AST, Mapping[str, type]]) -> None:
        self._casts, self._recasts = casts, recasts

    def visit(self, node: ast.AST) -> Any:
        recasts = self._recasts.get(node, {}).items()
        after = [ast.Assign([ast.Name(name)], _cast(type_, ast.Name(name))) for name, type_ in recasts]
        if isinstance(node, ast.AugAssign) and node.target in self._casts:
            target = ast.parse(ast.unparse(node.target), mode="eval").body
            node = ast.Assign([target], ast.BinOp(node.target, node.op, node.value))
        self.generic_visit(node)
        if isinstance(node, ast.expr):
            return _cast(self._casts[node], node) if node in self._casts else node
        if isinstance(node, ast.For | ast.FunctionDef):
            node.body[:0] = after
            return node
        return [node, *after] if after else node
