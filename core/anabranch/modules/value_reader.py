"""Builds the values of a manifest. Objects, classes and functions become stand-ins that hold data and run nothing."""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import struct
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.frontend import limits, stand_ins
from anabranch.modules import class_reader, stored_functions, symbols
from anabranch.modules.fields import Fields, expect, item_at, require, within

_NAMED_KINDS = ("function", "namedtuple", "subclass", "number", "class", "module", "enum", "callable", "object")
_DEEPEST = 64
_MOST_PARTS = 1 << 22


class ValueReader:
    """Builds all the objects of a manifest, and then gives the values that refer to them."""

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
                    bases = record.list_of("bases", str) if "bases" in record else ()
                    stand_ins.mark(made, record.text("identity"), family, bases)
        for number, (record, made) in enumerate(zip(records, self._objects, strict=True)):
            with within(f"object {number}"):
                if record.text("kind") in _NAMED_KINDS:
                    self._link(record, made)

    def value(self, form: Any) -> Any:
        """The value that a JSON form stands for."""
        if not isinstance(form, dict | list):
            return form
        match list(form.items()) if isinstance(form, dict) else None:
            case [("object", number)]:
                return item_at(self._objects, number, "an object")
            case [("symbol", str(name))]:
                found = symbols.named(name)
                require(found is not None, f"{name[:80]!r} is not part of this version's kernel language")
                return found
            case [("complex", [real, imag])]:
                return complex(expect(self.value(real), float, "a part"), expect(self.value(imag), float, "a part"))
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
                require(isinstance(kind, type) and issubclass(kind, tuple), "its type is no class of tuples")
                require(len(getattr(kind, "_fields", parts)) == len(parts), "it does not have one item for each field")
                return tuple.__new__(kind, parts)
            case "list", _:
                return parts
            case "union", [_, _, *_] if all(isinstance(part, type) for part in parts):
                return functools.reduce(operator.or_, parts)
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
            case "class" | "namedtuple" | "subclass":
                return class_reader.make_class(record, self.value)
            case "number":
                return class_reader.make_number(self.value(record.raw("type")), self.value(record.raw("value")))
            case "module":
                return ModuleType(name)
            case "enum":
                return class_reader.make_member(record, self.value)
            case "callable":
                return type("function", (), {"__call__": class_reader.refuse, "__name__": name})()
        return type(name, (), {})()

    def _link(self, record: Fields, made: Any) -> None:
        """Give an object what it refers to, once all the objects exist."""
        if isinstance(made, FunctionType):
            made.__module__, _, made.__qualname__ = record.text("identity").partition(":")
            made.__defaults__ = tuple(map(self.value, record.get("defaults", list))) or None
            made.__kwdefaults__ = self.values(record, "keyword_defaults") or None
            require(len(made.__defaults__ or ()) <= made.__code__.co_argcount, "it has too many defaults")
            for name, value in self.values(record, "names").items():
                require(name.isidentifier() and not name[:2] == name[-2:] == "__", "it holds a special name")
                made.__globals__[name] = value
        elif isinstance(made, type):
            class_reader.link_class(made, record, self.value)
        elif record.text("kind") == "object" and "type" in record:
            kind = self.value(record.raw("type"))
            require(isinstance(kind, type) and stand_ins.is_marked(kind), "its type is no stored class")
            made.__class__ = kind
        if "absent" in record:
            stand_ins.note(made, stand_ins.ABSENT, frozenset(record.list_of("absent", str)))
        for name, value in self.values(record, "attributes").items():
            require(name.isidentifier() and symbols.is_storable(name), "it holds a special name")
            _set_attribute(made, name, value)


def _set_attribute(owner: Any, name: str, value: object) -> None:
    if isinstance(owner, type):
        class_reader.set_member(owner, name, value)
    elif not isinstance(owner, enum.Enum) or name not in ("name", "value"):
        vars(owner)[name] = value
    elif not isinstance(owner, enum.Flag):  # A flag's follow from its class.
        vars(owner)[f"_{name}_"] = value


def _dtype(record: Fields) -> np.dtype[Any]:
    if record.text("dtype") == "bfloat16":
        return dtypes.resolve("bfloat16")
    require(symbols.NUMERIC_DTYPE.fullmatch(record.text("dtype")), "its dtype is not that of a number")
    return np.dtype(record.text("dtype"))
