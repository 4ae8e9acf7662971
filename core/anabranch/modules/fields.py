"""Checked access to the JSON of a manifest. Whatever is amiss is a `ValueError`."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from anabranch.errors import Error

T = TypeVar("T")

_NOUNS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "an integer",
    float: "a float",
    bool: "true or false",
}


class Fields:
    """One JSON object, whose fields are checked as they are read."""

    def __init__(self, value: object) -> None:
        self._fields: dict[str, Any] = expect(value, dict, "a record")

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def raw(self, name: str) -> Any:
        require(name in self._fields, f"`{name}` is missing")
        return self._fields[name]

    def get(self, name: str, kind: type[T]) -> T:
        return expect(self.raw(name), kind, f"`{name}`")

    def optional(self, name: str, kind: type[T]) -> T | None:
        return None if self.raw(name) is None else self.get(name, kind)

    def text(self, name: str) -> str:
        return self.get(name, str)

    def number(self, name: str, lowest: int = 0, highest: int = 1 << 24) -> int:
        value = self.get(name, int)
        require(lowest <= value <= highest, f"`{name}` is not between {lowest} and {highest}")
        return value

    def list_of(self, name: str, kind: type[T]) -> list[T]:
        return [expect(item, kind, f"an item of `{name}`") for item in self.get(name, list)]

    def records(self, name: str) -> list[Fields]:
        return [Fields(item) for item in self.list_of(name, dict)]


def expect(value: Any, kind: type[T], what: str) -> T:
    """The value itself, if it has exactly this type."""
    if type(value) is not kind:
        raise ValueError(f"{what} must be {_NOUNS[kind]}, not {reprlib.repr(value)}")
    return value


def require(holds: object, otherwise: str) -> None:
    """Raise a `ValueError` with this message, unless the condition holds."""
    if not holds:
        raise ValueError(otherwise)


def item_at(items: Sequence[T], index: object, what: str) -> T:
    """The earlier item that a record refers to by its number."""
    number = expect(index, int, f"the number of {what}")
    require(0 <= number < len(items), f"it refers to {what} that is not defined before it")
    return items[number]


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Say where a problem lies. These are also the errors with which Python and NumPy refuse what a file gives them."""
    try:
        yield
    except Error as error:
        raise ValueError(f"{place}: {error.message}") from error
    except (ValueError, TypeError, OverflowError, SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{place}: {error or type(error).__name__}") from error
