"""Calls of a `NamedTuple` class."""

from __future__ import annotations

from types import FunctionType

from anabranch.frontend.library.parameters import bind
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.values import instances
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator
from anabranch.frontend.values.tuple_values import field_names, make_tuple


def construct(cx: Translator, cls: type, args: list[Symbolic], named: Named) -> Symbolic:
    """A new instance of a `NamedTuple` class."""
    new, count = cx.dependencies.read(f"{cls.__name__}.__new__", "attribute", cls, "__new__"), len(field_names(cls))
    advice = "take it out of the class, and do its work in a plain function that returns the tuple"
    if not (
        user_classes.has_plain_new(cls) and isinstance(new, FunctionType) and new.__code__.co_argcount == 1 + count
    ):
        message = f"{describe_object(cls)} has a `__new__` of its own, which a kernel cannot run"
        raise cx.error(code="unsupported-call", message=message, hint=advice)
    if not str(new.__globals__.get("__name__")).startswith("namedtuple_"):
        user_classes.warn_ignored(cx, cls, "__new__", advice)
    user_classes.warn_if_defined(cx, type(cls), ["__call__"], advice)
    _, *fields = bind(cx, new, [HostObject(cls), *args], named, shown=cls).values()
    record = make_tuple(cls, fields[:count])
    instances.call(cx, record, "__init__", *args, named=named)
    return record
