"""Frozen dataclasses, and the ordinary objects that kernels are methods of, as symbolic values."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType

from anabranch import ir
from anabranch.frontend.model import enums, records, stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.numbers.representation import TRUE
from anabranch.frontend.source.definitions import definition_of
from anabranch.frontend.values import instances, operator_dispatch
from anabranch.frontend.values.containers.structs import Struct, shown_fields
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple, make_tuple
from anabranch.frontend.values.host_objects import HostObject, read_attribute
from anabranch.frontend.values.instances import own_member
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import BoundMethod
from anabranch.frontend.values.scalars.number_values import bool_value
from anabranch.frontend.values.symbolic import Symbolic, Translator, lift


class _Object(Struct):
    """A mixin for an instance of a class that extends only `object`."""

    operator_hint = "give its class a method for the operator, or work on its fields"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        cls = self.python_class
        cx.step()
        if self.host is not MISSING and not stand_ins.is_marked(self.host):
            return template.constant(self.host, conversion, spec)
        if (text := self.own_text(cx, template, conversion, spec)) is not None:
            return text
        if not records.is_record(cls):
            return Symbolic.format(self, cx, template)
        fields = {each.name: self.attribute(cx, each.name, each.name) for each in dataclasses.fields(cls) if each.repr}
        return shown_fields(cx, template, stand_ins.name_of(cls).partition(":")[2], fields)

    def truth(self, cx: Translator) -> ir.Value:
        found = instances.call(cx, self, "__bool__") or instances.call(cx, self, "__len__")
        return TRUE if found is None else found.truth(cx)

    def iterate(self, cx: Translator) -> Sequence[Symbolic] | None:
        return self.yielded(cx)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        if own_member(cx, self, "__contains__") is MISSING and (items := self.iterate(cx)) is not None:
            return SymbolicTuple(items).contains(cx, item)
        return super().contains(cx, item)

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if symbol == "!=" and own_member(cx, self, "__eq__") is not MISSING:
            return bool_value(cx.not_(operator_dispatch.compare(cx, "==", left, right).truth(cx)))
        method = user_classes.COMPARISONS[symbol][self is not left]
        if (owner := records.generating_class(self.python_class, "__eq__" if symbol == "!=" else method)) is None:
            return None
        if not enums.is_same(left.python_class, right.python_class):
            is_equality = method in user_classes.EQUALITY and not hasattr(right.python_class, "__array_function__")
            return lift(cx, symbol == "!=", symbol) if is_equality else None
        names = [field.name for field in dataclasses.fields(owner) if field.compare]
        a, b = (SymbolicTuple([side.attribute(cx, name, name) for name in names]) for side in (left, right))
        return a.compare(cx, symbol, a, b)


class Record(_Object):
    """An instance of a frozen dataclass. While it is being made, some of its fields may be absent."""

    def __init__(self, cls: type, fields: Mapping[str, Symbolic]) -> None:
        self._class = cls
        self.fields = fields

    @property
    def python_class(self) -> type:
        return self._class

    def field(self, cx: Translator, name: str, spelling: str) -> Symbolic | None:
        return self.fields.get(name)

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        return SymbolicTuple(self.parts).outline(cx, keep) if records.is_record(self._class) else None

    @property
    def parts(self) -> Sequence[Symbolic]:
        return tuple(self.fields.values())

    @property
    def structure(self) -> object:
        return self._class, tuple(self.fields)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return Record(self._class, dict(zip(self.fields, parts, strict=True)))

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        if not enums.is_same(self._class, other.python_class):
            return None
        if isinstance(other, _ConstantRecord):
            return [other.read(name) for name in self.fields]
        if not isinstance(other, Record) or other.fields.keys() != self.fields.keys():
            return None
        return [other.fields[name] for name in self.fields]


class _ConstantRecord(_Object, HostObject, host_types=[object]):
    """A frozen dataclass that is known while compiling.

    Its attributes are read from the object, and only when they are used: the others may be anything at all.
    """

    def __init__(self, cx: Translator, host: object, name: str) -> None:
        super().__init__(host)
        self._cx, self._name = cx, name

    @classmethod
    def from_host(cls, cx: Translator, constant: object, name: str) -> Symbolic:
        return _ConstantRecord(cx, constant, name) if records.is_record(type(constant)) else HostObject(constant)

    def read(self, name: str) -> Symbolic:
        return self.attribute(self._cx, name, f"{self._name}.{name}")

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        return read_attribute(cx, self.host, name, spelling)

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        return Record(self.python_class, dict.fromkeys(records.field_names(self.python_class), self)).unify(cx, other)


class ObjectValue(Record):
    """The object that a kernel is a method of, or an object among its attributes, as a launch found it."""

    def __init__(self, snapshot: type[records.Snapshot], items: Sequence[Symbolic]) -> None:
        super().__init__(snapshot.original, dict(zip(snapshot.names, items, strict=True)))
        self._snapshot = snapshot

    def look_up(self, cx: Translator, name: str, spelling: str) -> Symbolic | None:
        """The attribute as the launch found it, or None if the object had none."""
        if name not in self.fields:
            self._snapshot.wanted.update([name, *self._mentioned(cx, spelling.rpartition(".")[0])])
            raise records.MoreAttributesWanted
        found = self.fields[name]
        if found.python_class is records.OwnMethod and found.parts:
            return BoundMethod(found.parts[0].host, self)
        return None if type(found) is HostObject and found.host is MISSING else _with_lists(cx, found, spelling)

    def _mentioned(self, cx: Translator, spelling: str) -> list[str]:
        """All the attributes that the current function takes of the object, so that one more translation will do."""
        function = next(each for each, _ in reversed(cx.callers) if isinstance(each, FunctionType))
        nodes = ast.walk(definition_of(function).node)
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute) and _spelled(node.value) == spelling}
        return [name for name in names if not isinstance(user_classes.find_member(self._class, name), property)]

    def field(self, cx: Translator, name: str, spelling: str) -> Symbolic | None:
        if name not in self.fields and isinstance(self.member(cx, name), property):
            return None
        if (found := self.look_up(cx, name, spelling)) is None:
            raise self.no_attribute(cx, name, "set it before the launch")
        return found

    @property
    def structure(self) -> object:
        return self._snapshot

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return ObjectValue(self._snapshot, parts)

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return other.parts if other.structure is self._snapshot else None


def assemble(cls: type, items: Sequence[Symbolic]) -> Symbolic:
    """The value of an argument with these members. `cls` is a class of tuples, of snapshots or a frozen dataclass."""
    if issubclass(cls, records.Snapshot):
        return ObjectValue(cls, items)
    if issubclass(cls, tuple):
        return make_tuple(cls, items)
    return Record(cls, dict(zip(records.field_names(cls), items, strict=True)))


def _with_lists(cx: Translator, value: Symbolic, name: str) -> Symbolic:
    """An attribute of a snapshot, with the lists that it stands for."""
    if not isinstance(value, SymbolicTuple) or value.python_class not in (tuple, records.ListItems):
        return value
    items = [_with_lists(cx, item, name) for item in value.items]
    return SymbolicTuple(items) if value.python_class is tuple else cx.lift_once(value, lambda: lift(cx, items, name))


def _spelled(node: ast.expr) -> str | None:
    """The text of a name and the attributes that follow it."""
    if isinstance(node, ast.Attribute):
        return f"{_spelled(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
