"""The settings of the environment variable `ANABRANCH_OPTIMISER`."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from anabranch.errors import CompileError

_WORDS = ("on", "off", "check", "low-thresholds")


class OptimiserSettings(NamedTuple):
    """The choices that `ANABRANCH_OPTIMISER` makes."""

    optimise: bool
    check: bool
    """Whether the checking mode is on."""
    low_thresholds: bool


def current() -> OptimiserSettings:
    """Return the settings that the environment has at this moment, or raise `CompileError` if they make no sense."""
    return _read(os.environ.get("ANABRANCH_OPTIMISER", ""))


@functools.lru_cache(maxsize=8)
def _read(text: str) -> OptimiserSettings:
    words = set(text.lower().replace(",", " ").split())
    if words - set(_WORDS) or words >= {"on", "off"}:
        raise CompileError.also(ValueError)(
            f"ANABRANCH_OPTIMISER cannot be {text!r}",
            code="bad-option",
            hint="set it to on or off, to check or low-thresholds, or to several with commas but not both on and off",
        )
    return OptimiserSettings("off" not in words, "check" in words, "low-thresholds" in words)
