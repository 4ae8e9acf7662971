"""`isinstance`, `type`, `hasattr` and their kin, which are decided while compiling."""

from __future__ import annotations

import abc
import enum
import operator
import types
import typing
from collections.abc import Callable

import numpy as np

from anabranch import ir
from anabranch.frontend.model import enums, stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.numbers import promotion
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values import instances
from anabranch.frontend.values.containers.record_values import ObjectValue, Record
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import HostObject, find_attribute
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.scalars.enum_values import Choice, member_of
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator, lift

_PLAIN_CHECKS = (type.__instancecheck__, abc.ABCMeta.__instancecheck__, type(typing.SupportsInt).__instancecheck__)


class _BoolArgument(SymbolicNumber):
    """A bool that a launch passed. Of any other that is not constant, it is not known whether it is NumPy's."""

    def __init__(self, number: Scalar, passed: type) -> None:
        super().__init__(number)
        self.passed = passed


def passed_number(number: Scalar, kind: type | None) -> Symbolic:
    """The value of a real number that a launch passed. `kind` is that of its `ScalarType`."""
    if number.value.type is ir.Type.BOOL:
        return _BoolArgument(number, kind or bool)
    return SymbolicNumber(number) if kind is None else member_of(kind, SymbolicNumber(number))


def classes_of(cx: Translator, value: Symbolic) -> set[type]:
    """The classes that a value may have in plain Python. There are several if the path taken decides."""
    cls = value.python_class
    if isinstance(value, _BoolArgument):
        return {value.passed}
    if isinstance(value, Choice):
        return set(map(type, value.options))
    if cls is bool and isinstance(value, SymbolicNumber) and isinstance(value.number, Scalar):
        return {bool, np.bool_}
    if cls is np.generic:
        return {value.attribute(cx, "dtype", "dtype").attribute(cx, "type", "type").to_host()}  # type: ignore[arg-type]
    if not issubclass(cls, Symbolic):
        return set(user_classes.possible_classes(cls))
    if value.is_callable:
        return {types.FunctionType}
    raise cx.error(code="bad-operand", message=f"the class of {value.describe()} is not known in a kernel")


def _decide(cx: Translator, value: Symbolic, question: Callable[[type], object]) -> object:
    """The answer to a question about a value's class."""
    classes = classes_of(cx, value)
    first, *others = map(question, classes)
    if all(other is first for other in others):
        return first
    if np.bool_ in classes:
        message, hint = "a kernel does not tell Python's bool from NumPy's", "test for both: `(bool, np.bool_)`"
    else:
        names = " or ".join(sorted(f"`{cls.__name__}`" for cls in classes))
        message, hint = f"this is a {names} depending on the path taken", "give every path the same class"
    raise cx.error(code="type-mismatch", message=message, hint=hint)


def _alternatives(cx: Translator, classes: Symbolic) -> list[type]:
    """The classes in a class, a union or a tuple of these."""
    if isinstance(classes, SymbolicTuple):
        return [cls for item in classes.items for cls in _alternatives(cx, item)]
    host = classes.host
    if typing.get_origin(host) in (types.UnionType, typing.Union):
        return [cls for each in typing.get_args(host) for cls in _alternatives(cx, HostObject(each))]
    if not isinstance(host, type):
        message = f"this needs a class, a union or a tuple of classes, not {classes.describe()}"
        raise cx.error(code="bad-call", message=message, hint="for a dtype, write `x.dtype == dtype`")
    return [host]


def _extends(cx: Translator, cls: type, bases: list[type]) -> bool:
    try:
        return any(issubclass(cls, base) or enums.is_same(cls, base) or stand_ins.extends(cls, base) for base in bases)
    except TypeError as error:
        raise cx.error(code="bad-call", message=f"this cannot be decided from the class alone: {error}") from None


def is_instance(cx: Translator, value: Symbolic, classes: Symbolic) -> bool:
    """The result of `isinstance`."""
    bases = _alternatives(cx, classes)
    if _decide(cx, value, lambda cls: _extends(cx, cls, bases)):
        return True
    for base in bases:
        if type(base).__instancecheck__ not in _PLAIN_CHECKS:
            message = f"a kernel cannot tell which other classes count as `{base.__name__}`"
            raise cx.error(code="unsupported-call", message=message, hint="name the classes themselves")
        is_stand_in = stand_ins.is_marked(value.host) and not user_classes.is_built_in(value.python_class)
        if is_stand_in and (isinstance(base, abc.ABCMeta) or not stand_ins.is_marked(value.python_class)):
            message = f"a kernel that was loaded cannot tell whether {value.describe()} was a `{base.__name__}`"
            raise cx.error(code="bad-call", message=message, hint="test for its own class")
        if value.python_class is np.ndarray and hasattr(base, "__dlpack__"):
            message = f"a kernel cannot tell whether an array came as a `{base.__name__}`"
            raise cx.error(code="bad-call", message=message, hint="test for np.ndarray, which every array is here")
    return False


def _is_subclass(cx: Translator, cls: Symbolic, classes: Symbolic, /) -> Symbolic:
    if not isinstance(cls.host, type):
        raise cx.error(code="bad-call", message=f"`issubclass` needs a class, not {cls.describe()}")
    return SymbolicNumber(_extends(cx, cls.host, _alternatives(cx, classes)))


def _type(cx: Translator, obj: Symbolic, /) -> Symbolic:
    return lift(cx, _decide(cx, obj, lambda cls: cls), "type")


def _name(cx: Translator, name: Symbolic) -> str:
    if not isinstance(name.host, str):
        raise cx.error(code="not-constant", message="the name of an attribute must be a constant string")
    return name.host


def _class_has(cls: type, name: str) -> bool:
    """Whether the instances of a class get an attribute from it. Those of its metaclass do not count."""
    return any(name in vars(base) for base in cls.__mro__)


def _has_attribute(cx: Translator, obj: Symbolic, name: str) -> bool:
    if isinstance(obj, ObjectValue) and not isinstance(instances.own_member(cx, obj, name), property):
        return obj.look_up(cx, name, name) is not None
    if isinstance(obj, Record) and name in obj.fields:
        return True
    if obj.host is not MISSING or (isinstance(obj, instances.Instance) and isinstance(obj, SymbolicNumber)):
        owner = obj.to_host()
        found = find_attribute(cx, owner, name, name) is not MISSING
    else:
        owner = obj.python_class
        found = bool(_decide(cx, obj, lambda cls: _class_has(cls, name) or _members_have(cls, name)))
        found = found or instances.own_member(cx, obj, name) is not MISSING  # This watches the class.
        if (
            not found
            and not isinstance(obj, ObjectValue)
            and instances.own_member(cx, obj, "__getattr__") is not MISSING
        ):
            message = f"a kernel cannot tell whether `{obj.python_class.__name__}.__getattr__` gives `{name}`"
            raise cx.error(code="bad-attribute", message=message, hint="test its class with isinstance")
    if not found and not stand_ins.knows_absence(owner, name):
        message = f"a kernel that was loaded cannot tell whether {obj.describe()} had an attribute `{name}`"
        raise cx.error(code="bad-attribute", message=message, hint="write the name as a literal in the call")
    return found


def _members_have(cls: type, name: str) -> bool:
    return issubclass(cls, enum.Enum) and all(hasattr(member, name) for member in enums.members_of(cls))


def _get_attribute(cx: Translator, obj: Symbolic, name: Symbolic, default: Symbolic | None = None, /) -> Symbolic:
    text = _name(cx, name)
    if text[:1] == text[-1:] == "_":  # A module file may not name these, and its strings are not checked.
        raise cx.error(code="bad-attribute", message=f"`getattr` cannot read `{text}`", hint=f"write `x.{text}`")
    if default is not None and not _has_attribute(cx, obj, text):
        return default
    return obj.method(cx, text) or obj.attribute(cx, text, text)


def _is_callable(cx: Translator, obj: Symbolic, /) -> Symbolic:
    return SymbolicNumber(bool(_decide(cx, obj, lambda cls: _class_has(cls, "__call__"))))


def _index(cx: Translator, a: Symbolic, /) -> Symbolic:
    role = "`operator.index`"
    return SymbolicNumber(promotion.to_python_int(cx, promotion.require_integer(cx, a.as_number(cx, role), role)))


FUNCTIONS: dict[object, Handler] = {
    isinstance: lambda cx, obj, classes, /: SymbolicNumber(is_instance(cx, obj, classes)),
    issubclass: _is_subclass,
    type: _type,
    hasattr: lambda cx, obj, name, /: SymbolicNumber(_has_attribute(cx, obj, _name(cx, name))),
    getattr: _get_attribute,
    callable: _is_callable,
    operator.index: _index,
}
