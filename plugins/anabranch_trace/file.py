"""A JSON file that grows event by event, and is valid after every write, so that even a killed program leaves one."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any, TypeAlias

Event: TypeAlias = dict[str, Any]

_HEAD, _TAIL = '{"displayTimeUnit":"ns","traceEvents":[\n', b"\n]}\n"
_MOST_UNWRITTEN = 256
_LONGEST_UNWRITTEN_SECONDS = 0.5

_encode = json.JSONEncoder(separators=(",", ":")).encode


class TraceFile:
    """The file of one trace, which takes events in batches.

    Each write replaces the closing brackets of the one before. A pipe, which cannot do that, gets them last.
    """

    def __init__(self, path: str | os.PathLike[str], first: Event) -> None:
        self._path = os.fspath(path)
        self._file = open(self._path, "wb", buffering=0)  # noqa: SIM115 (it is open until `close`)
        self._is_seekable = self._file.seekable()
        self._unwritten = [_HEAD + _encode(first)]
        self._end = 0
        self._written_at = 0.0
        self._problem: OSError | None = None
        self._flush()
        if self._problem is not None:
            self.close()

    def add(self, event: Event) -> None:
        """Add an event. It raises no `OSError`, since a full disk is no reason to stop the program."""
        if self._problem is None:
            self._unwritten.append(",\n" + _encode(event))
            overdue = time.monotonic() - self._written_at > _LONGEST_UNWRITTEN_SECONDS
            if overdue or len(self._unwritten) >= _MOST_UNWRITTEN:
                self._flush()

    def close(self) -> None:
        """Write the last events and close the file. Raises `OSError` if any event is missing."""
        with self._file:
            if self._problem is None:
                self._flush()
            if self._problem is None and not self._is_seekable:
                self._write(_TAIL)
        if self._problem is not None:
            raise OSError(self._problem.errno, self._problem.strerror, self._path)

    def abandon(self) -> None:
        """Close the file without writing to it, as a forked child must."""
        self._file.close()

    def _flush(self) -> None:
        """Write the unwritten events. If that is interrupted, the next call writes the same to the same place."""
        text = "".join(self._unwritten).encode()
        try:
            if self._is_seekable:
                self._file.seek(self._end)
            self._write(text + _TAIL if self._is_seekable else text)
        except OSError as problem:
            self._problem = problem
            self._roll_back()
        else:
            self._end, self._unwritten = self._end + len(text), []
        self._written_at = time.monotonic()

    def _write(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) or 0 :]

    def _roll_back(self) -> None:
        """Go back to the last whole write, which needs no more disk space than it had."""
        with contextlib.suppress(OSError):
            self._file.seek(self._end)
            self._write(_TAIL if self._end else b"")
            self._file.truncate()
