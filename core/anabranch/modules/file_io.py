"""Reads and replaces files. Every failure is a `ModuleError` that is also the `OSError` which caused it."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from anabranch.errors import ModuleError, builtin_of


def as_path(path: str | os.PathLike[str]) -> Path:
    """The user's path, checked."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        text = ""
    if not text or "\0" in text:
        raise ModuleError.also(TypeError)(f"{path!r} is not the path of a file", code="bad-path")
    return Path(text)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """Open a regular file, and give it with its size."""

    def without_waiting(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_NONBLOCK", 0))  # Opening a pipe would wait for a writer.

    with _reporting("read", path), open(path, "rb", opener=without_waiting) as file:
        status = os.fstat(file.fileno())
        _require_regular(status)
        yield file, status.st_size


def replace(path: Path, content: bytes) -> None:
    """Write a file atomically: even if the power fails, the path holds all of the old content or all of the new."""
    with _reporting("written", path):
        real = Path(os.path.realpath(path))  # A link stays a link.
        mode = None
        with contextlib.suppress(FileNotFoundError):
            mode = _require_regular(real.stat())
        partial = real.with_name(f".{real.name[:32]}.{os.urandom(8).hex()}.part")
        try:
            with open(partial, "xb") as file:
                if mode is not None:
                    os.chmod(partial, mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, real)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(partial)
            raise


def _require_regular(status: os.stat_result) -> int:
    """Refuse all but a regular file, and give its permissions."""
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    return stat.S_IMODE(status.st_mode)


@contextlib.contextmanager
def _reporting(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"{path} cannot be {verb}: {error.strerror or error}"
        raise ModuleError.also(builtin_of(error))(message, code="module-file") from error
