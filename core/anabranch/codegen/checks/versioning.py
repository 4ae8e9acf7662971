"""Gives a kernel a second body, without the checks that one test of the launch's parameters can settle.

All items take the same body, so the test costs a GPU next to nothing. The loops of the quick body can be unrolled,
and if no check is left in it, it has no atomic to stop a CPU's compiler from making items into SIMD lanes.
When the test fails, which does not mean that an item will fault, the launch runs the body with all its checks.
"""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir
from anabranch.codegen.analysis.linear_facts import ordering
from anabranch.codegen.checks.launch_bounds import LaunchBounds, Needs
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode

_LARGEST_COPIED = 2000, 150
"""In statements. A second body for a larger kernel costs more to compile than it is likely to save."""


def add_quick_version(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with a quick body beside the checked one, where that helps. It relies on `bounds`."""
    statements = list(kernel.body.walk())
    if len(statements) > kernel.threshold(*_LARGEST_COPIED) or not any(isinstance(s, ir.Check) for s in statements):
        return kernel
    survey = _Survey(kernel)
    if not survey.passed:
        return kernel
    quick = _Trusting(kernel, survey).run()
    if not survey.needs:
        return quick
    test = survey.test()
    choice = ir.If(test.yields[0], kernel.body, quick.body, unlikely=True)
    choice.chooses_version = True
    return dataclasses.replace(kernel, body=ir.Region([*test.statements, choice]))


class _Survey:
    """Finds the checks that are `passed` whenever all of `needs` hold."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.launch = LaunchBounds(kernel)
        self.passed: set[ir.Statement] = set()
        self.needs: Needs = {}
        self._visit(kernel.body)

    def _visit(self, region: ir.Region) -> None:
        launch = self.launch
        for statement in region.statements:
            launch.meet(statement)
            if isinstance(statement, ir.Check) and (needs := launch.ensuring(statement.condition)) is not None:
                self.passed.add(statement)
                self.needs.update(needs)
            elif isinstance(statement, ir.If):
                for holds, side in zip((True, False), statement.regions, strict=True):
                    with launch.given(statement.condition, holds):
                        self._visit(side)
            else:
                for inner in statement.regions:
                    self._visit(inner)

    def test(self) -> ir.Region:
        """Code that yields whether any need fails. It leaves out those that later ones imply."""
        b, tested = self.launch.builder, []
        with b.facts.scope():
            for need in reversed(self.needs):
                order = ordering(need, True)
                if not (order and b.facts.compare(Opcode.LT if order[2] else Opcode.LE, *order[:2])):
                    tested.append(need)
                    b.facts.assume(need, True)
        always: ir.Value = ir.Const(True, ir.Type.BOOL)
        b.current.yields = (b.not_(functools.reduce(b.and_, tested, always)),)
        remove_dead_code(b.current)
        return b.current


class _Trusting(Rewriter):
    def __init__(self, kernel: ir.Kernel, survey: _Survey) -> None:
        super().__init__(kernel)
        self.survey = survey

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        needs = self.survey.launch.not_negative.get(old)
        if needs is not None and needs.keys() <= self.survey.needs.keys():
            return self.get(old.args[0])
        return super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if old not in self.survey.passed:
            super().rewrite_effect(old)
