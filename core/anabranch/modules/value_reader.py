"""Builds the values of a manifest. Objects, classes and functions become stand-ins that hold data and run nothing."""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import struct
import types
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from anabranch.errors import ModuleError
from anabranch.frontend import limits, stand_ins, user_classes
from anabranch.modules import stored_functions, symbols
from anabranch.modules.fields import Fields, expect, item_at, require, within

_NAMED_KINDS = ("function", "namedtuple", "subclass", "number", "class", "module", "enum", "callable", "object")
_DEEPEST = 64
_MOST_PARTS = 1 << 22
_MOST_FIELDS = 1024
_BASES: dict[str, type] = {"tuple": tuple, "int": int, "float": float}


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
                require(isinstance(kind, type) and issubclass(kind, tuple), "its type is no class of tuples")
                require(len(getattr(kind, "_fields", parts)) == len(parts), "it does not have one item for each field")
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
            case "subclass":
                return self._subclass(name, record)
            case "number":
                return _number(self.value(record.raw("type")), self.value(record.raw("value")))
            case "class":
                return type(name, (), {})
            case "module":
                return ModuleType(name)
            case "enum":
                return _member(name, record)
            case "callable":
                return type("function", (), {"__call__": _refuse, "__name__": name})()
        return type(name, (), {})()

    def _subclass(self, name: str, record: Fields) -> type:
        require(record.text("base") in _BASES, "its base is not tuple, int or float")
        base = _BASES[record.text("base")]
        if base is tuple:
            return type(name, (tuple,), {"__slots__": ()})
        if record.raw("flags") is None:
            return types.new_class(name, (base, enum.ReprEnum) if record.get("enum", bool) else (base,))
        flags = Fields(record.raw("flags"))
        members = self.values(flags, "members")
        require(len(members) <= _MOST_FIELDS, f"it has more than {_MOST_FIELDS} flags")
        for key, bits in members.items():
            require(key.isidentifier() and not key[0] == key[-1] == "_", "it holds a special name")
            require(type(bits) is int, "one of its flags is no integer")
        make: Any = enum.IntFlag
        made: type = make(name, members, boundary=enum.FlagBoundary(flags.text("boundary")))
        return made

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
        elif record.text("kind") == "namedtuple" and record.raw("defaults") is not None:
            made.__new__.__defaults__ = tuple(map(self.value, record.get("defaults", list)))
            require(len(made.__new__.__defaults__) <= len(made._fields), "it has too many defaults")
        for name, value in self.values(record, "attributes").items():
            require(name.isidentifier() and not symbols.is_special(name), "it holds a special name")
            _set_attribute(made, name, value)


def _set_attribute(owner: Any, name: str, value: object) -> None:
    if not isinstance(owner, type):
        if not isinstance(owner, enum.Enum) or name not in ("name", "value"):
            vars(owner)[name] = value
        elif not isinstance(owner, enum.Flag):  # A flag's follow from its class.
            vars(owner)[f"_{name}_"] = value
        return
    if issubclass(owner, tuple | int | float):
        require(name not in symbols.TUPLE_MEMBERS, f"it hides `{name}`")
        if issubclass(owner, enum.Flag) and name in owner.__members__:
            return
        if name in symbols.OPERATOR_METHODS:
            if stand_ins.is_marked(value) and not stand_ins.name_of(value):  # It is the base's own, written in C.
                return
            value = _special_method(owner, name, value)
        elif isinstance(value, property) and not issubclass(owner, tuple):
            value = _refuse  # Each stored number has the property's value, which a real property would hide.
    setattr(owner, name, value)


def _special_method(kind: type, name: str, value: Any) -> Callable[..., object]:
    """A special method for a stand-in class. The front end reads its stored text, and Python runs the base's."""
    base = user_classes.base_of(kind)
    on_host = vars(base).get(name, _has_items if name == "__bool__" else _refuse)
    if name == "__iter__" and type(value) is tuple:
        positions = range(len(getattr(kind, "_fields", ())))
        require(all(type(at) is int and at in positions for at in value), "its `__iter__` names no field")
        return lambda items: (tuple.__getitem__(items, at) for at in value)
    if name == "__iter__" or not isinstance(value, FunctionType) or stored_functions.ON_HOST not in value.__globals__:
        return stand_ins.lost_method(on_host)
    if on_host is not _refuse:
        value.__globals__[stored_functions.ON_HOST] = on_host
    return value


def _has_items(items: tuple[object, ...]) -> bool:
    return tuple.__len__(items) > 0


def _number(kind: Any, value: Any) -> object:
    is_class = isinstance(kind, type) and issubclass(kind, int | float) and symbols.name_of(kind) is None
    require(is_class and type(value) is user_classes.base_of(kind), "its type is no class of such numbers")
    if issubclass(kind, enum.Flag):
        require(isinstance(member := kind(value), kind), "it is none of its class's flags")
        return member
    made: Any = type(value).__new__(kind, value)
    if issubclass(kind, enum.Enum):
        vars(made).update(_name_=None, _value_=value)
    return made


def _dtype(record: Fields) -> np.dtype[Any]:
    require(symbols.NUMERIC_DTYPE.fullmatch(record.text("dtype")), "its dtype is not that of a number")
    return np.dtype(record.text("dtype"))


def _tuple_class(name: str, record: Fields) -> type:
    fields = record.list_of("fields", str)
    require(len(fields) <= _MOST_FIELDS, f"it has more than {_MOST_FIELDS} fields")
    plain: Any = collections.namedtuple("Record", fields, rename=True)  # type: ignore[misc]
    require(list(plain._fields) == fields, "its fields are not distinct identifiers")
    # The front end refuses to build a class that has a `__new__` of its own, and must refuse its stand-in too.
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
