"""Describes classes in a manifest: their fields, members and special methods."""

from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any, Protocol, TypeAlias

import numpy as np

from anabranch.frontend import MISSING, enums, records, sealing, stand_ins, user_classes
from anabranch.modules import symbols

JsonRecord: TypeAlias = dict[str, Any]


class Values(Protocol):
    """The writer of the values that a class refers to."""

    def value(self, value: object) -> Any: ...
    def form(self, value: object) -> Any: ...
    def attribute(self, owner: object, name: str) -> object: ...
    def when(self, need: str | type, action: Callable[[], object]) -> None: ...


def is_subclass(kind: type) -> bool:
    """Whether it is a class of tuples or of Python's numbers that was written in Python."""
    is_foreign = user_classes.is_built_in(kind) or issubclass(kind, np.generic) or hasattr(kind, "n_fields")
    return issubclass(kind, tuple | int | float) and not is_foreign


def has_methods(kind: type) -> bool:
    """Whether a kernel runs the special methods of a class."""
    return is_subclass(kind) or records.is_record(kind) or _is_whole_enum(kind)


def _is_whole_enum(kind: type) -> bool:
    """Whether it is an enum that can be stored with all its members."""
    if not issubclass(kind, enum.Enum) or issubclass(kind, tuple | complex | np.generic):
        return False
    are_names = all(name.isidentifier() and not name[0] == name[-1] == "_" for name in kind.__members__)
    return are_names and len(enums.members_of(kind)) > 0 and len(kind.__members__) <= symbols.MOST_FIELDS


def describe(values: Values, kind: Any) -> JsonRecord:
    """The fields of a class's record that a reader needs in order to make the class."""
    record: JsonRecord = {"kind": "class", "name": kind.__name__, "bases": list(stand_ins.bases_of(kind))}
    if issubclass(kind, tuple) and is_subclass(kind) and hasattr(kind, "_fields"):
        record |= {"kind": "namedtuple", "fields": list(kind._fields)}
    elif is_subclass(kind):
        base = user_classes.base_of(kind).__name__
        record |= {"kind": "subclass", "base": base, "enum": issubclass(kind, enum.Enum), "flags": _flags(values, kind)}
    elif _is_whole_enum(kind):
        texts = {member.name: str.__str__(member) if isinstance(member, str) else None for member in kind}
        record |= {"names": texts, "flags": _flags(values, kind)}
    if records.is_record(kind) or (record["kind"] == "namedtuple" and not user_classes.has_plain_new(kind)):
        record["layers"] = [_layer(values, kind, base) for base in reversed(kind.__mro__) if _is_layer(base)]
    if has_methods(kind) and hasattr(kind, "__match_args__"):
        record["positional"] = list(map(str, kind.__match_args__))
    if _claims_other_classes(kind):
        record["virtual"] = True
    return record


def link(values: Values, kind: Any, record: JsonRecord) -> None:
    """Add what a class refers to, which may refer back to it."""
    if record["kind"] == "namedtuple":
        new = next(base for base in kind.__mro__ if "_fields" in vars(base)).__new__
        defaults = [values.value(value) for value in new.__defaults__ or ()]
        record |= {"defaults": None, "field_defaults": defaults} if "layers" in record else {"defaults": defaults}
    if not has_methods(kind):
        return
    for name in symbols.OVERRIDABLE:
        if _is_own(kind, name) and (name != "__init__" or record["kind"] == "namedtuple"):
            values.attribute(kind, name)
    for name in symbols.LATER_METHODS:
        if _is_own(kind, name):
            record.setdefault("methods", {})[name] = None
            need = "text" if name in symbols.TEXT_METHODS else "always"
            values.when(need, functools.partial(_store, values, record["methods"], kind, name))
    if _is_whole_enum(kind):
        members = enums.members_of(kind)
        record["members"] = [values.value(member) for member in members]
        for name in [*kind.__members__, *(member.name for member in members)]:
            values.attribute(kind, name)
        for member in members:
            for name in ("name", "value") if isinstance(member.value, int | float | str) else ("name",):
                values.attribute(member, name)


def as_member(kind: Any, name: str, value: Any) -> object:
    """The value to store for an attribute of a class with methods, or `MISSING` if the stand-in has it by itself."""
    if name in symbols.TUPLE_MEMBERS or (name in symbols.OVERRIDABLE and not _is_own(kind, name)):
        return MISSING
    if name in getattr(kind, "_fields", ()) and isinstance(value, user_classes.FIELD):
        return MISSING
    if name == "__iter__":
        return value if (order := _order_of(kind)) is None else order
    is_static = isinstance(inspect.getattr_static(kind, name, None), staticmethod) and callable(value)
    return functools.partial(value) if is_static else value  # A function would be loaded as a method.


def _flags(values: Values, kind: Any) -> JsonRecord | None:
    if not issubclass(kind, enum.Flag):
        return None
    members = {name: values.form(enums.value_of(member)) for name, member in kind.__members__.items()}
    return {"members": members, "boundary": inspect.getattr_static(kind, "_boundary_").value}


def _is_layer(base: type) -> bool:
    """Whether a base takes part in making or comparing the instances of a dataclass or of a `NamedTuple`."""
    if issubclass(base, tuple):
        return "__new__" in vars(base) and "_fields" not in vars(base) and base is not tuple
    is_library = base.__module__ in ("builtins", "typing")
    return not is_library and any(name in vars(base) for name in ("__dataclass_fields__", "__init__", "__post_init__"))


def _layer(values: Values, kind: type, base: Any) -> JsonRecord:
    own = {name: not records.is_generated(member) for name, member in vars(base).items()}
    names = ["__new__"] if issubclass(kind, tuple) else ["__init__", "__post_init__"]
    layer: JsonRecord = {"methods": {name: None for name in names if own.get(name)}, "fields": None}
    for name in layer["methods"]:
        values.when(kind, functools.partial(_store, values, layer["methods"], base, name))
    if "__dataclass_fields__" in own:
        layer |= {
            key: own.get(f"__{name}__") is False for key, name in (("init", "init"), ("eq", "eq"), ("order", "lt"))
        }
        stored = dataclasses.fields(base)
        fields = records.initialiser_fields(base) if layer["init"] else stored
        layer["fields"] = [_field(values, kind, field, field in stored) for field in fields]
    return layer


def _field(values: Values, kind: type, field: dataclasses.Field[Any], is_stored: bool) -> JsonRecord:
    record: JsonRecord = {"name": field.name, "stored": is_stored, "kw_only": field.kw_only is True}
    record |= {name: bool(getattr(field, name)) for name in ("init", "compare", "repr")}
    for name in ("default", "default_factory"):
        record[name] = []
        if (value := getattr(field, name)) is not dataclasses.MISSING:
            record[name] = [None]
            values.when(kind, functools.partial(_store_default, values, record[name], value))
    return record


def _store_default(values: Values, place: list[Any], value: object) -> None:
    place[0] = values.value(value)


def _store(values: Values, methods: JsonRecord, kind: type, name: str) -> None:
    methods[name] = values.value(getattr(kind, name))


def _claims_other_classes(kind: type) -> bool:
    """Whether `isinstance` may hold, or be refused, for classes that do not extend this one."""
    if type(kind).__instancecheck__ is abc.ABCMeta.__instancecheck__:
        registered = getattr(abc, "_get_dump", lambda _: [True])(kind)[0]
        return bool(registered) or any("__subclasshook__" in vars(base) for base in kind.__mro__[:-1])
    is_array = hasattr(kind, "__dlpack__") and kind is not np.ndarray
    return is_array or type(kind).__instancecheck__ is not type.__instancecheck__


def _is_own(kind: type, name: str) -> bool:
    member = user_classes.find_member(kind, name)
    is_borrowed = isinstance(member, WrapperDescriptorType | MethodDescriptorType)
    return member is not MISSING and not user_classes.is_of_enum(member) and not is_borrowed


def _order_of(kind: Any) -> tuple[int, ...] | None:
    """The positions of the fields that a class's own `__iter__` hands out, or None if it does anything else."""
    if not hasattr(kind, "_fields") or stand_ins.is_lost(kind.__iter__) or stand_ins.is_marked(kind.__iter__):
        return None
    items = [sealing.Sealed(None) for _ in kind._fields]
    positions = {id(item): position for position, item in enumerate(items)}
    try:
        return tuple([positions[id(item)] for item in sealing.items_of(tuple.__new__(kind, items))])
    except Exception:  # The user's code raised, or gave something other than a field.
        return None
