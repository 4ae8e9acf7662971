"""Takes the two bodies that `versioning` gave a kernel apart, so that the host can choose between them.

A compiler that makes a loop of a group's items, as a CPU's does, will not vectorise the quick body beside the other.
"""

from __future__ import annotations

import dataclasses
import struct
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.optimise.constant_folding import TOTAL_ON_INTEGERS, evaluate
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.passes import Pass, history
from anabranch.codegen.rewriter import Rewriter

_REMEMBERED = 256
_SPLIT = Pass("split-versions", lambda kernel, _: kernel)


class LaunchTest:
    """The test by which the host chooses between a kernel's `Versions`: integer arithmetic on the parameter block."""

    def __init__(self, text: str) -> None:
        self.text = text
        """The test as text, which can be stored. `LaunchTest(text)` gives the same test again."""
        kernel = ir.from_json(text)
        self._operations = [statement for statement in kernel.body.statements if isinstance(statement, ir.Op)]
        (self._condition,) = kernel.body.statements[-1].args
        used = {value for statement in kernel.body.statements for value in statement.args}
        self._fields = [field for field in kernel.fields if field in used]
        fields = iter(kernel.fields)
        codes = (
            c if c in "<x" or next(fields) in used else f"{struct.calcsize('<' + c)}x" for c in kernel.abi.params_format
        )
        self._unpack = struct.Struct("".join(codes)).unpack
        """It skips the fields that the test does not use."""
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def passes(self, params: bytes) -> bool:
        """Return whether a launch with this parameter block may run the quick version."""
        numbers = self._unpack(params)
        verdict = self._verdicts.get(numbers)
        if verdict is None:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            verdict = self._verdicts[numbers] = self._compute(numbers)
        return verdict

    def _compute(self, numbers: tuple[int, ...]) -> bool:
        known: dict[ir.Value, ir.Const] = {f: ir.Const(n, f.type) for f, n in zip(self._fields, numbers, strict=True)}
        for op in self._operations:
            args = [arg if isinstance(arg, ir.Const) else known[arg] for arg in op.args]
            is_select = op.opcode is ir.Opcode.SELECT
            result = args[1 if args[0].value else 2] if is_select else evaluate(op.opcode, args, op.type)
            known[op] = ir.Const(0, op.type) if result is None else result  # unspecified, so never selected
        return not known[self._condition].value


class Versions(NamedTuple):
    """A kernel as two kernels, and the test that chooses one for each launch.

    Both have the original's `Abi`. Each may assume that the test chose it.
    """

    test: LaunchTest
    """The test of the parameter block."""
    quick: ir.Kernel
    """The kernel for launches that pass the test. It lacks the checks that the test proves."""
    checked: ir.Kernel
    """The kernel for all other launches, which has every check."""


def split_versions(kernel: ir.Kernel) -> Versions | None:
    """Take a prepared kernel apart into its quick and checked versions, so that the host can choose between them.

    It returns None if the kernel has one version, or if the host cannot compute the choice exactly. Only a kernel for a
    target that does not list "check" has two.
    """
    statements = kernel.body.statements
    if not statements or not isinstance(choice := statements[-1], ir.If) or not choice.chooses_version:
        return None
    before = statements[:-1]
    needed: set[ir.Statement | ir.Value] = {choice.condition}
    for statement in reversed(before):
        if statement in needed:
            needed.update(statement.args)
    if not all(map(_is_known_to_the_host, needed)):
        return None
    deciding = [*filter(needed.__contains__, before), ir.If(choice.condition, ir.Region(), ir.Region())]
    test = LaunchTest(ir.to_json(dataclasses.replace(kernel, body=ir.Region(deciding))))
    quick, checked = (_with_body(kernel, [*before, *side.statements]) for side in (choice.otherwise, choice.then))
    if kept := history.get():
        kept.add(_SPLIT, kernel, quick, runs=test.passes)
        kept.add(_SPLIT, kernel, checked, runs=lambda params: not test.passes(params))
    return Versions(test, quick, checked)


def _is_known_to_the_host(value: object) -> bool:
    """Floats are not, since a device may round them otherwise."""
    if isinstance(value, ir.Op) and not (value.opcode in TOTAL_ON_INTEGERS or value.opcode is ir.Opcode.SELECT):
        return False
    return isinstance(value, ir.Op | ir.Const | ir.Field) and not value.type.is_float


def _with_body(kernel: ir.Kernel, statements: list[ir.Statement]) -> ir.Kernel:
    copy = Rewriter(dataclasses.replace(kernel, body=ir.Region(statements))).run()
    remove_dead_code(copy.body)
    return copy
