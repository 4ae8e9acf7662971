"""Mutants of the corpus, as programs that can be shrunk."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence, Set

from anabranch_conformance.corpus import mutated_case
from anabranch_conformance.fuzzer.generated_kernel import Launch, Program
from anabranch_conformance.fuzzer.grammar.tree import Node, block, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES


def mutant_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    """Whether it faults is up to its mutations."""
    case = mutated_case(2 * seed + may_fault, capabilities)
    *definitions, kernel = ast.parse(case.source).body
    assert isinstance(kernel, ast.FunctionDef)
    heading = statement(f"def {kernel.name}(PARAMETERS):\n{{0}}", _block(kernel.body))
    tree = block([*(statement(_text(each)) for each in definitions), heading])
    return Program(tree, (Launch(case.grid, case.arguments),), case.group, Counter())


def _text(source: ast.AST) -> str:
    return ast.unparse(source).replace("{", "{{").replace("}", "}}")


def _block(lines: Sequence[ast.stmt]) -> Node:
    return block(map(_statement, lines))


def _statement(line: ast.stmt) -> Node:
    if not isinstance(line, ast.If | ast.For | ast.While):
        return statement(_text(line))
    result = statement(_text(line).partition("\n")[0] + "\n{0}", _block(line.body))
    return result.followed_by("\nelse:\n", _block(line.orelse)) if line.orelse else result
