"""What `NamedTuple`s, dataclasses and a method's `self` have in common: fields, and the members of a user's class."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anabranch.errors import CompileError
from anabranch.frontend.model import records, stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.numbers.representation import Number
from anabranch.frontend.values import instances
from anabranch.frontend.values.adapted_methods import Operator, Rewriter, adapted, assignment, constant, load
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.instances import Instance, own_member
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import BoundMethod
from anabranch.frontend.values.symbolic import Named, Place, Symbolic, Translator, lift

_YIELDED = "<yielded>"


class Struct(Instance):
    """A mixin for an instance with fields. Its kind gives `field`, and its class gives all the rest."""

    is_callable = True

    def field(self, cx: Translator, name: str, spelling: str) -> Symbolic | None:
        """The value of a field, or None if the name is not that of one."""
        raise NotImplementedError

    def member(self, cx: Translator, name: str) -> object:
        """The class's member of that name, or `MISSING`."""
        if own_member(cx, self, "__getattribute__") is not MISSING:
            user_classes.warn_ignored(cx, self.python_class, "__getattribute__", "write properties instead")
        return own_member(cx, self, name)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name == "__class__" and len(user_classes.possible_classes(self.python_class)) == 1:
            return lift(cx, self.python_class, spelling)
        if (found := self.field(cx, name, spelling)) is not None:
            return found
        member = self.member(cx, name)
        if (getter := user_classes.getter_of(member)) is not None:
            if isinstance(member, property):
                user_classes.warn_if_defined(cx, type(member), ["__get__"], "use a plain property")
            return cx.frames[-1].invoke(getter, [self])
        if not user_classes.is_descriptor(member):
            return self.class_attribute(cx, member, name, spelling)
        if not callable(member) and not isinstance(member, classmethod):
            raise self.no_attribute(cx, name, "write it as a plain method or property")
        function, first = instances.bind_member(cx, self, name, member)
        return BoundMethod(function, *first) if first else lift(cx, function, spelling)

    def class_attribute(self, cx: Translator, member: object, name: str, spelling: str) -> Symbolic:
        """The value of an attribute that is no field, method or property. `member` is the class's, if it has one."""
        if member is not MISSING:
            return lift(cx, member, spelling)
        if not hasattr(self.python_class, name) and (
            found := instances.call(cx, self, "__getattr__", HostObject(name))
        ):
            return found
        fields = records.field_names(self.python_class)
        raise self.no_attribute(cx, name, f"its fields are {', '.join(fields)}" if fields else None)

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        if (method := own_member(cx, self, "__call__")) is MISSING:
            raise self.not_callable(cx)
        function, first = instances.bind_member(cx, self, "__call__", method)
        return cx.frames[-1].invoke(function, first + args, named)

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        converts = any(own_member(cx, self, name) is not MISSING for name in ("__float__", "__int__"))
        if (not converts or "index" in role or "range" in role) and (index := instances.call(cx, self, "__index__")):
            return index.as_number(cx, "the result of `__index__`")
        return super().as_number(cx, role)

    def intercept(self, cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic | None:
        if (result := super().intercept(cx, function, args, named)) is not None:
            return result
        if function is reversed and len(args) == 1 and (items := self._reversed(cx)) is not None:
            return lift(cx, tuple(items), "reversed")
        takes_float = function is complex or getattr(function, "__self__", None) is math
        if takes_float and any(arg is self for arg in args) and (real := instances.call(cx, self, "__float__")):
            return cx.frames[-1].invoke(function, [real if arg is self else arg for arg in args], named)
        return None

    def _reversed(self, cx: Translator) -> Sequence[Symbolic] | None:
        """The items of `reversed`, if the class has a say in them."""
        if own_member(cx, self, "__reversed__") is not MISSING:
            return self.yielded(cx, "__reversed__")
        if all(own_member(cx, self, name) is MISSING for name in ("__getitem__", "__len__")):
            return None
        count = cx.extent(cx.frames[-1].invoke(len, [self]), "the length of what is reversed")
        cx.expect_steps(count)
        return [self.subscript(cx, lift(cx, at, "an index"), "reversed").kept(cx) for at in reversed(range(count))]

    @property
    def has_assignable_items(self) -> bool:  # type: ignore[override]
        return hasattr(self.python_class, "__setitem__")

    def place(self, cx: Translator, index: Symbolic) -> Place:
        return _Item(self, index.kept(cx))

    def yielded(self, cx: Translator, name: str = "__iter__") -> Sequence[Symbolic] | None:
        """The items that the class's own `__iter__` or `__reversed__` gives, or None if it has none."""
        if (method := own_member(cx, self, name)) is MISSING:
            return None
        if stand_ins.is_lost(method):
            raise cx.error(code="unsupported-call", message=f"`{self.python_class.__name__}.{name}` was not stored")
        with cx.tentatively():
            result = cx.frames[-1].invoke(adapted(cx, method, _Generator), [self])
            return cx.frames[-1].invoke(tuple, [result]).parts

    def own_text(self, cx: Translator, template: Template, conversion: str, spec: str) -> str | None:
        """The piece of a template that the class's own `__str__` or the like gives, if it has one that compiles."""
        cls, names = self.python_class, ("__format__", "__str__", "__repr__")
        if not (name := user_classes.first_defined(cls, names[bool(conversion) :])):
            return None
        args: list[Symbolic] = [self, HostObject(spec)] if name == "__format__" else [self]
        with contextlib.suppress(CompileError), cx.tentatively():
            text = cx.frames[-1].invoke(adapted(cx, own_member(cx, self, name), _Strings), args)
            return text.format(cx, template)
        cx.warn(f"a kernel cannot run `{cls.__name__}.{name}`, so it shows the items; let it return one f-string")
        return None


def shown_fields(cx: Translator, template: Template, class_name: str, fields: dict[str, Symbolic]) -> str:
    """The piece of a template that shows an instance as `Point(x=1, y=2)`."""
    shown = [
        f"{name}={item.format(cx, template) if item.host is MISSING else escape(repr(item.host))}"
        for name, item in fields.items()
    ]
    return f"{escape(class_name)}({', '.join(shown)})"


class _Item(NamedTuple):
    """An item of an instance with a `__setitem__`, as the target of an assignment."""

    owner: Struct
    key: Symbolic

    def load(self, cx: Translator) -> Symbolic:
        return self.owner.subscript(cx, self.key, self.owner.python_class.__name__)

    def store(self, cx: Translator, value: Symbolic) -> None:
        if instances.call(cx, self.owner, "__setitem__", self.key, value) is None:
            raise self.owner.not_subscriptable(cx)


class _Generator(Rewriter):
    """Makes a generator return a list of all that it yields."""

    def body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        if not any(isinstance(node, ast.Yield | ast.YieldFrom) for each in statements for node in ast.walk(each)):
            return statements
        return [assignment(_YIELDED, ast.List([], ast.Load())), *super().body(statements), ast.Return(load(_YIELDED))]

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if not isinstance(node.value, ast.Yield | ast.YieldFrom) or node.value.value is None:
            return node
        method = ast.Attribute(load(_YIELDED), "append" if isinstance(node.value, ast.Yield) else "extend", ast.Load())
        return ast.Expr(ast.Call(method, [node.value.value], []))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.Return(load(_YIELDED))


class _Text(Symbolic):
    """The value of an f-string that a method returns."""

    def __init__(self, show: Callable[[Translator, Template], str]) -> None:
        self._show = show

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        return self._show(cx, template)


def _joined(cx: Translator, *pieces: Symbolic) -> Symbolic:
    return _Text(lambda cx, template: "".join([piece.format(cx, template) for piece in pieces]))


def _formatted(cx: Translator, value: Symbolic, conversion: Symbolic, spec: Symbolic) -> Symbolic:
    kept = value.kept(cx)
    return _Text(lambda cx, template: kept.format(cx, template, str(conversion.host), spec.format(cx, template)))


class _Strings(Rewriter):
    """Makes a `_Text` of each f-string."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        self.generic_visit(node)
        return Operator(_joined).applied(node.values)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        conversion = constant("" if node.conversion < 0 else "!s")
        return Operator(_formatted).applied([node.value, conversion, node.format_spec or constant("")])
