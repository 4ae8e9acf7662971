"""Checks of the counts and timeouts that users pass."""

from __future__ import annotations

import numbers
import operator
import time

from anabranch.errors import Error


def as_count(value: int, rule: str, code: str) -> int:
    """The value as an int, zero or more. Otherwise it raises an error that states the rule."""
    try:
        count = operator.index(value)
    except TypeError:
        raise Error.also(TypeError)(f"{rule}; not {value!r}", code=code) from None
    if count < 0:
        raise Error.also(ValueError)(f"{rule}; not {value!r}", code=code)
    return count


def deadline_after(timeout: object) -> float:
    """The time on the monotonic clock at which a timeout ends."""
    message = f"a timeout is a number of seconds, zero or more, or None; not {timeout!r}"
    if not isinstance(timeout, numbers.Real):
        raise Error.also(TypeError)(message, code="bad-timeout")
    if not float(timeout) >= 0:
        raise Error.also(ValueError)(message, code="bad-timeout")
    return time.monotonic() + float(timeout)
