"""Builds the stand-ins for classes, and for the members of enums."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import keyword
import types
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn, TypeAlias

from anabranch.errors import ModuleError
from anabranch.frontend import enums, stand_ins, user_classes
from anabranch.modules import stored_functions, symbols
from anabranch.modules.fields import Fields, expect, require

Read: TypeAlias = Callable[[Any], Any]
"""Gives the value that a JSON form stands for."""

_BASES: dict[str, type] = {"tuple": tuple, "int": int, "float": float}
_MOST_LAYERS = 32
_TRUTH = "<truth>"


class _Virtual(type):
    """The metaclass of a stand-in whose original has instances of other classes, which the front end cannot know."""

    def __instancecheck__(cls, instance: object) -> bool:
        return super().__instancecheck__(instance)


def make_class(record: Fields, read: Read) -> type:
    """The class of a record of the kind `class`, `namedtuple` or `subclass`, still without its attributes."""
    name, kind = record.text("name"), record.text("kind")
    if kind == "subclass":
        require(record.text("base") in _BASES, "its base is not tuple, int or float")
        base = _BASES[record.text("base")]
        if base is tuple:
            return type(name, (tuple,), {"__slots__": ()})
        if record.raw("flags") is not None:
            return _flag_class(enum.IntFlag, record, read)
        return types.new_class(name, (base, enum.ReprEnum) if record.get("enum", bool) else (base,))
    if "names" in record:
        return _enum_class(record) if record.raw("flags") is None else _flag_class(enum.Flag, record, read)
    base, members = object, {}
    if kind == "namedtuple":
        base, members = _tuple_class(record), {"__slots__": ()}
    layers = record.records("layers") if "layers" in record else []
    require(len(layers) <= _MOST_LAYERS, f"it has more than {_MOST_LAYERS} layers")
    for layer in layers:
        base = type(name, (base,), dict(members))
        if layer.raw("fields") is not None:
            require(kind == "class", "a tuple cannot be a dataclass")
            base = _dataclass(base, layer)
    if kind == "namedtuple" and record.raw("defaults") is None and not layers:
        members = {**members, "__new__": stand_ins.lost_method(refuse)}  # type: ignore[dict-item]
    return (_Virtual if "virtual" in record else type)(name, (base,), members)


def link_class(made: Any, record: Fields, read: Read) -> None:
    """Give a class all that it refers to but its `attributes`."""
    if record.text("kind") == "namedtuple":
        new = next(base for base in made.__mro__ if "_fields" in vars(base)).__new__
        given = "field_defaults" if "field_defaults" in record else "defaults"
        new.__defaults__ = tuple(map(read, record.optional(given, list) or ()))
        require(len(new.__defaults__) <= len(made._fields), "it has too many defaults")
    layers = record.records("layers") if "layers" in record and "names" not in record else []
    require(not layers or record.text("kind") != "subclass", "a subclass has no layers")
    for base, layer in zip(made.__mro__[1:], reversed(layers), strict=False):
        _set_methods(base, layer, read, symbols.INITIALISERS)
        for field in layer.records("fields") if layer.raw("fields") is not None else ():
            for part in ("default", "default_factory"):
                for form in field.get(part, list):
                    setattr(base.__dataclass_fields__[field.text("name")], part, read(form))
    if "positional" in record:
        stand_ins.note(made, "__match_args__", tuple(record.list_of("positional", str)))
    if "methods" in record:
        _set_methods(made, record, read, symbols.LATER_METHODS)
    if "members" in record:
        members = tuple(map(read, record.get("members", list)))
        require(issubclass(made, enum.Enum) and all(type(each) is made for each in members), "it lists other members")
        setattr(made, enums.MEMBERS, members)


def set_member(owner: Any, name: str, value: Any) -> None:
    """Give a class one of its `attributes`."""
    is_enum = issubclass(owner, enum.Enum)
    if is_enum and (name in owner.__members__ or (name == "__bool__" and not issubclass(owner, int | float))):
        return
    if issubclass(owner, tuple | int | float) or is_enum or dataclasses.is_dataclass(owner):
        require(name not in symbols.TUPLE_MEMBERS, f"it hides `{name}`")
        if name in symbols.OPERATOR_METHODS:
            if stand_ins.is_marked(value) and not stand_ins.name_of(value):  # It is the base's own, written in C.
                return
            value = _special_method(owner, name, value)
    elif name in symbols.OPERATOR_METHODS:
        return
    if isinstance(value, property) and value.fget is not None and not issubclass(owner, tuple):
        value = functools.cached_property(value.fget)  # Unlike a property, it does not hide an instance's stored value.
    setattr(owner, name, value)


def make_number(kind: Any, value: Any) -> object:
    """An instance of the stand-in for a subclass of int or float."""
    is_class = isinstance(kind, type) and issubclass(kind, int | float) and symbols.name_of(kind) is None
    require(is_class and type(value) is user_classes.base_of(kind), "its type is no class of such numbers")
    if issubclass(kind, enum.Flag):
        require(isinstance(member := kind(value), kind), "it is none of its class's flags")
        return member
    made: Any = type(value).__new__(kind, value)
    if issubclass(kind, enum.Enum):
        vars(made).update(_name_=None, _value_=value)
    return made


def make_member(record: Fields, read: Read) -> enum.Enum:
    """A member of an enum that is not one of numbers. Without a `type`, it gets a class of its own."""
    text, truth = record.optional("text", str), expect(record.raw("truth"), bool, "`truth`")
    member: Any
    if "type" in record:
        kind = read(record.raw("type"))
        require(isinstance(kind, enum.EnumType), "its type is no enum")
        if issubclass(kind, enum.Flag):
            member = kind(expect(read(record.raw("bits")), int, "`bits`"))
        else:
            member = kind.__members__.get(record.text("member"))
        require(isinstance(member, kind), "it is none of its class's members")
    else:
        bases = (enum.Enum,) if text is None else (str, enum.Enum)
        kind = types.new_class(record.text("name"), bases, exec_body=lambda body: body.update({"__bool__": _truth}))
        member = object.__new__(kind) if text is None else str.__new__(kind, text)
        vars(member).update(_name_=record.text("member"), _value_=None)
    vars(member)[_TRUTH] = truth
    return member  # type: ignore[no-any-return]


def refuse(*_args: object, **_named: object) -> NoReturn:
    raise ModuleError("this only stands for an object that a stored kernel names", code="not-runnable")


def _truth(member: enum.Enum) -> bool:
    return bool(vars(member).get(_TRUTH, True))


def _check_names(names: list[str], what: str) -> None:
    require(len(names) <= symbols.MOST_FIELDS, f"it has more than {symbols.MOST_FIELDS} {what}")
    require(all(name.isidentifier() and not name[0] == name[-1] == "_" for name in names), "it holds a special name")


def _flag_class(base: Any, record: Fields, read: Read) -> type:
    flags = Fields(record.raw("flags"))
    members = {name: read(form) for name, form in flags.get("members", dict).items()}
    _check_names(list(members), "flags")
    require(all(type(bits) is int for bits in members.values()), "one of its flags is no integer")
    made: type = base(record.text("name"), members, boundary=enum.FlagBoundary(flags.text("boundary")))
    return made


def _enum_class(record: Fields) -> type:
    texts = record.get("names", dict)
    require(0 < len(texts) <= symbols.MOST_FIELDS, f"it must have between 1 and {symbols.MOST_FIELDS} members")
    require(not any(name[:1] == name[-1:] == "_" or not name for name in texts), "it holds a special name")
    make: Any = enum.Enum
    if all(text is None for text in texts.values()):
        made: Any = make(record.text("name"), {name: object() for name in texts})
    else:
        made = make(record.text("name"), {name: expect(text, str, "a text") for name, text in texts.items()}, type=str)
    made.__bool__ = _truth
    return made  # type: ignore[no-any-return]


def _tuple_class(record: Fields) -> type:
    fields = record.list_of("fields", str)
    require(len(fields) <= symbols.MOST_FIELDS, f"it has more than {symbols.MOST_FIELDS} fields")
    plain: Any = collections.namedtuple("Record", fields, rename=True)  # type: ignore[misc]
    require(list(plain._fields) == fields, "its fields are not distinct identifiers")
    return plain


def _dataclass(cls: Any, layer: Fields) -> type:
    """Make a class a frozen dataclass. Of the file, only the names of its fields get into the code that this writes."""
    fields = layer.records("fields")
    names = [field.text("name") for field in fields]
    _check_names(names, "fields")
    require(not any(map(keyword.iskeyword, names)), "one of its fields is a keyword")
    cls.__annotations__ = {f.text("name"): object if f.get("stored", bool) else dataclasses.InitVar for f in fields}
    for field in fields:
        options: dict[str, Any] = {name: field.get(name, bool) for name in ("init", "compare", "repr", "kw_only")}
        options |= {name: None for name in ("default", "default_factory") if field.get(name, list)}
        setattr(cls, field.text("name"), dataclasses.field(**options))
    init, eq, order = (layer.get(name, bool) for name in ("init", "eq", "order"))
    made: type = dataclasses.dataclass(cls, frozen=True, init=init, eq=eq or order, order=order)
    for name in filter(vars(made).__contains__, names):
        delattr(made, name)  # An instance that was stored without a field must not seem to have its default.
    return made


def _set_methods(owner: type, record: Fields, read: Read, allowed: tuple[str, ...]) -> None:
    for name, form in record.get("methods", dict).items():
        require(name in allowed, "it holds a special name")
        setattr(owner, name, _special_method(owner, name, read(form)))


def _special_method(kind: type, name: str, value: Any) -> Callable[..., object]:
    """A special method for a stand-in class. The front end reads its stored text, and Python runs the base's."""
    base = user_classes.base_of(kind)
    on_host = {**vars(object), "__bool__": _has_items, **vars(base)}.get(name, refuse)
    if name == "__iter__" and type(value) is tuple:
        positions = range(len(getattr(kind, "_fields", ())))
        require(all(type(at) is int and at in positions for at in value), "its `__iter__` names no field")
        return lambda items: (tuple.__getitem__(items, at) for at in value)
    if not isinstance(value, FunctionType) or stored_functions.ON_HOST not in value.__globals__:
        return stand_ins.lost_method(on_host)
    if on_host is not refuse:
        value.__globals__[stored_functions.ON_HOST] = on_host
    return value


def _has_items(instance: object) -> bool:
    return not isinstance(instance, tuple) or tuple.__len__(instance) > 0
