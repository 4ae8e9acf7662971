"""Copies of the arrays that a kernel writes, for trials to run on."""

from __future__ import annotations

from collections.abc import Iterable

from anabranch.errors import user_site
from anabranch.frontend import Path
from anabranch.kernels.arguments import Arguments
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base import layouts
from anabranch.runtime.handles.devices import pool_of
from anabranch.runtime.scheduling.commands import COPY
from anabranch.runtime.scheduling.submission import submit
from anabranch.spi import CopyCommand

_ALIGNMENT = 256


class Scratch:
    """The copies. Arguments in one buffer are copied together, so that they keep their strides and overlap."""

    def __init__(self, arguments: Arguments, writes: Iterable[Path]) -> None:
        self.views: dict[Path, View] = {}
        self._copies: list[_Copy] = []
        for owner in {arguments.owners[path] for path in writes}:
            arrays = {path: arguments.views[path] for path, its in arguments.owners.items() if its == owner}
            if any(array.size for array in arrays.values()):
                self._copies.append(_Copy(arrays))
                self.views |= self._copies[-1].views

    def refresh(self) -> None:
        """Queue what gives the next trial the contents that the real launch will find."""
        for copy in self._copies:
            copy.refresh()


class _Copy:
    """The copy of the arguments that are in one buffer."""

    def __init__(self, arrays: dict[Path, View]) -> None:
        self._originals = [array for array in arrays.values() if array.size]
        self._origin = self._originals[0].lease()
        ranges = [_byte_range(array) for array in self._originals]
        self._start = min(start for start, _ in ranges) // _ALIGNMENT * _ALIGNMENT
        context = self._origin.context
        self._lease = pool_of(context).lease(context, max(stop for _, stop in ranges) - self._start)
        storage = Storage(self._lease)
        self.views = {path: self._moved(array, storage) for path, array in arrays.items()}
        self._copies = [view for view in self.views.values() if view.size]

    def _moved(self, array: View, storage: Storage) -> View:
        offset = array.offset - self._start // array.dtype.itemsize if array.size else 0
        return View(storage, array.dtype, array.layout._replace(offset=offset))

    def refresh(self) -> None:
        for original, copy in zip(self._originals, self._copies, strict=True):
            start, stop = _byte_range(original)
            command = CopyCommand(self._lease.buffer, start - self._start, self._origin.buffer, start, stop - start)
            submit(self._lease.engine, COPY, (original.span,), (copy.span,), user_site(), command)


def _byte_range(array: View) -> tuple[int, int]:
    start, stop = layouts.bounds(array.layout)
    return start * array.dtype.itemsize, stop * array.dtype.itemsize
