"""Turns the failure of a backend's driver or compiler to start into a `BackendUnavailableError`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.errors import BackendUnavailableError, Error

HINT = "install or repair that backend and its driver, or choose another device; `anabranch devices` lists them"


def summary(error: BaseException) -> str:
    """All that an error says, without its location."""
    if isinstance(error, Error):
        return "; ".join(filter(None, (error.message, error.note, error.hint)))
    return f"{type(error).__name__}: {error}"


@contextmanager
def opening(device: object) -> Iterator[None]:
    """A block that opens a device. Whatever goes wrong in it, the device is unavailable."""
    try:
        yield
    except BackendUnavailableError as error:
        error.hint = error.hint or HINT
        raise
    except (Exception, SystemExit) as error:
        raise BackendUnavailableError(f"{device} could not be opened", note=summary(error), hint=HINT) from error


@contextmanager
def using_toolchain(backend: str) -> Iterator[None]:
    """A block that compiles or loads code. A backend may leave it until then to import its compiler, or to run it."""
    try:
        yield
    except (ImportError, OSError) as error:
        if isinstance(error, Error):
            raise
        message = f"the compiler or loader of {backend} could not start"
        raise BackendUnavailableError(message, note=summary(error), hint=HINT) from error
