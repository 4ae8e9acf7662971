"""The interfaces through which plugins offer functions by name, and readers of other kinds of file, to modules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path


class FunctionSource(ABC):
    """A set of kernels or host callables, found by name. Making one is cheap, and its methods are thread-safe."""

    @abstractmethod
    def get_function(self, name: str) -> Callable[..., Any] | None:
        """The function of that name, or None.

        Every lookup that reaches the source asks again, so it may gain names at any time. It should give the same
        object each time, and answer quickly on a miss.
        """

    def names(self) -> Iterable[str]:
        """The names that can be listed, for iteration and for suggestions. `get_function` may know more."""
        return ()


class ModuleLoader(ABC):
    """A reader of one kind of file for `ab.load_module`. Making one is cheap."""

    @abstractmethod
    def accepts(self, path: Path, head: bytes) -> bool:
        """Whether the file is of this kind, by its absolute path and its first 64 bytes or fewer. It loads nothing."""

    @abstractmethod
    def load(self, path: Path) -> FunctionSource:
        """The functions of a file that it accepts. Raises `ModuleError`, naming the cause, if it cannot be loaded."""
