"""Mutants of the corpus, as trees that can be shrunk."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence

from anabranch_conformance.corpus import mutated_case
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement


def generate(rng: KernelRandom) -> GeneratedKernel:
    """Returns a mutant. Its mutations decide whether it faults, whatever `rng.may_fault` says."""
    case = mutated_case(rng.initial_seed, rng.capabilities)
    *definitions, kernel = ast.parse(case.source).body
    assert isinstance(kernel, ast.FunctionDef)
    heading = statement(f"def {kernel.name}(PARAMETERS):\n{{0}}", _block(kernel.body))
    tree = block([*(statement(_text(each)) for each in definitions), heading])
    launches = (LaunchInputs(case.grid, case.arguments),)
    return GeneratedKernel(tree, launches, case.group, Counter(), float_type=case.float_type, tolerance=case.tolerance)


def _text(source: ast.AST) -> str:
    return ast.unparse(source).replace("{", "{{").replace("}", "}}")


def _block(lines: Sequence[ast.stmt]) -> SourceNode:
    return block(map(_statement, lines))


def _statement(line: ast.stmt) -> SourceNode:
    if not isinstance(line, ast.If | ast.For | ast.While):
        return statement(_text(line))
    result = statement(_text(line).partition("\n")[0] + "\n{0}", _block(line.body))
    return result.followed_by("\nelse:\n", _block(line.orelse)) if line.orelse else result
