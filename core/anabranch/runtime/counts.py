"""Checking an argument that counts something."""

from __future__ import annotations

import operator
from collections.abc import Callable

from anabranch.errors import Error


def as_count(value: int, refusal: Callable[[type[Error]], Error]) -> int:
    """The value as an int, zero or more. Otherwise it raises what `refusal` makes of the fitting error class."""
    try:
        count = operator.index(value)
    except TypeError:
        raise refusal(Error.also(TypeError)) from None
    if count < 0:
        raise refusal(Error.also(ValueError))
    return count
