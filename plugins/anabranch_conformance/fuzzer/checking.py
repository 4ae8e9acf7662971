"""Checks a generated program on the current device, and turns a failure into a short script."""

from __future__ import annotations

import ast
import functools
from dataclasses import replace

import numpy as np

import anabranch as ab
from anabranch_conformance.comparing import Case, DisagreementError, check
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.fuzzer.shrinking import shrink
from anabranch_conformance.oracle import UnspecifiedError

SECONDS_TO_SHRINK = 40.0
_SCRIPT = '''\
from math import inf, nan

import numpy as np

import anabranch as ab
from anabranch_conformance.comparing import Case, Setting, check
from anabranch_conformance.samples import Buffer, View

SOURCE = """\\
{source}"""
ARGUMENTS = {{
{arguments}}}
with ab.device("{device}"):
    check(Case(SOURCE, grid={grid}, arguments=ARGUMENTS, group={group}, setting={setting}))
'''


def script(case: Case) -> str:
    arguments = "".join(f'    "{name}": {_spelled(value)},\n' for name, value in case.arguments.items())
    return _SCRIPT.format_map({**vars(case), "arguments": arguments, "device": ab.current_device()})


def _spelled(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"np.array({value.ravel().tolist()}, {value.dtype.name!r}).reshape({value.shape})"
    return repr(value)


def report(program: Program, seconds: float = SECONDS_TO_SHRINK) -> str | None:
    """None if the device agrees with the oracle. Otherwise what differs, and a shrunk script that shows it."""
    for launch, case in zip(program.launches, program.cases(), strict=True):
        if failure := _disagreement(case):
            if isinstance(failure.__cause__, ab.DeviceLostError):  # Any smaller program would now fail too.
                return _with_script(failure, case)
            still_fails = functools.partial(_fails_with, failure.symptom)
            smallest = shrink(replace(program, launches=(launch,)), still_fails, seconds).cases()[0]
            tidy = replace(smallest, source=ast.unparse(ast.parse(smallest.source)) + "\n")
            again = _disagreement(tidy)
            return _with_script(again if again and again.symptom == failure.symptom else failure, tidy)
    return None


def _with_script(failure: DisagreementError, case: Case) -> str:
    return f"{failure}\n\nThis script reproduces it:\n\n{script(case)}"


def _disagreement(case: Case) -> DisagreementError | None:
    try:
        check(case)
    except DisagreementError as failure:
        return failure
    return None


def _fails_with(symptom: str, program: Program) -> bool:
    try:
        failure = _disagreement(program.cases()[0])
    except (NameError, SyntaxError, TypeError, ValueError, UnspecifiedError):  # The cut took something that was needed.
        return False
    return failure is not None and failure.symptom == symptom
