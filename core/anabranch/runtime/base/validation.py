"""Checking an argument that counts something."""

from __future__ import annotations

import operator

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
