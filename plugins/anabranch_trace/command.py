"""`anabranch trace`: runs a script as Python would, inside a trace."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import signal
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

import click

from anabranch_trace.escaping import plain
from anabranch_trace.session import Session

_INTERRUPTED = 128 + signal.SIGINT

_replaced_mains: list[ModuleType] = []
"""Keeps alive the `__main__` that the script's replaces, which is still running this command."""


@click.command("trace", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@click.option("-o", "--output", default="trace.json", metavar="FILE", show_default=True, help="Where to write it.")
@click.argument("argv", nargs=-1, type=click.UNPROCESSED, metavar="SCRIPT [ARGS]...")
def trace_command(output: str, argv: tuple[str, ...]) -> None:
    """Run a script, and write a timeline of its work for Perfetto.

    All that follows SCRIPT is the script's, and so is the exit status.
    """
    if not argv:
        raise click.ClickException("name the script to run: anabranch trace [--output FILE] SCRIPT [ARGS]")
    code = _compile(argv[0])
    session = _open(output, argv[0])
    status: object = _INTERRUPTED
    try:
        session.begin()
        status = _run(code, argv)
    finally:
        if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.current_thread()):
            atexit.register(_end, session, wait=status != _INTERRUPTED)  # By then Python has joined them.
        elif not _end(session, wait=status != _INTERRUPTED):
            status = status or 1
    raise SystemExit(status)


def _compile(script: str) -> CodeType:
    """The script's code, or else an error of one line."""
    try:
        with open(script, "rb") as file:
            return compile(file.read(), os.path.abspath(script), "exec", dont_inherit=True)
    except OSError as error:
        if script.startswith("-"):
            raise click.ClickException(f"{plain(script)} is neither a script nor an option of trace") from None
        raise click.ClickException(f"cannot read {plain(script)}: {error.strerror}") from None
    except SyntaxError as error:
        reason = f"{error.msg} (line {error.lineno})" if error.lineno else error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        reason = str(error) or "it is too deeply nested"
    raise click.ClickException(f"{plain(script)} is not a Python script: {plain(reason)}")


def _open(output: str, script: str) -> Session:
    """A session that writes to `output`, or else an error of one line."""
    with contextlib.suppress(OSError):
        if os.path.samefile(output, script):
            raise click.ClickException(f"the trace would overwrite the script, {plain(script)}")
    try:
        return Session(output, table=True)
    except OSError as error:
        raise click.ClickException(f"cannot write {plain(output)}: {error.strerror}") from None


def _run(code: CodeType, argv: tuple[str, ...]) -> object:
    """Run the script, and return its exit status. It stays `__main__` afterwards, for its threads and exit handlers."""
    path, module = code.co_filename, ModuleType("__main__")
    vars(module).update(
        __file__=path, __cached__=None, __builtins__=builtins, __loader__=SourceFileLoader("__main__", path)
    )
    _replaced_mains.append(sys.modules["__main__"])
    sys.modules["__main__"], sys.argv = module, list(argv)
    if not sys.flags.safe_path:
        sys.path[:1] = [os.path.dirname(os.path.realpath(path))]
    try:
        exec(code, vars(module))
    except SystemExit as stop:
        return stop.code
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _end(session: Session, *, wait: bool) -> bool:
    """End the session, and return whether the trace is whole."""
    try:
        session.end(wait=wait)
    except OSError as error:
        click.echo(f"Error: the trace in {plain(str(error.filename))} is cut short: {error.strerror}", err=True)
        return False
    return True
