"""Calls of the user's classes: `NamedTuple`s, frozen dataclasses and enums."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
from types import FunctionType
from typing import Any

from anabranch.frontend.library.parameters import bind
from anabranch.frontend.model import records, stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.source.definitions import Definition, definition_of
from anabranch.frontend.values import instances
from anabranch.frontend.values.adapted_methods import Operator, Rewriter, adapted, assignment, constant, is_super, load
from anabranch.frontend.values.containers.record_values import ObjectValue, Record
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple, make_tuple
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import Handler, Method, bind_arguments
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift

_IN_A_FUNCTION = "take it out of the class, and do its work in a plain function that returns the instance"


class _TupleClass(HostObject, host_types=[type]):
    """A `NamedTuple` class, for the sake of its `_make`."""

    host: Any

    @classmethod
    def from_host(cls, cx: Translator, constant: type, name: str) -> Symbolic | None:
        return _TupleClass(constant) if issubclass(constant, tuple) and hasattr(constant, "_fields") else None

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        is_plain = name == "_make" and user_classes.own_member(cx, self.host, name) is MISSING
        return Method(self, name, _make) if is_plain else None


def _make(cx: Translator, cls: _TupleClass, /, iterable: Symbolic) -> Symbolic:
    items, count = iterable.iterate(cx), len(records.field_names(cls.host))
    if items is None:
        items = iterable.unpack(cx, count)
    if items is None or len(items) != count:
        raise cx.error(code="bad-call", message=f"{cls.describe()} needs {count} items, not {iterable.describe()}")
    return make_tuple(cls.host, [item.kept(cx) for item in items])


def construct(cx: Translator, cls: type, args: list[Symbolic], named: Named) -> Symbolic | None:
    """The result of calling a class, or None if a kernel can make no instance of it."""
    if issubclass(cls, enum.Enum):
        from anabranch.frontend.library import enum_calls

        return enum_calls.look_up(cx, cls, args, named)
    is_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if not (is_tuple or records.is_record(cls)):
        return None
    user_classes.warn_if_defined(cx, type(cls), ["__call__"], _IN_A_FUNCTION)
    args, named = [arg.kept(cx) for arg in args], {name: arg.kept(cx) for name, arg in named.items()}
    if not is_tuple:
        user_classes.warn_if_defined(cx, cls, ["__new__"], _IN_A_FUNCTION)
        return _initialise(cx, cls.__mro__, "__init__", Record(cls, {}), args, named)
    made = _new(cx, cls.__mro__, cls, args, named)
    instances.call(cx, made, "__init__", *args, named=named)
    return made


def _new(cx: Translator, bases: tuple[type, ...], cls: type, args: list[Symbolic], named: Named) -> Symbolic:
    """Run the first `__new__` among some bases of a `NamedTuple` class."""
    owner = next(base for base in bases if "__new__" in vars(base))
    new, count = cx.dependencies.read(f"{cls.__name__}.__new__", "attribute", owner, "__new__"), len(cls._fields)  # type: ignore[attr-defined]
    if not isinstance(new, FunctionType) or stand_ins.is_lost(new):
        message = f"{describe_object(cls)} has a `__new__` of its own, which a kernel cannot run"
        raise cx.error(code="unsupported-call", message=message, hint=_IN_A_FUNCTION)
    if "_fields" not in vars(owner) or new.__code__.co_argcount != 1 + count:
        return cx.frames[-1].invoke(adapted(cx, new, _New), [_TupleClass(cls), *args], named)
    if not str(new.__globals__.get("__name__")).startswith("namedtuple_"):
        user_classes.warn_ignored(cx, cls, "__new__", _IN_A_FUNCTION)
    _, *fields = bind(cx, new, [HostObject(cls), *args], named, shown=cls).values()
    return make_tuple(cls, fields[:count])


def _bases_after(cls: type, name: str, definition: Definition) -> tuple[type, ...]:
    """The bases that `super()` looks in, inside the method of that name which has this definition."""
    for at, base in enumerate(cls.__mro__):
        method = getattr(base, name) if name in vars(base) else None
        if (
            isinstance(method, FunctionType)
            and not records.is_generated(method)
            and definition_of(method) is definition
        ):
            return cls.__mro__[at + 1 :]
    return cls.__mro__


class _New(Rewriter):
    """Gives `super().__new__` and `tuple.__new__` their meanings."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Attribute) and node.func.attr == "__new__"):
            return node
        base = constant(self.definition) if is_super(node.func.value) else node.func.value
        return Operator(self._inherited).applied([base, *node.args], node.keywords)

    @staticmethod
    def _inherited(cx: Translator, base: Symbolic, /, *args: Symbolic, **named: Symbolic) -> Symbolic:
        cls, start = args[0].host if args else None, base.host
        if isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields"):
            rest = [arg.kept(cx) for arg in args[1:]]
            if start is tuple and len(rest) == 1:
                return _make(cx, _TupleClass(cls), rest[0])
            if isinstance(start, Definition):
                return _new(cx, _bases_after(cls, "__new__", start), cls, rest, named)
            if isinstance(start, type) and hasattr(start, "_fields"):
                return _new(cx, start.__mro__, cls, rest, named)
        message = "here `__new__` needs a NamedTuple class, and a value for each of its fields"
        raise cx.error(code="bad-call", message=message)


def _initialise(
    cx: Translator, bases: tuple[type, ...], name: str, record: Symbolic, args: list[Symbolic], named: Named
) -> Symbolic:
    """The record after the first `__init__` or `__post_init__` among some bases of its class has run."""
    for base in bases[:-1]:
        if records.is_generated(method := cx.dependencies.member(base, name)):
            return _set_fields(cx, base, record, args, named)
        if stand_ins.is_lost(method):
            raise cx.error(code="unsupported-call", message=f"`{base.__name__}.{name}` was not stored")
        if method is not MISSING:
            return cx.frames[-1].invoke(adapted(cx, method, _Initialiser), [record, *args], named)
    return record


def _set_fields(cx: Translator, cls: type, record: Symbolic, args: list[Symbolic], named: Named) -> Symbolic:
    """Do the work of the `__init__` that `dataclass` wrote for a class."""
    fields, stored, extra = records.initialiser_fields(cls), records.field_names(cls), []
    parameters = sorted([_parameter(field) for field in fields if field.init], key=lambda parameter: parameter.kind)
    given = bind_arguments(cx, cls, inspect.Signature(parameters), args, named)
    for field in fields:
        value = given.get(field.name) or _default(cx, field)
        if value is not None and field.name in stored:
            record = _with_field(cx, record, HostObject(field.name), value)
        elif value is not None:
            extra.append(value)
    if not hasattr(cls, "__post_init__"):
        return record
    return _initialise(cx, record.python_class.__mro__, "__post_init__", record, extra, {})


def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if field.kw_only is True else inspect.Parameter.POSITIONAL_OR_KEYWORD
    is_needed = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    return inspect.Parameter(field.name, kind, default=inspect.Parameter.empty if is_needed else None)


def _default(cx: Translator, field: dataclasses.Field[Any]) -> Symbolic | None:
    if field.default_factory is not dataclasses.MISSING:
        return cx.frames[-1].invoke(field.default_factory, [])
    return None if field.default is dataclasses.MISSING else lift(cx, field.default, field.name)


def _with_field(cx: Translator, record: Symbolic, name: Symbolic, value: Symbolic, /) -> Symbolic:
    if not isinstance(record, Record) or not isinstance(name.host, str):
        raise cx.error(code="not-constant", message="`__setattr__` needs the instance being made, and a constant name")
    return Record(record.python_class, {**record.fields, name.host: value.kept(cx)})


class _Initialiser(Rewriter):
    """Makes `__init__` or `__post_init__` keep the record that it is making in `self`, and return it."""

    @functools.cached_property
    def _self(self) -> str:
        parameters = self.definition.node.args
        return next((each.arg for each in (*parameters.posonlyargs, *parameters.args)), "self")

    def body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [*super().body(statements), ast.Return(load(self._self))]

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return node if node.value and not isinstance(node.value, ast.Constant) else ast.Return(load(self._self))

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        match call := node.value:
            case ast.Call(ast.Attribute(owner, name), args) if is_super(owner):
                base = constant(self.definition)
            case ast.Call(ast.Attribute(base, name), [ast.Name(first), *args]) if first == self._self:
                pass
            case _:
                return node
        if name == "__setattr__" and len(args) == 2:
            return assignment(self._self, Operator(_with_field).applied([load(self._self), *args]))
        if name in ("__init__", "__post_init__"):
            inherited = Operator(functools.partial(self._inherited, name))
            return assignment(self._self, inherited.applied([base, load(self._self), *args], call.keywords))
        return node

    @staticmethod
    def _inherited(
        name: str, cx: Translator, base: Symbolic, record: Symbolic, /, *args: Symbolic, **named: Symbolic
    ) -> Symbolic:
        if isinstance(base.host, Definition):
            bases = _bases_after(record.python_class, name, base.host)
        elif isinstance(base.host, type):
            bases = base.host.__mro__
        else:
            raise cx.error(code="bad-call", message=f"`{name}` must be taken from a class, not {base.describe()}")
        return _initialise(cx, bases, name, record, list(args), named)


def _record_class(cx: Translator, value: Symbolic, function: str) -> type:
    if isinstance(value, ObjectValue) or not records.is_record(value.python_class):
        raise cx.error(code="bad-call", message=f"`{function}` needs a frozen dataclass, not {value.describe()}")
    return value.python_class


def _replace(cx: Translator, obj: Symbolic, /, **changes: Symbolic) -> Symbolic:
    cls = _record_class(cx, obj, "replace")
    kept = [field.name for field in dataclasses.fields(cls) if field.init and field.name not in changes]
    return cx.frames[-1].invoke(cls, [], {name: obj.attribute(cx, name, name) for name in kept} | changes)


def _as_tuple(cx: Translator, obj: Symbolic, /) -> Symbolic:
    def converted(value: Symbolic) -> Symbolic:
        if records.is_record(value.python_class):
            return _as_tuple(cx, value)
        if isinstance(value, SymbolicTuple):
            return value.with_parts([converted(item) for item in value.items])
        is_array = hasattr(value.python_class, "__array_function__")
        return (value.method(cx, "copy") or value.attribute(cx, "copy", "copy")).call(cx, [], {}) if is_array else value

    names = records.field_names(_record_class(cx, obj, "astuple"))
    return SymbolicTuple([converted(obj.attribute(cx, name, name)).kept(cx) for name in names])


FUNCTIONS: dict[object, Handler] = {dataclasses.replace: _replace, dataclasses.astuple: _as_tuple}
