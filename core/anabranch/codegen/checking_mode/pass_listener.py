"""The hook through which passes report their results to the checking mode, without importing the rest of it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from anabranch import ir

if TYPE_CHECKING:
    from anabranch.codegen.checking_mode.interpreter import Interpreter


class PassListener(Protocol):
    """A keeper of each pass's result, such as `History`."""

    def add(
        self,
        name: str,
        before: ir.Kernel,
        after: ir.Kernel,
        interpreter: type[Interpreter] | None = None,
        runs: Callable[[bytes], bool] | None = None,
    ) -> None:
        """Take the result of the pass `name`.

        `interpreter` is as in `Pass`. `runs`, if given, says whether a launch with some parameter block runs this
        result.
        """


active_listener: ContextVar[PassListener | None] = ContextVar("anabranch.active_listener", default=None)
"""The listener for the kernel that is being compiled, in the checking mode."""
