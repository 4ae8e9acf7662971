"""Translates the body of a helper or of a nested function in place of its call."""

from __future__ import annotations

from anabranch.errors import Error
from anabranch.frontend import limits
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import Unusable


def check(cx: Translator, function: object, name: str) -> None:
    """Refuse a call of a function that is already being inlined, or that is nested too deeply."""
    cx.step()
    for caller, _ in reversed(cx.callers):
        if caller is function:
            raise cx.error(
                code="recursion",
                message=f"`{name}` calls itself, and a kernel has no call stack",
                hint="write a loop; ab.private can hold an explicit stack",
            )
        if isinstance(caller, Symbolic):  # a lambda or a generator may well use the helper that it was passed to
            break
    if len(cx.callers) > limits.INLINING:
        raise cx.error(code="kernel-too-large", message=f"helpers call one another more than {limits.INLINING} deep")


def run(frame: Frame, callee: Frame, function: object, name: str) -> Symbolic:
    """The result of a call at the frame's current node. `function` is what `check` knows the callee by."""
    cx, node, where = frame.cx, frame.node, frame.cx.where
    inline_path, cx.inline_path = cx.inline_path, (*cx.inline_path, node)
    cx.callers.append((function, where))
    try:
        result = callee.run()
        if isinstance(result, Unusable) and result.cause and node is not frame.unused:
            raise _mixed_results(cx, name, result.cause)
        return result
    finally:
        cx.callers.pop()
        cx.inline_path, cx.where = inline_path, where


def _mixed_results(cx: Translator, name: str, cause: Error) -> Error:
    cx.where = cause.location
    hint = "end every path with `return` and a value" if "gives None" in cause.message else cause.hint
    return cx.error(cause.code, f"`{name}` has no single result type: {cause.message}", hint)
