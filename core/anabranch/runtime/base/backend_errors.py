"""Turns the failure of a backend's driver or compiler to start into an error of ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.errors import BackendUnavailableError, Error

WAY_OUT = "install or repair that backend and its driver, or choose another device; `anabranch devices` lists them"


def summary(error: BaseException) -> str:
    """All that an error says, without its location."""
    if isinstance(error, Error):
        return "; ".join(filter(None, (error.message, error.note, error.hint)))
    return f"{type(error).__name__}: {error}"


@contextmanager
def opening(device: object) -> Iterator[None]:
    """Whatever goes wrong, the device is unavailable."""
    try:
        yield
    except BackendUnavailableError as error:
        error.hint = error.hint or WAY_OUT
        raise
    except (Exception, SystemExit) as error:
        raise BackendUnavailableError(f"{device} could not be opened", note=summary(error), hint=WAY_OUT) from error


@contextmanager
def using_toolchain(backend: str) -> Iterator[None]:
    """A backend may leave it until the first kernel to import its compiler, or to run it."""
    try:
        yield
    except (ImportError, OSError) as error:
        if isinstance(error, Error):
            raise
        message = f"the compiler or loader of {backend} could not start"
        raise BackendUnavailableError(message, note=summary(error), hint=WAY_OUT) from error
