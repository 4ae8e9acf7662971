"""What plugins offer to modules: functions by name, and readers of other kinds of file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path


class FunctionSource(ABC):
    """Kernels or host callables, found by name. Making one is cheap, and its methods are thread-safe."""

    @abstractmethod
    def get_function(self, name: str) -> Callable[..., Any] | None:
        """The function, or None. Every lookup that reaches the source asks again, so it may gain names at any time.

        It should give the same object each time, and answer quickly on a miss.
        """

    def names(self) -> Iterable[str]:
        """The names that can be listed, for iteration and for suggestions. `get_function` may know more."""
        return ()


class ModuleLoader(ABC):
    """Reads one kind of file for `ab.load_module`. Making one is cheap."""

    @abstractmethod
    def accepts(self, path: Path, head: bytes) -> bool:
        """Whether the file is of this kind, by its absolute path and its first 64 bytes or fewer. It loads nothing."""

    @abstractmethod
    def load(self, path: Path) -> FunctionSource:
        """The functions of a file that it accepts. Raises `ModuleError`, naming the cause, if it cannot be loaded."""
