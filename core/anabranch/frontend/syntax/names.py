"""Looks up names: local variables, closure variables, globals and builtins."""

from __future__ import annotations

import ast
import builtins

from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.symbolic import Symbolic, lift
from anabranch.frontend.values.unreadable import UNASSIGNED, Unreadable


def look_up(frame: Frame, node: ast.Name) -> Symbolic:
    """The value of a name."""
    name = node.id
    if name not in frame.liveness.locals:
        return lift(frame.at(node), _outer_value(frame, name), name)
    value = frame.variables.get(name, UNASSIGNED)
    if isinstance(value, Unreadable):
        raise value.refusal(frame.at(node), name)
    return value


def _outer_value(frame: Frame, name: str) -> object:
    """The object that a closure variable, a global or a builtin is bound to."""
    function, read = frame.function, frame.cx.dependencies.read
    if name in function.__code__.co_freevars:
        assert function.__closure__ is not None
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        value = read(name, "attribute", cell, "cell_contents")
    else:
        names = function.__globals__
        value = names.get(name, MISSING) if frame.is_library else read(name, "item", names, name)
        if value is MISSING:
            value = vars(builtins).get(name, MISSING)
            if getattr(value, "__module__", None) != "builtins":  # not Python's own, so it may change
                value = read(name, "item", vars(builtins), name)
    if value is MISSING:
        import difflib  # only an error needs it

        near = difflib.get_close_matches(name, [*frame.liveness.locals, *map(str, function.__globals__)], 1)
        hint = f"did you mean `{near[0]}`?" if near else "define or import it before the first launch"
        raise frame.cx.error(code="undefined-name", message=f"`{name}` is not defined", hint=hint)
    return value
