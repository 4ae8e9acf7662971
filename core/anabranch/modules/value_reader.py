"""Builds the values of a manifest. Objects, classes and functions become stand-ins that hold data and run nothing."""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import struct
import types
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from anabranch.compiler import limits, stand_ins
from anabranch.errors import ModuleError
from anabranch.modules import stored_functions, symbols
from anabranch.modules.fields import Fields, expect, item_at, require, within

_NAMED_KINDS = ("function", "namedtuple", "class", "module", "enum", "callable", "object")
_DEEPEST = 64
_MOST_PARTS = 1 << 22
_MOST_FIELDS = 1024


class ValueReader:
    def __init__(self, records: Sequence[Fields], blobs: Sequence[bytes]) -> None:
        self._blobs = blobs
        self._objects: list[Any] = []
        self._bulk: dict[int, tuple[int, int]] = {}
        """By id, how deep a composite is and how many parts it has in all."""
        for number, record in enumerate(records):
            with within(f"object {number}"):
                named = record.text("kind") in _NAMED_KINDS
                self._objects.append(self._named(record) if named else self._composite(record))
        family = object()
        for number, (record, made) in enumerate(zip(records, self._objects, strict=True)):
            with within(f"object {number}"):
                if record.text("kind") in _NAMED_KINDS:
                    stand_ins.mark(made, record.text("identity"), family)
                    self._link(record, made)

    def value(self, form: Any) -> Any:
        if not isinstance(form, dict | list):
            return form
        match list(form.items()) if isinstance(form, dict) else None:
            case [("object", number)]:
                return item_at(self._objects, number, "an object")
            case [("symbol", str(name))]:
                require(name in symbols.BY_NAME, f"{name[:80]!r} is not part of this version's kernel language")
                return symbols.BY_NAME[name]
            case [("int", str(digits))]:
                return int(digits, 16)
            case [("float", str(bits))] if len(bytes.fromhex(bits)) == 8:
                return struct.unpack(">d", bytes.fromhex(bits))[0]
        raise ValueError("a value has no known form")

    def values(self, record: Fields, name: str) -> dict[str, Any]:
        return {key: self.value(form) for key, form in record.get(name, dict).items()}

    def _composite(self, record: Fields) -> object:
        match kind := record.text("kind"):
            case "ellipsis":
                return Ellipsis
            case "dtype":
                return _dtype(record)
            case "scalar":
                return np.frombuffer(bytes.fromhex(record.text("bytes")), _dtype(record)).reshape(())[()]
            case "table":
                data, shape = item_at(self._blobs, record.raw("blob"), "a blob"), record.list_of("shape", int)
                require(len(data) <= limits.TABLE_BYTES and min(shape, default=0) >= 0, "it is no table")
                return np.frombuffer(data, _dtype(record)).reshape(shape)
        parts = [self.value(form) for form in record.get("items", list)]
        keywords = self.values(record, "keywords") if kind == "partial" else {}
        # A few records that each hold the one before twice would otherwise stand for more than memory holds.
        bulks = [self._bulk.get(id(part), (0, 1)) for part in itertools.chain(parts, keywords.values())]
        depth, size = 1 + max((depth for depth, _ in bulks), default=0), 1 + sum(size for _, size in bulks)
        require(depth <= _DEEPEST and size <= _MOST_PARTS, "it is nested too deeply, or has too many parts")
        made = self._assemble(record, parts, keywords)
        self._bulk[id(made)] = (depth, size)
        return made

    def _assemble(self, record: Fields, parts: list[Any], keywords: dict[str, Any]) -> object:
        match record.text("kind"), parts:
            case "tuple", _ if record.raw("type") is None:
                return tuple(parts)
            case "tuple", _:
                kind: Any = self.value(record.raw("type"))
                require(isinstance(kind, type) and issubclass(kind, tuple), "its type is no namedtuple")
                require(len(kind._fields) == len(parts), "it does not have one item for each field")
                return tuple.__new__(kind, parts)
            case "slice", [start, stop, step]:
                return slice(start, stop, step)
            case "range", [int(start), int(stop), int(step)]:
                return range(start, stop, step)
            case "partial", [function, *args]:
                return functools.partial(function, *args, **keywords)
            case "method", [function, owner]:
                return MethodType(function, owner)
            case "property", [function]:
                # Unlike the stubs, a function of the language would really run if the property were read.
                is_real = symbols.name_of(function) or isinstance(function, functools.partial | MethodType)
                require(not is_real, "a property must hold a stored function")
                return property(function)
        raise ValueError(f"it is of no known kind, or has the wrong items for {record.text('kind')[:80]!r}")

    def _named(self, record: Fields) -> object:
        name = record.text("name")
        match record.text("kind"):
            case "function":
                return stored_functions.rebuild(record)
            case "namedtuple":
                return _tuple_class(name, record)
            case "class":
                return type(name, (), {})
            case "module":
                return ModuleType(name)
            case "enum":
                return _member(name, record)
            case "callable":
                return type("function", (), {"__call__": _refuse, "__name__": name})()
        return type(name, (), {})()

    def _link(self, record: Fields, made: Any) -> None:
        if isinstance(made, FunctionType):
            made.__module__, _, made.__qualname__ = record.text("identity").partition(":")
            made.__defaults__ = tuple(map(self.value, record.get("defaults", list))) or None
            made.__kwdefaults__ = self.values(record, "keyword_defaults") or None
            require(len(made.__defaults__ or ()) <= made.__code__.co_argcount, "it has too many defaults")
            for name, value in self.values(record, "names").items():
                require(name.isidentifier() and not name[:2] == name[-2:] == "__", "it holds a special name")
                made.__globals__[name] = value
        elif record.text("kind") == "namedtuple" and record.raw("defaults") is not None:
            made.__new__.__defaults__ = tuple(map(self.value, record.get("defaults", list)))
            require(len(made.__new__.__defaults__) <= len(made._fields), "it has too many defaults")
        for name, value in self.values(record, "attributes").items():
            require(name.isidentifier() and not symbols.is_special(name), "it holds a special name")
            _set_attribute(made, name, value)


def _set_attribute(owner: Any, name: str, value: object) -> None:
    if not isinstance(owner, type):
        vars(owner)["_value_" if isinstance(owner, enum.Enum) and name == "value" else name] = value
        return
    if issubclass(owner, tuple):
        require(name not in symbols.TUPLE_MEMBERS and name not in getattr(owner, "_fields", ()), f"it hides `{name}`")
        if name in symbols.OPERATOR_METHODS:
            if not isinstance(value, FunctionType) or stored_functions.ON_HOST not in value.__globals__:
                return
            if hasattr(tuple, name):  # The library itself indexes and compares tuples.
                value.__globals__[stored_functions.ON_HOST] = getattr(tuple, name)
    setattr(owner, name, value)


def _dtype(record: Fields) -> np.dtype[Any]:
    require(symbols.NUMERIC_DTYPE.fullmatch(record.text("dtype")), "its dtype is not that of a number")
    return np.dtype(record.text("dtype"))


def _tuple_class(name: str, record: Fields) -> type:
    fields = record.list_of("fields", str)
    require(len(fields) <= _MOST_FIELDS, f"it has more than {_MOST_FIELDS} fields")
    plain: Any = collections.namedtuple("Record", fields, rename=True)  # type: ignore[misc]
    require(list(plain._fields) == fields, "its fields are not distinct identifiers")
    # The compiler refuses to build a class that has a `__new__` of its own, and must refuse its stand-in too.
    return type(name, (plain,), {"__slots__": ()} | ({"__new__": _refuse} if record.raw("defaults") is None else {}))


def _member(class_name: str, record: Fields) -> enum.Enum:
    text, truth = record.optional("text", str), expect(record.raw("truth"), bool, "`truth`")
    bases = (enum.Enum,) if text is None else (str, enum.Enum)
    kind: Any = types.new_class(class_name, bases, exec_body=lambda body: body.update({"__bool__": lambda _: truth}))
    member: enum.Enum = object.__new__(kind) if text is None else str.__new__(kind, text)
    vars(member).update(_name_=record.text("member"), _value_=None)
    return member


def _refuse(*_args: object, **_named: object) -> NoReturn:
    raise ModuleError("this only stands for an object that a stored kernel names", code="not-runnable")
