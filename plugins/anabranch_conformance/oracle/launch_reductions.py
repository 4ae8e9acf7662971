"""Finds the statements of a kernel that all its items may run on one element, such as `total[0] += v`."""

from __future__ import annotations

import ast
from collections import Counter
from typing import NamedTuple

_KINDS = {"Add": "sum", "Sub": "sum", "BitOr": "or", "BitAnd": "and", "BitXor": "xor", "min": "min", "max": "max"}
"""The operations that reduce. Those of one kind commute with each other."""
_MEASURES = ("shape", "size", "ndim", "dtype")


class Reduction(NamedTuple):
    """The update of `name[index]`, or of `name` itself, by an operation of the library."""

    name: str
    operation: str
    place: ast.expr | None
    value: ast.expr


def reductions_in(kernel: ast.FunctionDef) -> dict[ast.stmt, Reduction]:
    """Returns the updates of parameters, at indices that all items share, whose elements nothing else names."""
    nodes = list(ast.walk(kernel))
    updates = {node: found for node in nodes if isinstance(node, ast.stmt) and (found := _as_update(node))}
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    parameters = {each.arg for each in kernel.args.args}
    uniform = {"range", "len", *parameters} - set(stores)
    for node in nodes:
        match node:
            case ast.For(ast.Name(name), values) if stores[name] == 1 and _is_uniform(values, uniform):
                uniform.add(name)
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    for node in nodes:
        match node:
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                uses[name] -= 1
            case ast.Attribute(ast.Name(name), attribute) if attribute in _MEASURES:
                uses[name] -= 1
    for node, update in updates.items():
        if update.place is None or _is_uniform(update.place, uniform):
            uses[update.name] -= 1 if isinstance(node, ast.AugAssign) else 2
    kinds = Counter(name for name, _ in {(update.name, _KINDS[update.operation]) for update in updates.values()})
    reduced = {name for name in parameters if kinds[name] == 1 and not uses[name]}
    return {node: update for node, update in updates.items() if update.name in reduced}


def _as_update(node: ast.stmt) -> Reduction | None:
    match node:
        case ast.AugAssign(ast.Name(name), operator, value) if type(operator).__name__ in _KINDS:
            return Reduction(name, type(operator).__name__, None, value)
        case ast.AugAssign(ast.Subscript(ast.Name(name), index), operator, value) if type(operator).__name__ in _KINDS:
            return Reduction(name, type(operator).__name__, index, value)
        case ast.Assign([ast.Subscript(ast.Name(name), index) as target], ast.Call(ast.Name("min" | "max" as f), pair)):
            others = [each for each in pair if ast.unparse(each) != ast.unparse(target)]
            if (len(pair), len(others)) == (2, 1):
                return Reduction(name, f, index, others[0])
    return None


def _is_uniform(expression: ast.expr, uniform: set[str]) -> bool:
    return all(node.id in uniform for node in ast.walk(expression) if isinstance(node, ast.Name))
