"""Bounds-check elimination for each launch: drops the checks that one test of the launch's parameters proves.

The pass "add-quick-version" gives the kernel a second body, the quick version, which lacks those checks. All items take
the same body, so the test costs a GPU next to nothing. The loops of the quick version can be unrolled, and if no check
is left in it, it has no atomic to stop a CPU's compiler from making items into SIMD lanes.

When the test fails, which does not mean that an item will fault, the launch runs the checked version, with every check.
"""

from __future__ import annotations

import dataclasses
import functools

from anabranch import ir
from anabranch.codegen.analysis.pattern_matching import ordering
from anabranch.codegen.checks.symbolic_bounds import LaunchBounds, Preconditions
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode

_LARGEST_COPIED = 2000, 150
"""The most statements in a kernel that gets a second body, as a rule and with low thresholds.

For a larger one, that costs more to compile than it is likely to save.
"""


def add_quick_version(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with a quick version beside the checked one, where that helps. It relies on `bounds`.

    If the proofs need no test, the quick version is the only one.
    """
    statements = list(kernel.body.walk())
    if len(statements) > kernel.threshold(*_LARGEST_COPIED) or not any(isinstance(s, ir.Check) for s in statements):
        return kernel
    proofs = _LaunchProofs(kernel)
    if not proofs.proved:
        return kernel
    quick = _CheckRemover(kernel, proofs).run()
    if not proofs.preconditions:
        return quick
    test = proofs.failure_test()
    choice = ir.If(test.yields[0], kernel.body, quick.body, unlikely=True)
    choice.chooses_version = True
    return dataclasses.replace(kernel, body=ir.Region([*test.statements, choice]))


class _LaunchProofs:
    """Finds the checks that are `proved` to pass in every launch for which all the `preconditions` hold."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.launch = LaunchBounds(kernel)
        self.proved: set[ir.Statement] = set()
        self.preconditions: Preconditions = {}
        self._visit(kernel.body)

    def _visit(self, region: ir.Region) -> None:
        launch = self.launch
        for statement in region.statements:
            launch.meet(statement)
            if (
                isinstance(statement, ir.Check)
                and (preconditions := launch.preconditions_for(statement.condition)) is not None
            ):
                self.proved.add(statement)
                self.preconditions.update(preconditions)
            elif isinstance(statement, ir.If):
                for holds, side in zip((True, False), statement.regions, strict=True):
                    with launch.assuming(statement.condition, holds):
                        self._visit(side)
            else:
                for inner in statement.regions:
                    self._visit(inner)

    def failure_test(self) -> ir.Region:
        """Return code that yields whether any precondition fails. It leaves out those that later ones imply."""
        b, tested = self.launch.builder, []
        with b.facts.scope():
            for precondition in reversed(self.preconditions):
                order = ordering(precondition, True)
                if not (order and b.facts.compare(Opcode.LT if order[2] else Opcode.LE, *order[:2])):
                    tested.append(precondition)
                    b.facts.assume(precondition, True)
        always: ir.Value = ir.Const(True, ir.Type.BOOL)
        b.current.yields = (b.not_(functools.reduce(b.and_, tested, always)),)
        remove_dead_code(b.current)
        return b.current


class _CheckRemover(Rewriter):
    """Builds the quick version: drops the proved checks, and the wraps of indices that are proved not negative."""

    def __init__(self, kernel: ir.Kernel, proofs: _LaunchProofs) -> None:
        super().__init__(kernel)
        self.proofs = proofs

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        preconditions = self.proofs.launch.not_negative.get(old)
        if preconditions is not None and preconditions.keys() <= self.proofs.preconditions.keys():
            return self.get(old.args[0])
        return super().rewrite_op(old)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if old not in self.proofs.proved:
            super().rewrite_effect(old)
