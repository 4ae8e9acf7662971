"""Translates `print` and `breakpoint()`."""

from __future__ import annotations

import ast

from anabranch import ir
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.syntax.message_texts import Wording
from anabranch.frontend.values.message_templates import Template


def print_(frame: Frame, node: ast.Call) -> None:
    """Emit a `print`."""
    cx = frame.at(node)
    wording = Wording(frame, Template(cx))
    pieces = wording.texts(node.args)
    options = {"sep": " ", "end": "\n", "flush": ""}
    for keyword in node.keywords:
        if keyword.arg not in options:
            raise frame.at(node).error(code="bad-call", message="in a kernel, `print` takes `sep`, `end` and `flush`")
        if not (isinstance(keyword.value, ast.Constant) and keyword.value.value is None):
            options[keyword.arg] = escape(wording.constant_text(keyword.value))
    frame.at(node).prints = True
    cx.emit(ir.Print(options["sep"].join(pieces) + options["end"], wording.template.values))


def breakpoint_(frame: Frame, node: ast.expr | ast.stmt, stops: bool) -> None:
    """Emit a place where the debugger stops, or where it may if the user is stepping."""
    cx = frame.at(node)
    if not cx.target.debug:
        raise cx.unsupported(
            code="debug-only",
            message=f"`breakpoint()` in a kernel does not work on the backend {cx.target.backend!r}",
            hint='run it on the simulator: `with ab.device("sim"):`, or ANABRANCH_DEVICE=sim',
        )
    values: list[ir.Value] = []

    def keep(value: ir.Value) -> int:
        values.append(value)
        return len(values) - 1

    visible = frame.variables if frame.liveness.is_debugged else {}
    outlines = {name: value.outline(cx, keep) for name, value in visible.items()}
    cx.emit(ir.Breakpoint({name: found for name, found in outlines.items() if found is not None}, values, stops=stops))
