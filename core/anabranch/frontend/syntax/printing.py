"""Translates `print`, `breakpoint()` and `assert`."""

from __future__ import annotations

import ast

from anabranch import ir
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.message_templates import FaultTemplate, Template
from anabranch.frontend.values.symbolic import Symbolic, Translator


def _text(frame: Frame, template: Template, node: ast.expr) -> str:
    """The piece of a template that shows an expression, which may be an f-string."""
    if isinstance(node, ast.JoinedStr):
        return "".join([_text(frame, template, part) for part in node.values])
    if isinstance(node, ast.FormattedValue):
        spec = _constant_text(frame, template, node.format_spec) if node.format_spec else ""
        conversion = "" if node.conversion < 0 else "!s"
        return _show(frame, template, frame.evaluate(node.value), node.value, conversion, spec)
    return _show(frame, template, frame.evaluate(node), node)


def _constant_text(frame: Frame, template: Template, node: ast.expr) -> str:
    count = len(template.values)
    text = _text(frame, template, node)
    if len(template.values) > count:
        raise frame.at(node).error(code="not-constant", message="this must be known while compiling")
    return text.format()


def _show(
    frame: Frame, template: Template, value: Symbolic, node: ast.expr, conversion: str = "!s", spec: str = ""
) -> str:
    template.spelling = frame.spelling(node)
    return value.format(frame.at(node), template, conversion, spec)


def assertion(frame: Frame, node: ast.Assert) -> None:
    """Emit the check of an `assert`."""
    condition = frame.condition(node.test)
    cx = frame.at(node)
    if isinstance(condition, ir.Const) and condition.value:
        return
    template = FaultTemplate(cx)
    with cx.inside() as failing:
        text = _text(frame, template, node.msg) if node.msg else escape(frame.spelling(node.test))
    if not failing.statements:
        cx.fault_unless(condition, "assert", f"assertion failed: {text}", template.values)
        return
    with cx.inside(failing):  # the message is evaluated only by items that fail
        cx.fault_unless(condition, "assert", f"assertion failed: {text}", template.values)
    cx.emit(ir.If(cx.not_(condition), failing, ir.Region(), unlikely=True))


def print_(frame: Frame, node: ast.Call) -> None:
    """Emit a `print`, which only a debug target has."""
    cx = _require_debug(frame.at(node), "print")
    template, pieces = Template(cx), []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            pieces += [_show(frame, template, item, argument) for item in frame.items([argument])]
        else:
            pieces.append(_text(frame, template, argument))
    options = {"sep": " ", "end": "\n", "flush": ""}
    for keyword in node.keywords:
        if keyword.arg not in options:
            raise frame.at(node).error(code="bad-call", message="in a kernel, `print` takes `sep`, `end` and `flush`")
        if not (isinstance(keyword.value, ast.Constant) and keyword.value.value is None):
            options[keyword.arg] = escape(_constant_text(frame, template, keyword.value))
    frame.at(node)
    cx.emit(ir.Print(options["sep"].join(pieces) + options["end"], template.values))


def breakpoint_(frame: Frame, node: ast.expr | ast.stmt, stops: bool) -> None:
    """Emit a place where the debugger stops, or where it may if the user is stepping."""
    cx = _require_debug(frame.at(node), "breakpoint()")
    values: list[ir.Value] = []

    def keep(value: ir.Value) -> int:
        values.append(value)
        return len(values) - 1

    visible = frame.variables if frame.liveness.is_debugged else {}
    outlines = {name: value.outline(cx, keep) for name, value in visible.items()}
    cx.emit(ir.Breakpoint({name: found for name, found in outlines.items() if found is not None}, values, stops=stops))


def _require_debug(cx: Translator, name: str) -> Translator:
    if not cx.target.debug:
        raise cx.unsupported(
            code="debug-only",
            message=f"`{name}` in a kernel does not work on the backend {cx.target.backend!r}",
            hint='run it on the simulator: `with ab.device("sim"):`, or ANABRANCH_DEVICE=sim',
        )
    return cx
