"""Notes a Ctrl-C, so that the clean-up which follows does not wait again for work that may never end."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anabranch.runtime.scheduling.engine import Engine

GRACE_SECONDS = 1.0
"""How long clean-up still waits after Ctrl-C."""

_engines: set[weakref.ref[Engine]] = set()


def watch(engine: Engine) -> None:
    _engines.add(weakref.ref(engine, _engines.discard))


def note() -> None:
    """The user has tired of the work that is unfinished now. This takes no lock, since the caller may hold any."""
    for reference in list(_engines):
        if (engine := reference()) is not None:
            engine.overdue = [batch for timeline in list(engine.busy) if (batch := timeline.last) is not None]


def is_ctrl_c(error: BaseException | None) -> bool:
    """Whether it is a `KeyboardInterrupt`, or the cancellation that `asyncio.run` makes of one."""
    if not isinstance(error, getattr(sys.modules.get("asyncio"), "CancelledError", ())):
        return isinstance(error, KeyboardInterrupt)
    import signal

    runner = getattr(getattr(signal.getsignal(signal.SIGINT), "func", None), "__self__", None)
    return bool(getattr(runner, "_interrupt_count", 0))


def ended_the_program() -> bool:
    """At exit: whether a Ctrl-C that nobody caught is the reason. At a prompt it would only be the latest error."""
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
