"""Kernels without groups, which draw on the whole grammar."""

from __future__ import annotations

from anabranch_conformance.fuzzer.builders.grammar_builder import GrammarBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, Shape
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.statements import statements


def generate(rng: KernelRandom) -> GeneratedKernel:
    grid = _grid(rng)
    builder = GrammarBuilder(rng, grid)
    scope = builder.scope
    builder.name_position()
    builder.add_arguments()
    builder.begin()
    scope.results = ()
    builder.lines += statements(scope, rng.some_count(1, 2, 3, 4, 5, 6, 8))
    smaller = tuple(rng.randint(1, length) for length in grid)
    return builder.finish([grid] if rng.small else [grid, (*[1] * (len(grid) - 1), grid[-1]), smaller])


def _grid(rng: KernelRandom) -> Shape:
    """Returns a grid whose rows have from one item to several vectors of any width, mostly with a ragged end."""
    whole_vectors = rng.choice((4, 8, 16, 32, 64, 128, 256)) + rng.choice((-1, 0, 0, 1))
    width = rng.choice((rng.randint(1, 20), rng.randint(17, 140), rng.randint(65, 300), whole_vectors))
    rows = max((120 if rng.small else 360) // width, 2)
    heights = rng.choice(((), (), (rng.randint(1, min(rows, 9)),), (2,), (2, rng.randint(1, min(rows // 2, 4)))))
    return (*heights, width)
