"""Checks a generated kernel on the current device, and turns a failure into a short script."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from dataclasses import replace

import anabranch as ab
from anabranch_conformance.comparing import Case, DisagreementError, check
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.generating import generate_for_device
from anabranch_conformance.fuzzer.reproducer import reproducer
from anabranch_conformance.fuzzer.shrinking import shrink
from anabranch_conformance.oracle import UnspecifiedError

SECONDS_TO_SHRINK = 40.0
_TRIES = 200


def check_seed(
    family: str,
    seed: int,
    *,
    may_fault: bool,
    small: bool,
    announce: Callable[[GeneratedKernel], None] = lambda kernel: None,
) -> str | None:
    """Generates one kernel, and returns what `find_disagreement` does for it.

    A kernel whose result the contract leaves open is replaced by another. `announce` sees each before it runs.
    """
    for attempt in range(_TRIES):
        kernel = generate_for_device(family, seed * _TRIES + attempt, may_fault=may_fault, small=small)
        announce(kernel)
        try:
            return find_disagreement(kernel)
        except UnspecifiedError:
            continue
    raise RuntimeError(f"the oracle refused {_TRIES} generated kernels in a row")


def find_disagreement(kernel: GeneratedKernel, seconds: float = SECONDS_TO_SHRINK) -> str | None:
    """Returns what differs from the oracle, with a script that shows it, or None if the device agrees.

    The kernel is shrunk for up to `seconds`.
    """
    for launch, case in zip(kernel.launches, kernel.cases(), strict=True):
        if failure := _disagreement(case):
            if isinstance(failure.__cause__, ab.DeviceLostError):  # Any smaller kernel would now fail too.
                return _with_script(failure, case)
            still_fails = functools.partial(_fails_with, failure.symptom)
            smallest = shrink(replace(kernel, launches=(launch,)), still_fails, seconds).cases()[0]
            tidy = replace(smallest, source=ast.unparse(ast.parse(smallest.source)) + "\n")
            again = _disagreement(tidy)
            return _with_script(again if again and again.symptom == failure.symptom else failure, tidy)
    return None


def _with_script(failure: DisagreementError, case: Case) -> str:
    return f"{failure}\n\nThis script reproduces it:\n\n{reproducer(case)}"


def _disagreement(case: Case) -> DisagreementError | None:
    try:
        check(case)
    except DisagreementError as failure:
        return failure
    return None


def _fails_with(symptom: str, kernel: GeneratedKernel) -> bool:
    """Returns whether a shrunk kernel is still valid, and still fails with the same symptom."""
    try:
        failure = _disagreement(kernel.cases()[0])
    except (KeyError, NameError, SyntaxError, TypeError, ValueError, UnspecifiedError):  # The cut took too much.
        return False
    return failure is not None and failure.symptom == symptom
