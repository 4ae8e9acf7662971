"""Keeps each pass's result for one kernel, and compares those results on a launch's own arguments."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import (
    BrokenClaimError,
    Fault,
    Interpreter,
    UnknownStatementError,
    interpret,
)
from anabranch.codegen.checking_mode.pass_listener import active_listener
from anabranch.codegen.checking_mode.reference import ReferenceInterpreter
from anabranch.codegen.rewriter import Rewriter
from anabranch.errors import CompileError, Location
from anabranch.ir import messages

_SPARE_ITERATIONS = 4096
"""The iterations that a loop may run beyond the reference's, since a lowered maths function may have loops."""


class _KernelStage(NamedTuple):
    """The kernel as the pass `name` left it. `parent` is the stage that the pass was given."""

    name: str
    kernel: ir.Kernel
    interpreter: type[Interpreter]
    parent: _KernelStage | None
    runs: Callable[[bytes], bool] = lambda params: True
    """Whether a launch with these parameters would run it."""


class _StageResult(NamedTuple):
    """The outcome of interpreting one stage."""

    buffers: Sequence[NDArray[Any]]
    faults: set[Fault]
    has_all_faults: bool
    """Whether `faults` has every item's. Once checks are lowered, it has only the one in the fault record."""
    max_trip_count: int


class History:
    """The stages through which one kernel went, from its translation to the last pass's result."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._first = _KernelStage("translate", _CopyWithBounds(kernel).run(), ReferenceInterpreter, None)
        self._stages = {kernel: self._first}
        self._inputs = {value: value.bounds for value in (*kernel.fields, *kernel.index)}

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """Record the passes that run in a `with` block."""
        token = active_listener.set(self)
        try:
            yield
        finally:
            active_listener.reset(token)

    def add(
        self,
        name: str,
        before: ir.Kernel,
        after: ir.Kernel,
        interpreter: type[Interpreter] | None = None,
        runs: Callable[[bytes], bool] | None = None,
    ) -> None:
        """Verify a pass's result, and keep it. If its input is no known stage, it cannot be run, and is not kept."""
        try:
            ir.verify(after)
        except ir.MalformedKernelError as error:
            raise self._blame(name, str(error)) from None
        if any(value.bounds != bounds for value, bounds in self._inputs.items()):
            raise self._blame(name, "it changed the bounds of a parameter or a coordinate")
        if parent := self._stages.get(before):
            interpreter = interpreter or (Interpreter if parent is self._first else parent.interpreter)
            self._stages[after] = _KernelStage(
                name, _CopyWithBounds(after).run(), interpreter, parent, runs or parent.runs
            )

    def check(self, params: bytes, fields: Sequence[float], buffers: Callable[[], Sequence[NDArray[Any]]]) -> None:
        """Raise a `CompileError` that names the first pass to get this launch wrong. `buffers` makes fresh copies."""
        try:
            reference, first = _run(self._first, fields, buffers())
        except BrokenClaimError as error:
            if error.absolute:
                raise self._blame(self._first.name, str(error), error.where) from None
            return  # The kernel itself is out of range, and has no checks.
        assert isinstance(reference, ReferenceInterpreter)
        most_iterations = 2 * max(first.max_trip_count, math.prod(reference.grid)) + _SPARE_ITERATIONS
        expected = {id(self._first): first}
        for stage in self._stages.values():
            if stage.parent is None or id(stage.parent) not in expected or not stage.runs(params):
                continue
            try:
                _, found = _run(stage, fields, buffers(), most_iterations)
            except UnknownStatementError:
                continue
            except BrokenClaimError as error:
                if error.absolute or not reference.is_nondeterministic:
                    raise self._blame(stage.name, str(error), error.where) from None
                continue
            wanted = expected[id(stage.parent)]
            difference = None if reference.is_nondeterministic else _difference(stage.kernel, found, wanted)
            # Our own maths functions round otherwise than the interpreter's, so later passes are held to this one.
            if difference and not _maths_opcodes(stage.parent.kernel) - _maths_opcodes(stage.kernel):
                raise self._blame(stage.name, difference)
            expected[id(stage)] = found if difference else wanted

    def _blame(self, name: str, problem: str, where: Location | None = None) -> CompileError:
        return CompileError(
            f"the pass {name!r} miscompiled the kernel {self._first.kernel.name}: {problem}",
            code="miscompiled",
            location=where,
            note="this is a bug in anabranch or in the backend, and not in the kernel; the launch was not made",
            hint="please report it; until it is fixed, set ANABRANCH_OPTIMISER=off",
        )


class _CopyWithBounds(Rewriter):
    """Copies a kernel with all its bounds, since a later pass may change the original in place."""

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def run(self) -> ir.Kernel:
        return dataclasses.replace(self.kernel, body=self.copy_of(self.kernel.body))


def _run(
    stage: _KernelStage, fields: Sequence[float], buffers: Sequence[NDArray[Any]], *limits: int
) -> tuple[Interpreter, _StageResult]:
    """Interpret one stage on these buffers, and return the interpreter and the result."""
    kernel, record = stage.kernel, np.zeros(ir.FAULT_WORDS, np.uint32)
    cells = dict(zip(kernel.buffers, (*buffers, record), strict=False))
    interpreter = stage.interpreter(kernel, [*fields, 0] if kernel.faults else fields, cells, *limits)
    faults, max_trip_count = interpret(interpreter)
    if record[0]:
        site, numbers = int(record[0]) - 1, record.view(np.uint64).tolist()
        types, values = kernel.sites[site].value_types, numbers[ir.FAULT_VALUE_WORD // 2 :]
        item = tuple(numbers[ir.FAULT_ITEM_WORD // 2 :][: kernel.ndim])
        faults = {(item, site, tuple(int(type.coerce(value)) for type, value in zip(types, values, strict=False)))}
    return interpreter, _StageResult(buffers, faults, not record[0], max_trip_count)


def _difference(kernel: ir.Kernel, found: _StageResult, wanted: _StageResult) -> str | None:
    """Describe the first difference between two results that a correct pass could not cause, if there is one."""
    # A fault may stop any of its group, and those that go on may fault in turn.
    is_group_stopped = bool(wanted.faults) and kernel.group is not None
    if wanted.faults and not found.faults:
        return f"it lost the fault of {_describe(kernel, min(wanted.faults))}"
    if (false := found.faults - wanted.faults) and wanted.has_all_faults and not is_group_stopped:
        return f"it made up a fault of {_describe(kernel, min(false))}"
    for memory, got, right in zip(
        kernel.buffers, found.buffers, () if is_group_stopped else wanted.buffers, strict=False
    ):
        bits = f"u{got.itemsize}"
        for place in np.flatnonzero((got.view(bits) != right.view(bits)) & ((got == got) | (right == right)))[:1]:
            return f"element {place} of the memory of {memory.name!r} becomes {got[place]}, and not {right[place]}"
    return None


def _describe(kernel: ir.Kernel, fault: Fault) -> str:
    item, site, values = fault
    return f"item {item}, {messages.of_fault(kernel.sites[site], values)[0]}"


def _maths_opcodes(kernel: ir.Kernel) -> set[ir.Opcode]:
    return {op.opcode for op in kernel.body.walk() if isinstance(op, ir.Op) and op.opcode in ir.MATHS}
