"""Kernels without groups."""

from __future__ import annotations

from collections.abc import Set

from anabranch_conformance.fuzzer.generated_kernel import Draft, Program, Shape
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.statements import statements
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES


def plain_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    grid = _grid(dice)
    draft = Draft(dice, grid, may_fault=may_fault)
    scope = draft.scope
    draft.name_position()
    draft.add_arguments()
    draft.begin()
    scope.results = ()
    draft.lines += statements(scope, dice.some(1, 2, 3, 4, 5, 6, 8))
    smaller = tuple(dice.randint(1, length) for length in grid)
    return draft.finish([grid] if small else [grid, (*[1] * (len(grid) - 1), grid[-1]), smaller])


def _grid(dice: Dice) -> Shape:
    """Rows from one item to several vectors of any width, mostly with a ragged end."""
    whole_vectors = dice.choice((4, 8, 16, 32, 64, 128, 256)) + dice.choice((-1, 0, 0, 1))
    width = dice.choice((dice.randint(1, 20), dice.randint(17, 140), dice.randint(65, 300), whole_vectors))
    rows = max((120 if dice.small else 360) // width, 2)
    heights = dice.choice(((), (), (dice.randint(1, min(rows, 9)),), (2,), (2, dice.randint(1, min(rows // 2, 4)))))
    return (*heights, width)
