"""The files that native source was made from, and whether they have changed."""

from __future__ import annotations

import io
import os
import time
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from typing import TypeAlias

_Stamp: TypeAlias = tuple[int, int, int, int]

_COARSEST_CLOCK_NS = 2_000_000_000
_FINE_CLOCK_NS = 20_000_000


class FileText:
    """The text of one file. It is None if there is no such file, and then `problem` says why."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.problem = ""
        self._stamp: _Stamp | None = None
        self.text = self._read()

    def is_current(self) -> bool:
        """Whether the file is unchanged. One that has gone counts as such, so that code which was running goes on."""
        try:
            status = os.stat(self.path)
        except OSError:
            return True
        if (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino) == self._stamp:
            return True
        now = FileText(self.path)
        if now.text not in (None, self.text):
            return False
        self._stamp = now._stamp
        return True

    def _read(self) -> str | None:
        began = time.time_ns()
        try:
            status = os.stat(self.path)
            with open(self.path, "rb") as file:
                encoding = "utf-16" if file.peek(2)[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
                with io.TextIOWrapper(file, encoding, errors="replace") as decoded:
                    text = decoded.read()
        except (OSError, ValueError) as error:
            self.problem = getattr(error, "strerror", None) or str(error)
            return None
        # A second edit in the same tick of the file system's clock would leave the stamp as it is.
        tick = _FINE_CLOCK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSEST_CLOCK_NS
        if abs(began - max(status.st_ctime_ns, status.st_mtime_ns)) > tick:
            self._stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        return text


class SourceFiles:
    """The files that one piece of native source was made from. Each is read once."""

    def __init__(self) -> None:
        self.texts: dict[str, FileText] = {}

    def read(self, path: str) -> FileText:
        if path not in self.texts:
            self.texts[path] = FileText(path)
        return self.texts[path]

    @property
    def current(self) -> bool:
        return all(map(FileText.is_current, self.texts.values()))
