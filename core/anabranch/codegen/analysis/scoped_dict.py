"""A dictionary whose writes can be undone, for what holds only until the end of a region."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class ScopedDict(dict[K, V]):
    """A dictionary in which `undo(mark)` takes back every `set` since `mark()`. No value may be None."""

    def __init__(self) -> None:
        self._replaced: list[tuple[K, V | None]] = []

    def set(self, key: K, value: V) -> None:
        self._replaced.append((key, self.get(key)))
        self[key] = value

    def mark(self) -> int:
        return len(self._replaced)

    def undo(self, mark: int) -> None:
        while len(self._replaced) > mark:
            key, earlier = self._replaced.pop()
            if earlier is None:
                del self[key]
            else:
                self[key] = earlier
