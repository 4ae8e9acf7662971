"""Finds the conditions that guard correctness in some source, and rewrites it so that each can be overruled.

A mutant makes one condition less conservative: it drops the condition, or moves its limit by one.
"""

import ast
import importlib.machinery
import re
from pathlib import Path
from typing import NamedTuple

_NOT_GUARDS = [
    line.partition("  # ")[0].strip()
    for line in Path(__file__).with_name("not_guards.txt").read_text().splitlines()
    if line and not line.startswith("#")
]
_SIDES = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}
"""Which way the right side of a comparison moves to make it hold more often."""
_GIVING_UP = re.compile(
    r"continue|break|return"
    r"( (None|False|\[\]|\(\)|kernel|\(kernel, 1\)|loads|position|PossibleOutcomes\(\)|super\(\).*))?"
)
_SAFEGUARD = re.compile(
    r"\b(require\w*|_forget|_broadcast_faults|drop_faulted_lanes|_note_writes|refused|effects\.append|_irregular_carried)\b"
)

active = None
"""The mutant in force."""
differing = set()
"""The mutants that would have changed some condition's outcome."""


class Mutant(NamedTuple):
    file: str
    line: int
    column: int
    function: str
    condition: str
    replacement: str

    def __str__(self):
        return f"{self.file}:{self.line} in {self.function}: `{self.condition}` becomes `{self.replacement}`"


def _leaves(test, wanted):
    """Each simple part of a condition, and the outcome of it that makes the whole more likely to be `wanted`."""
    if isinstance(test, ast.BoolOp):
        return [leaf for value in test.values for leaf in _leaves(value, wanted)]
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _leaves(test.operand, not wanted)
    return [(test, wanted)]


def _is_guard(leaf):
    """Not a test of an object's class, or of whether it exists: without one, the compiler just crashes."""
    if isinstance(leaf, ast.Compare):
        text = ast.unparse(leaf)
        return not re.search(r"None|opcode (is|in|not in) |OPEN", text)
    if isinstance(leaf, ast.Name | ast.Attribute):
        return bool(
            re.search(
                r"(\b|_)(is_|has_|may_|keeps_|was_|stops|synchronises|diverge|loses|wide|masked|exact|settled|unsigned|repeatable|overlaps|conflicts|equal|holds)",
                ast.unparse(leaf),
            )
        )
    return isinstance(leaf, ast.Call) and bool(
        re.search(
            r"(fits|compare|isdisjoint|all|any|is_\w+|may_\w+|_?diverges|_conflict|_are_disjoint|has_small_stride|_all_within|_may_\w+|masks_memory|writes_outside_item|varies)$",
            ast.unparse(leaf.func),
        )
    )


def _is_number(node):
    return not ast.unparse(node).endswith(".keys()")


def _tests(function):
    """Each condition in a function, and the outcome that is the less conservative."""
    for node in ast.walk(function):
        if isinstance(node, ast.If):
            body = ast.unparse(node.body)
            yield node.test, not (_GIVING_UP.fullmatch(body) or _SAFEGUARD.search(body))
        elif isinstance(node, ast.IfExp):
            yield node.test, ast.unparse(node.body) not in ("None", "[]", "False")
        elif isinstance(node, ast.match_case) and node.guard:
            yield node.guard, True
        elif isinstance(node, ast.comprehension):
            yield from ((test, True) for test in node.ifs)
        elif isinstance(node, ast.Return | ast.Assign) and isinstance(node.value, ast.BoolOp):
            yield node.value, isinstance(node.value.op, ast.And)
        elif isinstance(node, ast.Return) and isinstance(node.value, ast.Compare):
            yield node.value, True


def _mutations(path, tree):
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        for leaf, wanted in (leaf for test in _tests(function) for leaf in _leaves(*test)):
            if not _is_guard(leaf) or any(isinstance(node, ast.NamedExpr) for node in ast.walk(leaf)):
                continue
            replacements = [ast.Constant(wanted)]
            match leaf:
                # Where a test is of a sign or of a count above one, the limit itself seldom arises.
                case ast.Compare(ops=[ast.Lt() | ast.Gt()], comparators=[ast.Constant(0 | 1)]):
                    pass
                case ast.Compare(left, [operator], [right]) if type(operator) in _SIDES and _is_number(right):
                    step = ast.Add() if (_SIDES[type(operator)] > 0) == wanted else ast.Sub()
                    replacements.append(ast.Compare(left, [operator], [ast.BinOp(right, step, ast.Constant(1))]))
            for replacement in replacements:
                name = "/".join(path.parts[-2:])
                mutant = Mutant(
                    name, leaf.lineno, leaf.col_offset, function.name, *map(ast.unparse, (leaf, replacement))
                )
                if not any(re.search(pattern, str(mutant)) for pattern in _NOT_GUARDS):
                    yield mutant, leaf, replacement


def mutants(paths):
    found = {
        mutant[:3] + mutant[4:]: mutant
        for path in paths
        for mutant, *_ in _mutations(path, ast.parse(path.read_text()))
    }
    return sorted(found.values())


def decide(number, outcome, replacement):
    if bool(outcome) == bool(replacement):
        return outcome
    differing.add(number)
    return replacement if number == active else outcome


def instrument(paths, chosen):
    """From now on, importing one of these files gives code in which each chosen mutant's number can be `active`."""
    original = importlib.machinery.SourceFileLoader.get_code

    def get_code(loader, name):
        if (path := Path(loader.path)) not in paths:
            return original(loader, name)
        tree, wrappers = ast.parse(path.read_text()), {}
        for mutant, leaf, replacement in _mutations(path, tree):
            if mutant in chosen:
                decider = ast.parse(f"__import__({__name__!r}).decide", mode="eval").body
                inner = wrappers.get(leaf, leaf)
                wrappers[leaf] = ast.Call(decider, [ast.Constant(chosen.index(mutant)), inner, replacement], [])

        class Wrapping(ast.NodeTransformer):
            def visit(self, node):
                self.generic_visit(node)
                return wrappers.get(node, node)

        return compile(ast.fix_missing_locations(Wrapping().visit(tree)), loader.path, "exec")

    importlib.machinery.SourceFileLoader.get_code = get_code
