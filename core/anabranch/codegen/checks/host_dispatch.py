"""Takes a kernel's quick and checked versions apart, so that the host chooses between them for each launch.

A compiler that makes a loop of a group's items, as a CPU's does, will not vectorise the quick version beside the other.
"""

from __future__ import annotations

import dataclasses
import struct
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.checking_mode.pass_listener import active_listener
from anabranch.codegen.optimise.constant_folding import TOTAL_ON_INTEGERS, evaluate
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir.kernel import version_branch

_MOST_VERDICTS = 256
_PASS_NAME = "split-versions"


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
        """The function that reads from a parameter block only the fields that the test uses."""
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def passes(self, params: bytes) -> bool:
        """Return whether a launch with this parameter block may run the quick version."""
        numbers = self._unpack(params)
        verdict = self._verdicts.get(numbers)
        if verdict is None:
            if len(self._verdicts) >= _MOST_VERDICTS:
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
    choice = version_branch(kernel)
    if choice is None:
        return None
    before = kernel.body.statements[:-1]
    needed: set[ir.Statement | ir.Value] = {choice.condition}
    for statement in reversed(before):
        if statement in needed:
            needed.update(statement.args)
    if not all(map(_is_known_to_the_host, needed)):
        return None
    deciding = [*filter(needed.__contains__, before), ir.If(choice.condition, ir.Region(), ir.Region())]
    test = LaunchTest(ir.to_json(dataclasses.replace(kernel, body=ir.Region(deciding))))
    quick, checked = (_with_body(kernel, [*before, *side.statements]) for side in (choice.otherwise, choice.then))
    if listener := active_listener.get():
        listener.add(_PASS_NAME, kernel, quick, runs=test.passes)
        listener.add(_PASS_NAME, kernel, checked, runs=lambda params: not test.passes(params))
    return Versions(test, quick, checked)


def _is_known_to_the_host(value: object) -> bool:
    """Return whether the host can compute a value exactly. A device may round a float otherwise."""
    if isinstance(value, ir.Op) and not (value.opcode in TOTAL_ON_INTEGERS or value.opcode is ir.Opcode.SELECT):
        return False
    return isinstance(value, ir.Op | ir.Const | ir.Field) and not value.type.is_float


def _with_body(kernel: ir.Kernel, statements: list[ir.Statement]) -> ir.Kernel:
    copy = Rewriter(dataclasses.replace(kernel, body=ir.Region(statements))).run()
    remove_dead_code(copy.body)
    return copy
