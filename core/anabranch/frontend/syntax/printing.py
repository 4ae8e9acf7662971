"""`print`, `breakpoint()` and the messages of `assert`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from anabranch import ir
from anabranch.frontend.memory import indexing
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.emitter import Context, escape
from anabranch.frontend.numbers.promotion import coerce, type_of, value_of
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Scalar,
    Thing,
    View,
    describe,
    original_of,
    plain,
    tuple_class,
)

if TYPE_CHECKING:
    from anabranch.frontend.syntax.expressions import Evaluator

_UNCHANGING = (bool, int, float, str, type(None), type)


class _Template:
    """Builds a `str.format` template and its values."""

    def __init__(self, frame: Evaluator) -> None:
        self.frame = frame
        self.values: list[ir.Value] = []

    def accepts(self, value: ir.Value) -> bool:
        return True

    def of(self, node: ast.expr) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self.of, node.values))
        if isinstance(node, ast.FormattedValue):
            spec = self.constant_text(node.format_spec) if node.format_spec else ""
            conversion = "" if node.conversion < 0 else "!s"
            return self.show(self.frame.evaluate(node.value), node.value, conversion, spec)
        return self.show(self.frame.evaluate(node), node)

    def constant_text(self, node: ast.expr) -> str:
        count = len(self.values)
        template = self.of(node)
        if len(self.values) > count:
            raise self.frame.at(node).error(code="not-constant", message="this must be known while compiling")
        return template.format()

    def show(self, thing: Thing, node: ast.expr, conversion: str = "!s", spec: str = "") -> str:
        cx = self.frame.at(node)
        if isinstance(thing, View) and thing.ndim == 0:
            thing = indexing.load(cx, thing)
        if isinstance(thing, View):
            return escape(f"<{describe(thing)}>")
        if isinstance(thing, tuple):
            return self._tuple(thing, node)
        sample = thing.value.type.dtype.type(0) if isinstance(thing, Scalar) else original_of(thing)

        def formatted() -> str:
            return format(str(sample) if conversion else sample, spec)

        try:
            text = formatted()
            if not isinstance(thing, Scalar) and type(sample) not in _UNCHANGING:
                text = cx.dependencies.computed(self.frame.spelling(node), formatted)
        except (TypeError, ValueError) as error:
            raise cx.error(code="bad-call", message=f"this cannot be formatted: {error}") from None
        if not isinstance(thing, Scalar):
            return escape(text)
        if not self.accepts(thing.value) or "{" in spec or "}" in spec:
            return escape(f"{{{self.frame.spelling(node)}}}")
        self.values.append(thing.value)
        return f"{{{conversion}:{spec}}}"

    def _tuple(self, items: Any, node: ast.expr) -> str:
        cx, kind = self.frame.at(node), tuple_class(items)
        cx.step()
        if method := user_classes.first_defined(kind, ("__format__", "__str__", "__repr__")):
            cx.warn(f"a kernel cannot run `{kind.__name__}.{method}`, so it shows the items; name them one by one")
        shown = [self.show(item, node) for item in items]
        if not hasattr(kind, "_fields"):
            return f"({', '.join(shown)}{',' * (len(shown) == 1)})"
        fields = [f"{name}={text}" for name, text in zip(kind._fields, shown, strict=True)]
        return f"{kind.__name__}({', '.join(fields)})"


class _FaultTemplate(_Template):
    """A fault record holds a few integers. Other values are shown as they are spelled."""

    def accepts(self, value: ir.Value) -> bool:
        return value.type.is_integer and len(self.values) < ir.FAULT_VALUES


def assertion(frame: Evaluator, node: ast.Assert) -> None:
    condition = frame.condition(node.test)
    cx = frame.at(node)
    if isinstance(condition, ir.Const) and condition.value:
        return
    template = _FaultTemplate(frame)
    with cx.inside() as failing:
        text = template.of(node.msg) if node.msg else escape(frame.spelling(node.test))
    if not failing.statements:
        cx.fault_unless(condition, "assert", f"assertion failed: {text}", template.values)
        return
    with cx.inside(failing):  # the message is evaluated only by items that fail
        cx.fault_unless(condition, "assert", f"assertion failed: {text}", template.values)
    cx.emit(ir.If(cx.not_(condition), failing, ir.Region(), unlikely=True))


def print_(frame: Evaluator, node: ast.Call) -> None:
    cx = _require_debug(frame.at(node), "print")
    template, pieces = _Template(frame), []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            pieces += [template.show(item, argument) for item in frame.items([argument])]
        else:
            pieces.append(template.of(argument))
    options = {"sep": " ", "end": "\n", "flush": ""}
    for keyword in node.keywords:
        if keyword.arg not in options:
            raise frame.at(node).error(code="bad-call", message="in a kernel, `print` takes `sep`, `end` and `flush`")
        if not (isinstance(keyword.value, ast.Constant) and keyword.value.value is None):
            options[keyword.arg] = escape(template.constant_text(keyword.value))
    frame.at(node)
    cx.emit(ir.Print(options["sep"].join(pieces) + options["end"], template.values))


def breakpoint_(frame: Evaluator, node: ast.expr | ast.stmt, stops: bool) -> None:
    """A place where the debugger stops, or where it may if the user is stepping."""
    cx = _require_debug(frame.at(node), "breakpoint()")
    values: list[ir.Value] = []

    def note(value: ir.Value) -> int:
        values.append(value)
        return len(values) - 1

    def outline(thing: Thing) -> Any:
        if type(thing) in NUMBER_CLASSES and _has_value(cx, thing):
            return note(value_of(cx, thing))
        if isinstance(thing, tuple) and len(thing) <= 64:
            items = [outline(item) for item in thing]
            return None if None in items else items
        if isinstance(thing, View) and len(thing.origins) == 1 and thing.origins[0].memory in cx.memories:
            offset, *rest = [note(coerce(cx, part, cx.index_type)) for part in thing.parts[1 : 2 + 2 * thing.ndim]]
            memory = cx.memories.index(thing.origins[0].memory)
            return {"memory": memory, "offset": offset, "shape": rest[: thing.ndim], "strides": rest[thing.ndim :]}
        return None

    visible = frame.variables if frame.liveness.is_debugged else {}
    outlines = {name: outline(thing) for name, thing in visible.items()}
    cx.emit(ir.Breakpoint({name: found for name, found in outlines.items() if found is not None}, values, stops=stops))


def _has_value(cx: Context, number: Thing) -> bool:
    return type(plain(number)) is not int or type_of(cx, number).lowest <= number <= type_of(cx, number).highest


def _require_debug(cx: Context, name: str) -> Context:
    if not cx.target.debug:
        raise cx.unsupported(
            code="debug-only",
            message=f"`{name}` in a kernel does not work on the backend {cx.target.backend!r}",
            hint='run it on the simulator: `with ab.device("sim"):`, or ANABRANCH_DEVICE=sim',
        )
    return cx
