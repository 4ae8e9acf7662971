"""Turns what kernels refer to into plain data: numbers, tables, tuples, helpers, and the parts of objects in use.

A module, class or instance is stored with only the attributes that the source may take of it. Where the source spells
the path, as in `config.gain`, that is exact. An object that escapes, by being passed around, gets by speculation every
attribute that is taken of some unknown object.
"""

from __future__ import annotations

import builtins
import collections
import dataclasses
import enum
import functools
import itertools
import math
import struct
import typing
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import numpy as np

from anabranch.errors import CompileError, ModuleError
from anabranch.frontend import (
    MISSING,
    SCALAR_METHODS,
    definition_of,
    enums,
    is_host_only,
    limits,
    records,
    stand_ins,
    texts,
    user_classes,
)
from anabranch.modules import class_writer, stored_functions, symbols
from anabranch.modules.class_writer import JsonRecord, is_subclass
from anabranch.modules.mentions import mentions_of

_DEEPEST_SPECULATION = 12
"""How far attributes are followed by speculation. Properties may make new objects for ever, as `path.parent` does."""
_MOST_SPECULATED = 100_000
_GENERATORS = ("__iter__", "__reversed__")
_COMPUTED = (int, float, complex, np.generic, np.ndarray, np.dtype, tuple, enum.Enum, FunctionType, type(None))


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
        self._instantiated: set[type] = set()
        self._open_lists: set[int] = set()
        self._probed: set[str] = set()
        self._needs: set[str | type] = {"always"}
        self._waiting: dict[str | type, list[Callable[[], object]]] = {}
        self.has_later_names = False
        """Whether a function spells a special name that version 1 does not allow."""
        self._pending: collections.deque[Callable[[], object]] = collections.deque()

    def value(self, value: object, depth: int = 0) -> Any:
        """The form of a value that a kernel may do anything with. Call `finish` before the objects are used."""
        if isinstance(value, type):
            self._need(value)
        return self._escape(value, depth)

    def argument(self, value: object) -> Any:
        """The form of a value that a launch may pass, for which each dataclass in it needs all its fields."""
        form, pending = self.value(value), [value]
        for each in itertools.islice(pending, _MOST_SPECULATED):
            pending += records.members(each) or ()
            if records.is_record(type(each)):
                self._need(type(each))
        return form

    def when(self, need: str | type, action: Callable[[], object]) -> None:
        """Store more, if it turns out that the kernels may call this class, or show "text"; or else "always"."""
        if need in self._needs or (isinstance(need, type) and "any class" in self._needs):
            self._pending.append(action)
        else:
            self._waiting.setdefault(need, []).append(action)

    def _need(self, need: str | type) -> None:
        self._needs.add(need)
        classes = [each for each in self._waiting if isinstance(each, type)] if need == "any class" else []
        for each in (need, *classes):
            self._pending += self._waiting.pop(each, ())

    def _class_of(self, instance: object) -> Any:
        """The form of a class that the source need not name."""
        kind = type(instance)
        return self._escape(kind, 0) if class_writer.has_methods(kind) else self.form(kind)

    def _escape(self, value: object, depth: int) -> Any:
        form, owner = self.form(value), _unwrapped(value)
        record = self.record_of(owner)
        if "attributes" in record and id(owner) not in self._escaped and depth < _DEEPEST_SPECULATION:
            self._escaped[id(owner)] = (owner, depth)
            self._pending += [functools.partial(self._speculate, owner, name, depth) for name in self._loose]
            if record["kind"] == "object":
                self._pending.append(lambda: self._link_instance(owner, record))
        return form

    def blob(self, content: bytes) -> int:
        """Store some bytes, and give their number."""
        return self.blobs.setdefault(content, len(self.blobs))

    def finish(self) -> None:
        """Store all that the values so far refer to."""
        while self._pending:
            self._pending.popleft()()
        for owner, _ in self._escaped.values():
            if absent := sorted(name for name in self._probed if self._attributes[id(owner), name] is MISSING):
                self.record_of(owner)["absent"] = absent

    def record_of(self, value: object) -> JsonRecord:
        """The record of a value. It is empty for one that is written in place, such as a number."""
        known = self._known.get(id(_unwrapped(value)))
        return {} if known is None else self.objects[known[1]]

    def follow(self, function: FunctionType, path: tuple[str, ...]) -> tuple[object, tuple[str, ...]]:
        """Store each step of a path. Gives where it ends, or the tuple or array that it meets, and what is left."""
        value = _outer_value(function, path[0])
        if value is MISSING:
            return vars(builtins).get(path[0], MISSING), path[1:]
        self.record_of(function)["names"][path[0]] = self.form(value)
        for at, name in enumerate(path[1:], 1):
            if value is MISSING or "attributes" not in self.record_of(value) or not symbols.is_storable(name):
                return value, path[at:]
            if isinstance(value, int | float) and name in (*SCALAR_METHODS, "dtype") and not hasattr(value, name):
                return value, path[at:]  # The language gives these to every number.
            value = self.attribute(_unwrapped(value), name)
        return value, ()

    def form(self, value: Any) -> Any:
        """The form of a value, with none of its attributes."""
        value = _unwrapped(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str) and not isinstance(value, enum.Enum):
            return str.__str__(value)
        if not isinstance(value, np.generic) and not is_subclass(type(value)):
            if isinstance(value, float):
                return float(value) if math.isfinite(value) else {"float": struct.pack(">d", value).hex()}
            if isinstance(value, complex):
                return {"complex": [self.form(value.real), self.form(value.imag)]}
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
            kind = self._class_of(value) if is_subclass(type(value)) else None
            return {"kind": "tuple", "type": kind, "items": [self.value(item) for item in tuple.__iter__(value)]}
        if type(value) is list and len(value) <= limits.TUPLE_ITEMS and id(value) not in self._open_lists:
            self._open_lists.add(id(value))  # Where it holds itself, it is only a name.
            return {"kind": "list", "items": [self.value(item) for item in value]}
        if isinstance(value, slice | range):
            parts = [self.value(part) for part in (value.start, value.stop, value.step)]
            return {"kind": type(value).__name__, "items": parts}
        if isinstance(value, np.dtype) and (dtype := symbols.spelling_of(value)):
            return {"kind": "dtype", "dtype": dtype}
        if isinstance(value, np.generic | np.ndarray) and (dtype := symbols.spelling_of(value.dtype)):
            if isinstance(value, np.generic):
                return {"kind": "scalar", "dtype": dtype, "bytes": value.tobytes().hex()}
            if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
                self.obstacles[id(value)] = "is a masked array, and a table has no mask"
            elif value.nbytes > limits.TABLE_BYTES:
                self.obstacles[id(value)] = f"has {value.nbytes} bytes, and a constant table may have 64 KiB"
            else:
                data = self.blob(value.tobytes())
                return {"kind": "table", "dtype": dtype, "shape": list(value.shape), "blob": data}
        if isinstance(value, functools.partial):
            items = [self.value(item) for item in (value.func, *value.args)]
            return {"kind": "partial", "items": items, "keywords": self._values(value.keywords)}
        if isinstance(value, MethodType):
            return {"kind": "method", "items": [self.value(value.__func__), self.value(value.__self__)]}
        if isinstance(value, property | functools.cached_property):
            return {"kind": "property", "items": [self.value(user_classes.getter_of(value))]}
        if typing.get_origin(value) in (UnionType, typing.Union) and all(isinstance(x, type) for x in value.__args__):
            return {"kind": "union", "items": [self.value(item) for item in value.__args__]}
        return None

    def _named(self, value: Any) -> JsonRecord:
        """The record of something with an identity. What it refers to is added later, and may refer back to it."""
        record: JsonRecord = {"kind": "object", "name": type(value).__name__, "identity": stand_ins.name_of(value)}
        if isinstance(value, FunctionType) and self._has_source(value):
            record |= {"kind": "function", "name": value.__name__, "names": {}, **stored_functions.describe(value)}
            self._pending.append(lambda: self._link_function(value, record))
        elif isinstance(value, type):
            record |= class_writer.describe(self, value)
            self._pending.append(lambda: class_writer.link(self, value, record))
        elif isinstance(value, int | float) and is_subclass(type(value)):
            record |= {"kind": "number", "type": self._class_of(value), "value": self.form(enums.value_of(value))}
        elif isinstance(value, ModuleType):
            record |= {"kind": "module", "name": value.__name__}
        elif isinstance(value, enum.Enum):
            text = str.__str__(value) if isinstance(value, str) else None
            record |= {"kind": "enum", "member": str(value.name), "truth": bool(value), "text": text}
            if class_writer.has_methods(type(value)):
                record["type"] = self._class_of(value)
                if isinstance(value, enum.Flag):
                    record["bits"] = self.form(value.value)
        elif callable(value) and not records.is_record(type(value)):
            name = getattr(value, "__name__", None)
            record |= {"kind": "callable", "name": name if isinstance(name, str) else record["name"]}
        record["attributes"] = {}
        return record

    def _has_source(self, function: FunctionType) -> bool:
        if is_host_only(function):
            return False
        try:
            special = mentions_of(definition_of(function, may_yield=function.__name__ in _GENERATORS)).special
        except CompileError as error:
            self.obstacles[id(function)] = f"cannot be read: {error.message}"
            return False
        if special:
            self.obstacles[id(function)] = f"uses the special name `{special}`"
        return not special

    def _link_function(self, function: FunctionType, record: JsonRecord) -> None:
        record["defaults"] = [self.value(value) for value in function.__defaults__ or ()]
        record["keyword_defaults"] = self._values(function.__kwdefaults__ or {})
        mentions = mentions_of(definition_of(function, may_yield=True))
        loose = mentions.loose + mentions.probed
        self._probed.update(mentions.probed)
        self.has_later_names |= mentions.has_later_names
        if mentions.shows_text:
            self._need("text")
        for path in dict.fromkeys(mention.path for mention in mentions.outer):
            end, rest = self.follow(function, path)
            loose += rest
            if self.record_of(end):
                self.value(end)
            if end is type or end is dataclasses.replace:
                self._need("any class")
        if "__class__" in loose:
            self._need("any class")
        for name in loose:
            if name not in self._loose:
                self._loose[name] = None
                self._pending += [
                    functools.partial(self._speculate, owner, name, n) for owner, n in self._escaped.values()
                ]

    def _link_instance(self, instance: object, record: JsonRecord) -> None:
        """Store the class of an object that escapes, and a dataclass's fields: its strings only if they may matter."""
        kind = self._class_of(instance)
        if self.record_of(type(instance)).get("kind") == "class":
            record["type"] = kind
        if not records.is_record(type(instance)):
            return
        if type(instance) in self._instantiated:  # Two may be compared, or chosen between.
            self._need(type(instance))
        self._instantiated.add(type(instance))
        for name in records.field_names(type(instance)):
            field = getattr(instance, name, None)
            is_computed = isinstance(field, _COMPUTED) or records.is_record(type(field))
            self.when("always" if is_computed else type(instance), functools.partial(self._field, instance, name))

    def _field(self, instance: object, name: str) -> None:
        if (value := self.attribute(instance, name)) is not MISSING:
            self.value(value)

    def _speculate(self, owner: object, name: str, depth: int) -> None:
        """Store an attribute of an escaped object, in case the kernel takes it."""
        value = self.attribute(owner, name)
        if self.record_of(value) and symbols.is_storable(name):
            self._speculated += 1
            if self._speculated > _MOST_SPECULATED:
                message = (
                    f"the kernels reach more than {_MOST_SPECULATED} objects, through attributes such as `.{name}`"
                )
                raise ModuleError(message, code="cannot-export", hint="copy the values that they need into globals")
            self.value(value, depth + 1)

    def attribute(self, owner: Any, name: str) -> object:
        """Store an attribute of an object that has a record, and give its value or `MISSING`."""
        if (id(owner), name) not in self._attributes:
            try:
                value = getattr(owner, name)
            except Exception:  # A property may raise anything. If a kernel needs it, the front end reports it missing.
                value = MISSING
            self._attributes[id(owner), name] = value
            record = self.record_of(owner)
            if value is not MISSING and isinstance(owner, type) and class_writer.has_methods(owner):
                value = class_writer.as_member(owner, name, value)
            if value is not MISSING and symbols.is_storable(name):
                record["attributes"][name] = self.form(value)
        return self._attributes[id(owner), name]

    def _values(self, named: dict[str, object]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in named.items()}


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
