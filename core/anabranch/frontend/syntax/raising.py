"""Translates `assert` and `raise`."""

from __future__ import annotations

import ast
import builtins

from anabranch import ir
from anabranch.frontend.model import stand_ins
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.numbers.representation import FALSE
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.syntax.message_texts import Wording
from anabranch.frontend.values import dead_ends
from anabranch.frontend.values.message_templates import FaultTemplate

_HINT = 'write it as in `raise ValueError(f"item {i} is bad")`'


def assertion(frame: Frame, node: ast.Assert) -> None:
    """Emit the check of an `assert`."""
    condition = frame.condition(node.test)
    cx = frame.at(node)
    if isinstance(condition, ir.Const) and condition.value:
        return
    template = FaultTemplate(cx)
    with cx.inside() as failing:  # the message is evaluated only by items that fail
        text = Wording(frame, template).text(node.msg) if node.msg else escape(frame.spelling(node.test))
        frame.at(node).fault_unless(FALSE, "assert", f"assertion failed: {text}", template.values)
    dead_ends.stop_unless(cx, condition, failing)


def raise_(frame: Frame, node: ast.Raise) -> None:
    """Emit the fault of a `raise`. Its message is the last line of the traceback that Python would show."""
    if node.exc is None:
        message = "a bare `raise` cannot be used in a kernel, which has no `except`"
        raise frame.at(node).error(code="unsupported-syntax", message=message, hint=_HINT)
    call = node.exc if isinstance(node.exc, ast.Call) else None
    raised = frame.evaluate(call.func if call else node.exc)
    is_instance = call is None and isinstance(raised.host, BaseException)
    kind = type(raised.host) if is_instance else raised.host
    if not isinstance(kind, type) or (builtin := _nearest_builtin(kind)) is None:
        message = f"`raise` needs a class of exceptions, or a call of one, and not {raised.describe()}"
        raise frame.at(node.exc).error(code="bad-operand", message=message, hint=_HINT)
    wording = Wording(frame, FaultTemplate(frame.cx))
    if call is None:
        text = wording.show(raised, node.exc) if is_instance else ""
    else:
        pieces = wording.texts(call.args)
        text = ", ".join(pieces + [f"{each.arg or '**'}={wording.text(each.value)}" for each in call.keywords])
    cx, name = frame.at(node), escape(kind.__name__)
    site = ir.Site("raise", f"{name}: {text}" if text else name, cx.user_location, builtin=builtin.__name__)
    cx.check(FALSE, site, wording.template.values)


def _nearest_builtin(kind: type) -> type | None:
    """The builtin that the `KernelError` is too, or None if this is no class of exceptions.

    One that would end the program, or that cannot be made from a message, gives way to `Exception`.
    """
    for name in (stand_ins.name_of(kind), *stand_ins.bases_of(kind)):
        found = vars(builtins).get(name.removeprefix("builtins:"))
        if isinstance(found, type) and issubclass(found, BaseException):
            return found if issubclass(found, Exception) and not issubclass(found, ExceptionGroup) else Exception
    return None
