"""Turns what kernels refer to into plain data: numbers, tables, tuples, helpers, and the parts of objects in use.

A module, class or instance is stored with only the attributes that the source may take of it. Where the source spells
the path, as in `config.gain`, that is exact. An object that escapes, by being passed around, gets by speculation every
attribute that is taken of some unknown object.
"""

from __future__ import annotations

import builtins
import collections
import enum
import functools
import inspect
import math
import struct
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from anabranch.errors import CompileError, ModuleError
from anabranch.frontend import (
    MISSING,
    SCALAR_METHODS,
    definition_of,
    is_host_only,
    limits,
    sealing,
    stand_ins,
    texts,
    user_classes,
)
from anabranch.modules import stored_functions, symbols
from anabranch.modules.mentions import mentions_of

JsonRecord: TypeAlias = dict[str, Any]

_DEEPEST_SPECULATION = 12
"""How far attributes are followed by speculation. Properties may make new objects for ever, as `path.parent` does."""
_MOST_SPECULATED = 100_000


class ValueWriter:
    """Collects the objects and blobs of a manifest."""

    def __init__(self) -> None:
        self.objects: list[JsonRecord] = []
        self.blobs: dict[bytes, int] = {}
        self.obstacles: dict[int, str] = {}
        """By id, why a function or an array is stored only as a name."""
        self._known: dict[int, tuple[object, int]] = {}
        self._attributes: dict[tuple[int, str], object] = {}
        self._loose: dict[str, None] = {}
        self._escaped: dict[int, tuple[object, int]] = {}
        self._speculated = 0
        self._pending: collections.deque[Callable[[], object]] = collections.deque()

    def value(self, value: object, depth: int = 0) -> Any:
        """The form of a value that a kernel may do anything with. Call `finish` before the objects are used."""
        form = self._form(value)
        owner = _unwrapped(value)
        if "attributes" in self.record_of(owner) and id(owner) not in self._escaped and depth < _DEEPEST_SPECULATION:
            self._escaped[id(owner)] = (owner, depth)
            self._pending += [functools.partial(self._speculate, owner, name, depth) for name in self._loose]
        return form

    def blob(self, content: bytes) -> int:
        """Store some bytes, and give their number."""
        return self.blobs.setdefault(content, len(self.blobs))

    def finish(self) -> None:
        """Store all that the values so far refer to."""
        while self._pending:
            self._pending.popleft()()

    def record_of(self, value: object) -> JsonRecord:
        """The record of a value. It is empty for one that is written in place, such as a number."""
        known = self._known.get(id(_unwrapped(value)))
        return {} if known is None else self.objects[known[1]]

    def follow(self, function: FunctionType, path: tuple[str, ...]) -> tuple[object, tuple[str, ...]]:
        """Store each step of a path. Gives where it ends, or the tuple or array that it meets, and what is left."""
        value = _outer_value(function, path[0])
        if value is MISSING:
            return vars(builtins).get(path[0], MISSING), path[1:]
        self.record_of(function)["names"][path[0]] = self._form(value)
        for at, name in enumerate(path[1:], 1):
            if value is MISSING or "attributes" not in self.record_of(value):
                return value, path[at:]
            if isinstance(value, int | float) and name in (*SCALAR_METHODS, "dtype") and not hasattr(value, name):
                return value, path[at:]  # The language gives these to every number.
            value = self._attribute(_unwrapped(value), name)
        return value, ()

    def _form(self, value: Any) -> Any:
        value = _unwrapped(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str) and not isinstance(value, enum.Enum):
            return str.__str__(value)
        if not isinstance(value, np.generic) and not _is_subclass(type(value)):
            if isinstance(value, float):
                return float(value) if math.isfinite(value) else {"float": struct.pack(">d", value).hex()}
            if isinstance(value, int):
                return int(value) if value.bit_length() < 54 else {"int": hex(value)}
        if name := symbols.name_of(value):
            return {"symbol": name}
        if id(value) not in self._known:
            record = self._composite(value) or self._named(value)
            self._known[id(value)] = (value, len(self.objects))  # The value is kept, so that its id stays its own.
            self.objects.append(record)
        return {"object": self._known[id(value)][1]}

    def _composite(self, value: Any) -> JsonRecord | None:
        """The record of a value that is no more than its parts."""
        if value is Ellipsis:
            return {"kind": "ellipsis"}
        if isinstance(value, tuple) and not hasattr(type(value), "n_fields"):  # `sys.float_info` counts as an object.
            kind = self.value(type(value)) if _is_subclass(type(value)) else None
            return {"kind": "tuple", "type": kind, "items": [self.value(item) for item in tuple.__iter__(value)]}
        if isinstance(value, slice | range):
            parts = [self.value(part) for part in (value.start, value.stop, value.step)]
            return {"kind": type(value).__name__, "items": parts}
        if isinstance(value, np.dtype) and symbols.NUMERIC_DTYPE.fullmatch(value.str):
            return {"kind": "dtype", "dtype": value.str}
        if isinstance(value, np.generic | np.ndarray) and symbols.NUMERIC_DTYPE.fullmatch(value.dtype.str):
            if isinstance(value, np.generic):
                return {"kind": "scalar", "dtype": value.dtype.str, "bytes": value.tobytes().hex()}
            if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
                self.obstacles[id(value)] = "is a masked array, and a table has no mask"
            elif value.nbytes > limits.TABLE_BYTES:
                self.obstacles[id(value)] = f"has {value.nbytes} bytes, and a constant table may have 64 KiB"
            else:
                data = self.blob(value.tobytes())
                return {"kind": "table", "dtype": value.dtype.str, "shape": list(value.shape), "blob": data}
        if isinstance(value, functools.partial):
            items = [self.value(item) for item in (value.func, *value.args)]
            return {"kind": "partial", "items": items, "keywords": self._values(value.keywords)}
        if isinstance(value, MethodType):
            return {"kind": "method", "items": [self.value(value.__func__), self.value(value.__self__)]}
        if isinstance(value, property):
            return {"kind": "property", "items": [self.value(value.fget)]}
        return None

    def _named(self, value: Any) -> JsonRecord:
        """The record of something with an identity. What it refers to is added later, and may refer back to it."""
        record: JsonRecord = {"kind": "object", "name": type(value).__name__, "identity": stand_ins.name_of(value)}
        if isinstance(value, FunctionType) and self._has_source(value):
            record |= {"kind": "function", "name": value.__name__, "names": {}, **stored_functions.describe(value)}
            self._pending.append(lambda: self._link_function(value, record))
        elif isinstance(value, type) and _is_subclass(value):
            record |= {"name": value.__name__, "bases": list(stand_ins.bases_of(value)), **self._subclass(value)}
            self._pending.append(lambda: self._link_subclass(value, record))
        elif isinstance(value, int | float) and _is_subclass(type(value)):
            record |= {"kind": "number", "type": self._form(type(value)), "value": self._plain_number(value)}
        elif isinstance(value, type | ModuleType):
            record |= {"kind": "class" if isinstance(value, type) else "module", "name": value.__name__}
            if isinstance(value, type) and "builtins:BaseException" in (bases := stand_ins.bases_of(value)):
                record["bases"] = list(bases)
        elif isinstance(value, enum.Enum):
            text = str.__str__(value) if isinstance(value, str) else None
            record |= {"kind": "enum", "member": str(value.name), "truth": bool(value), "text": text}
        elif callable(value):
            name = getattr(value, "__name__", None)
            record |= {"kind": "callable", "name": name if isinstance(name, str) else record["name"]}
        record["attributes"] = {}
        return record

    def _subclass(self, kind: Any) -> JsonRecord:
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return {"kind": "namedtuple", "fields": list(kind._fields)}
        flags = None
        if issubclass(kind, enum.Flag):
            members = {name: self._plain_number(member) for name, member in kind.__members__.items()}
            flags = {"members": members, "boundary": inspect.getattr_static(kind, "_boundary_").value}
        base = user_classes.base_of(kind).__name__
        return {"kind": "subclass", "base": base, "enum": issubclass(kind, enum.Enum), "flags": flags}

    def _plain_number(self, number: Any) -> Any:
        return self._form(int.__int__(number) if isinstance(number, int) else float.__float__(number))

    def _has_source(self, function: FunctionType) -> bool:
        if is_host_only(function):
            return False
        try:
            special = mentions_of(definition_of(function)).special
        except CompileError as error:
            self.obstacles[id(function)] = f"cannot be read: {error.message}"
            return False
        if special:
            self.obstacles[id(function)] = f"uses the special name `{special}`"
        return not special

    def _link_function(self, function: FunctionType, record: JsonRecord) -> None:
        record["defaults"] = [self.value(value) for value in function.__defaults__ or ()]
        record["keyword_defaults"] = self._values(function.__kwdefaults__ or {})
        outer, loose = mentions_of(definition_of(function))
        for path in dict.fromkeys(mention.path for mention in outer):
            end, rest = self.follow(function, path)
            loose += rest
            if self.record_of(end):
                self.value(end)
        for name in loose:
            if name not in self._loose:
                self._loose[name] = None
                self._pending += [
                    functools.partial(self._speculate, owner, name, n) for owner, n in self._escaped.values()
                ]

    def _link_subclass(self, kind: Any, record: JsonRecord) -> None:
        if record["kind"] == "namedtuple":
            is_plain = user_classes.has_plain_new(kind)
            record["defaults"] = [self.value(value) for value in kind.__new__.__defaults__ or ()] if is_plain else None
        for name in symbols.OVERRIDABLE:
            if _is_own(kind, name) and (name != "__init__" or record["kind"] == "namedtuple"):
                self._attribute(kind, name)

    def _speculate(self, owner: object, name: str, depth: int) -> None:
        """Store an attribute of an escaped object, in case the kernel takes it."""
        value = self._attribute(owner, name)
        if self.record_of(value):
            self._speculated += 1
            if self._speculated > _MOST_SPECULATED:
                message = (
                    f"the kernels reach more than {_MOST_SPECULATED} objects, through attributes such as `.{name}`"
                )
                raise ModuleError(message, code="cannot-export", hint="copy the values that they need into globals")
            self.value(value, depth + 1)

    def _attribute(self, owner: Any, name: str) -> object:
        if (id(owner), name) not in self._attributes:
            try:
                value = getattr(owner, name)
            except Exception:  # A property may raise anything. If a kernel needs it, the front end reports it missing.
                value = MISSING
            self._attributes[id(owner), name] = value
            record = self.record_of(owner)
            if value is not MISSING and isinstance(owner, type) and _is_subclass(owner):
                value = _as_member(owner, name, value)
            if value is not MISSING:
                record["attributes"][name] = self._form(value)
        return self._attributes[id(owner), name]

    def _values(self, named: dict[str, object]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in named.items()}


def _is_subclass(kind: type) -> bool:
    """Whether it is a class of tuples or of Python's numbers that was written in Python."""
    is_foreign = user_classes.is_built_in(kind) or issubclass(kind, np.generic) or hasattr(kind, "n_fields")
    return issubclass(kind, tuple | int | float) and not is_foreign


def _is_own(kind: type, name: str) -> bool:
    member = user_classes.find_member(kind, name)
    return member is not MISSING and not user_classes.is_of_enum(member)


def _as_member(kind: Any, name: str, value: Any) -> object:
    """The value to store for an attribute of such a class, or `MISSING` if the stand-in has it by itself."""
    if name in symbols.TUPLE_MEMBERS or (name in symbols.OVERRIDABLE and not _is_own(kind, name)):
        return MISSING
    if name in getattr(kind, "_fields", ()) and isinstance(value, user_classes.FIELD):
        return MISSING
    if name == "__iter__":
        return _order_of(kind)
    is_static = isinstance(inspect.getattr_static(kind, name, None), staticmethod) and callable(value)
    return functools.partial(value) if is_static else value  # A function would be loaded as a method.


def _order_of(kind: Any) -> tuple[int, ...] | None:
    """The positions of the fields that a class's own `__iter__` hands out, or None if it does anything else."""
    if not hasattr(kind, "_fields") or stand_ins.is_lost(kind.__iter__):
        return None
    items = [sealing.Sealed(None) for _ in kind._fields]
    positions = {id(item): position for position, item in enumerate(items)}
    try:
        return tuple([positions[id(item)] for item in sealing.items_of(tuple.__new__(kind, items))])
    except Exception:  # The user's code raised, or gave something other than a field.
        return None


def _outer_value(function: FunctionType, name: str) -> object:
    names = texts.closure_of(function) if name in function.__code__.co_freevars else function.__globals__
    return names.get(name, MISSING)


def _unwrapped(value: Any) -> Any:
    """The function that the front end takes in place of a cached one, or of one that Numba compiled."""
    while isinstance(value, user_classes.CACHED_FUNCTION | staticmethod):
        value = value.__wrapped__
    if callable(value) and not isinstance(value, FunctionType | type):
        plain = getattr(value, "py_func", None)
        return plain if isinstance(plain, FunctionType) else value
    return value
