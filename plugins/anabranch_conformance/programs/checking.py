"""Checks a script on the current device, and turns a failure into a short one."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import replace

import anabranch as ab
from anabranch_conformance.comparing import DisagreementError
from anabranch_conformance.programs.running import check
from anabranch_conformance.programs.scripts import Script

SECONDS_TO_SHRINK = 40.0

_REPRODUCER = '''\
import anabranch as ab
from anabranch_conformance.programs import Script, check

SOURCE = """\\
{source}"""
with ab.device("{device}"):
    check(Script(SOURCE, "{optimiser}"))
'''


def reproducer(script: Script) -> str:
    """Returns a program that checks the script on the current device."""
    return _REPRODUCER.format(source=script.source, optimiser=script.optimiser, device=ab.current_device())


def find_disagreement(script: Script, seconds: float = SECONDS_TO_SHRINK) -> str | None:
    """Returns what differs when a script is fused, with a reproducer that is shrunk for up to `seconds`; or None."""
    try:
        check(script)
    except DisagreementError as error:
        failure = error
    else:
        return None
    deadline, skipped = time.monotonic() + seconds, 0
    is_smaller = not isinstance(failure.__cause__, ab.DeviceLostError)  # After that, every script would fail.
    while is_smaller:
        is_smaller = False
        candidates = list(enumerate(_smaller(script.source)))
        # It goes on from where it was, since what failed to shrink before will most likely fail again.
        for position, source in candidates[skipped:] + candidates[:skipped]:
            if time.monotonic() > deadline:
                break
            if again := _failure_like(failure, replace(script, source=source)):
                script, failure, skipped, is_smaller = replace(script, source=source), again, position, True
                break
    return f"{failure}\n\nThis script reproduces it:\n\n{reproducer(script)}"


def _failure_like(failure: DisagreementError, script: Script) -> DisagreementError | None:
    try:
        check(script)
    except DisagreementError as error:
        return error if error.symptom == failure.symptom else None
    except Exception:  # The cut took too much, so that the script is unsound, or fails unfused too.
        return None
    return None


def _smaller(source: str) -> Iterator[str]:
    """Yields the script with a line less, with a step bypassed, without an input, or with fewer repeats."""
    lines = source.splitlines(keepends=True)
    forms = dict(re.findall(r'(\w+) = ab\.\w+\((?:data\(\d+, )?(\([\d, ]*\), "\w+")\)+$', source, re.MULTILINE))
    for at, line in reversed(list(enumerate(lines))):
        before, after = "".join(lines[:at]), "".join(lines[at + 1 :])
        if line.strip():
            yield before + after
        names = [name for name in dict.fromkeys(re.findall(r"\w+", line)) if name in forms]
        for name in names[1:]:
            if forms[name] == forms[names[0]]:
                yield before + re.sub(rf"\b{name}\b", names[0], after)
        if made := re.match(r"(\w+) = ", line):
            yield before + re.sub(rf"\b{made[1]}, |, {made[1]}\b|(?<=\(){made[1]}(?=\))", "", after)
        if count := re.search(r"(?<=range\()\d+|(?<=times=)\d+", line):
            for fewer in sorted({1, int(count[0]) // 2, int(count[0]) - 1} - {0, int(count[0])}):
                yield before + line[: count.start()] + str(fewer) + line[count.end() :] + after
        if "aside" in line:
            yield f"{before}look()\n{after}"
