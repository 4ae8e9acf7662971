"""Gives a kernel a second body, without the checks that one test of the launch's parameters can settle.

All items take the same body, so the test costs a GPU next to nothing. The loops of the quick body can be unrolled,
and if no check is left in it, it has no atomic to stop a CPU's compiler from making items into SIMD lanes.
When the test fails, which does not mean that an item will fault, the launch runs the body with all its checks.
"""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir
from anabranch.codegen.checks import lower_checks
from anabranch.codegen.dead_code import remove_dead_code
from anabranch.codegen.identities import operands_of
from anabranch.codegen.launch_ranges import LaunchRanges, Needs
from anabranch.codegen.rewriter import Rewriter
from anabranch.codegen.simplifier import Simplifier
from anabranch.ir import Opcode

_LARGEST_COPIED = 2000
"""In statements. A second body for a larger kernel costs more to compile than it is likely to save."""


def lower_checks_once_tested(kernel: ir.Kernel) -> ir.Kernel:
    """As `lower_checks`, with a quick body beside the checked one where that helps. It relies on `bounds`."""
    statements = list(kernel.body.walk())
    if len(statements) > _LARGEST_COPIED or not any(isinstance(statement, ir.Check) for statement in statements):
        return lower_checks(kernel)
    survey = _Survey(kernel)
    if not survey.passed:
        return lower_checks(kernel)
    quick = lower_checks(_Trusting(kernel, survey).run())
    if not survey.needs:
        return quick
    checked = lower_checks(dataclasses.replace(kernel, memories=quick.memories))
    test = survey.test()
    choice = ir.If(test.yields[0], checked.body, quick.body, unlikely=True)
    return dataclasses.replace(checked, body=ir.Region([*test.statements, choice]))


class _Survey:
    """Finds the checks that are `passed` whenever all of `needs` hold."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.builder = Simplifier(kernel)
        self.ranges = LaunchRanges(kernel, self.builder)
        self.passed: set[ir.Statement] = set()
        self.needs: dict[ir.Value, None] = {}
        self._visit(kernel.body)

    def _visit(self, region: ir.Region) -> None:
        ranges = self.ranges
        for statement in region.statements:
            if isinstance(statement, ir.Op):
                ranges.define(statement)
                self._note_wrap(statement)
            elif isinstance(statement, ir.Check) and (needs := ranges.ensuring(statement.condition)) is not None:
                self.passed.add(statement)
                self.needs.update(dict.fromkeys(needs))
            elif isinstance(statement, ir.If):
                for holds, side in zip((True, False), statement.regions, strict=True):
                    with ranges.given(statement.condition, holds):
                        self._visit(side)
            elif isinstance(statement, ir.Loop):
                if isinstance(statement, ir.For):
                    ranges.loops[statement.counter] = statement
                for inner in statement.regions:
                    self._visit(inner)

    def _note_wrap(self, op: ir.Op) -> None:
        """Guess that an index which would count from the end if it were negative is not, unless it is sure to be."""
        if op.opcode is not Opcode.SELECT or self.ranges.steady(op):
            return
        is_negative, wrapped, index = op.args
        if index in operands_of(is_negative, Opcode.LT)[:1] and index in operands_of(wrapped, Opcode.ADD):
            needs = self.ranges.ensuring(is_negative, False)
            if needs is not None:
                self.ranges.settled[op] = index, needs

    def test(self) -> ir.Region:
        """Code that yields whether any need fails. It leaves out those that later ones imply."""
        b, tested = self.builder, []
        with b.facts.scope():
            for need in reversed(self.needs):
                sides = operands_of(need, Opcode.LT)
                if not (sides and sides[0].type.is_integer and b.facts.compare(Opcode.LT, *sides)):
                    tested.append(need)
                    b.facts.assume(need, True)
        always: ir.Value = ir.Const(True, ir.Type.BOOL)
        b.current.yields = (b.not_(functools.reduce(b.and_, tested, always)),)
        remove_dead_code(b.current)
        return b.current

    def ensures(self, needs: Needs) -> bool:
        return all(need in self.needs for need in needs)


class _Trusting(Rewriter):
    def __init__(self, kernel: ir.Kernel, survey: _Survey) -> None:
        super().__init__(kernel)
        self.survey = survey

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        simpler, needs = self.survey.ranges.settled.get(old, (None, ()))
        return self.get(simpler) if simpler and self.survey.ensures(needs) else super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if old not in self.survey.passed:
            super().rewrite_effect(old)
