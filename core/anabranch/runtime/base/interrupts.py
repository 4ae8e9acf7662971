"""Recognises a Ctrl-C, so that the clean-up which follows does not wait again for work that may never end."""

from __future__ import annotations

import sys

GRACE_SECONDS = 1.0
"""How long clean-up still waits after Ctrl-C."""


def is_ctrl_c(error: BaseException | None) -> bool:
    """Whether the error is a `KeyboardInterrupt`, or the cancellation that `asyncio.run` makes of one."""
    if not isinstance(error, getattr(sys.modules.get("asyncio"), "CancelledError", ())):
        return isinstance(error, KeyboardInterrupt)
    import signal

    runner = getattr(getattr(signal.getsignal(signal.SIGINT), "func", None), "__self__", None)
    return bool(getattr(runner, "_interrupt_count", 0))


def ended_the_program() -> bool:
    """Whether an uncaught Ctrl-C is why the process is exiting. At a prompt it would only be the latest error."""
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
