"""Takes apart and puts together the objects whose members a launch passes: tuples, frozen dataclasses and snapshots."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any, ClassVar

from anabranch.frontend.model.constant_keys import fields_of

_OFFERS_MEMORY = ("__dlpack__", "__dlpack_device__", "__cuda_array_interface__")


class Snapshot(tuple[object, ...]):
    """The attributes of an ordinary object that a kernel reads, as they are at one launch.

    Each object and set of names has a subclass. The value of an attribute that the object lacks is `MISSING`.
    """

    __slots__ = ()
    original: ClassVar[type]
    names: ClassVar[tuple[str, ...]]
    wanted: ClassVar[set[str]]
    """The names that later snapshots of the object are to have."""


class OwnMethod(tuple[object]):
    """Among the attributes in a `Snapshot`, the function of a method that is bound to that very object."""

    __slots__ = ()


class ListItems(tuple[object, ...]):
    """Among the attributes in a `Snapshot`, the items of a list."""

    __slots__ = ()


class MoreAttributesWanted(Exception):
    """Ends a translation that has added to what a `Snapshot` wants. The launch takes a new one, and starts again."""


def is_record(cls: type) -> bool:
    """Whether a class is a frozen dataclass, and no kind of tuple, number, enum or array."""
    options = getattr(cls, "__dataclass_params__", None)
    if options is None or not options.frozen or issubclass(cls, tuple | int | float | complex | str | enum.Enum):
        return False
    return not any(hasattr(cls, name) for name in _OFFERS_MEMORY)


def field_names(cls: type) -> Sequence[str]:
    """The names of the members of a `NamedTuple`, a frozen dataclass or a snapshot. Other classes have none."""
    if issubclass(cls, tuple):
        return cls.names if issubclass(cls, Snapshot) else getattr(cls, "_fields", ())
    return fields_of(cls) if dataclasses.is_dataclass(cls) else ()


def labels(cls: type, count: int) -> list[str]:
    """The text that follows an object's name in the name of each member, such as ".x" or "[0]"."""
    return [f".{name}" for name in field_names(cls)] or [f"[{number}]" for number in range(count)]


def members(value: object) -> list[Any] | None:
    """The items of a tuple or the fields of a frozen dataclass, or None for any other object."""
    if isinstance(value, tuple):
        return list(tuple.__iter__(value))
    return [getattr(value, name, None) for name in field_names(type(value))] if is_record(type(value)) else None


def with_members(value: Any, items: Iterable[object]) -> Any:
    """An object of the same class with other members. None of the class's initialisers runs."""
    if not isinstance(value, tuple):
        changed = object.__new__(type(value))
        for name, item in zip(field_names(type(value)), items, strict=True):
            object.__setattr__(changed, name, item)
        return changed
    try:
        return tuple.__new__(type(value), items)
    except TypeError:  # The class is written in C, as those of PyTorch's results are.
        return tuple(items)


def is_generated(member: object) -> bool:
    """Whether `dataclass` wrote a method."""
    function = getattr(member, "__wrapped__", member) if isinstance(member, FunctionType) else None
    return isinstance(function, FunctionType) and function.__code__.co_qualname.startswith("__create_fn__.")


def generating_class(cls: type, name: str) -> Any:
    """The dataclass whose generated method of that name a class has, or None if its method is any other."""
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    return owner if owner and is_generated(vars(owner)[name]) else None


def initialiser_fields(cls: Any) -> list[dataclasses.Field[Any]]:
    """The fields of a dataclass and its `InitVar`s, in order."""
    code, stored = vars(cls)["__init__"].__code__, fields_of(cls)
    parameters = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return [field for name, field in cls.__dataclass_fields__.items() if name in stored or name in parameters]
