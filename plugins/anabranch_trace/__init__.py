"""A timeline of launches, copies, compiles and waits, as Chrome trace JSON, which Perfetto opens.

`relay` is the observer, and hands each report to every open `session`. A session turns reports into `chrome_events`,
writes them to its `file`, and adds up their `totals`. `command` is `anabranch trace`.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from anabranch.spi import Observer, hookimpl
from anabranch_trace.relay import relay

if TYPE_CHECKING:
    import click

__all__ = ["trace"]


@contextlib.contextmanager
def trace(path: str | os.PathLike[str], *, table: bool = True) -> Iterator[None]:
    """Write what every thread does during the block to `path`, and print a `table` of time by kernel.

    The end of the block waits for the traced work, so as to know its times, and raises none of its faults.
    """
    from anabranch_trace.session import Session

    session = Session(path, table=table)
    try:
        session.begin()
        yield
    except BaseException as error:
        try:
            session.end(wait=not isinstance(error, KeyboardInterrupt))
        except OSError as problem:
            error.add_note(f"The trace is cut short: {problem}")
        raise
    session.end(wait=True)


@hookimpl
def anabranch_observers() -> list[Observer]:
    return [relay]


@hookimpl
def anabranch_commands() -> list[click.Command]:
    from anabranch_trace.command import trace_command

    return [trace_command]
