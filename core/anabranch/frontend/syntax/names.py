"""Looks up names: local variables, closure variables, globals and builtins."""

from __future__ import annotations

import ast
import builtins
import importlib

from anabranch.frontend.control.variables import Variables
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.source.desugaring import Imported
from anabranch.frontend.syntax.frame import Environment, Frame
from anabranch.frontend.values.symbolic import Symbolic, Translator, lift
from anabranch.frontend.values.unreadable import UNASSIGNED, Unreadable

_IMPORTABLE = ("math", "cmath")
"""Through any other module, a kernel from a module file could reach more than the language."""


def look_up(frame: Frame, node: ast.Name) -> Symbolic:
    """The value of a name."""
    name = node.id
    if name in frame.liveness.locals:
        value = frame.variables.get(name, UNASSIGNED)
    elif (found := holder(frame.environment, name)) is None:
        return lift(frame.at(node), _outer_value(frame, name), name)
    else:
        value = _enclosed(frame.at(node), found, name)
    if isinstance(value, Unreadable):
        raise value.refusal(frame.at(node), name)
    return value


def is_variable(frame: Frame, name: str) -> bool:
    """Whether a name is a variable of this function or of one that it is written in, and so is not a constant."""
    return name in frame.liveness.locals or holder(frame.environment, name) is not None


def holder(environment: Environment | None, name: str) -> Frame | Variables | None:
    """The frame or the captured variables in which a nested function finds a name. None if it is from further out."""
    while environment is not None:
        captured, owner = environment
        if name in captured:
            return captured
        if owner is not None and name in owner.liveness.locals:
            while name in owner.lent:
                owner = owner.lent[name]
            return owner
        environment = None if owner is None else owner.environment
    return None


def variable_of(owner: Frame, name: str) -> Symbolic:
    """The present value of a variable that a nested function has captured."""
    if not owner.liveness.includes(owner.live, name):  # so joins have not kept it up to date
        owner.cx.learn(owner.definition)
        raise UNASSIGNED.refusal(owner.cx, name)
    return owner.variables.get(name, UNASSIGNED)


def _enclosed(cx: Translator, found: Frame | Variables, name: str) -> Symbolic:
    if isinstance(found, dict):
        return found[name]
    if not found.is_running:
        raise cx.error(
            code="unsupported-syntax",
            message=f"`{name}` belongs to a function or a generator that has ended, and that did not return this one",
            hint=f"bind it when the function is made, with a default: `lambda x, {name}={name}: ...`",
        )
    return variable_of(found, name)


def imported(frame: Frame, node: Imported) -> Symbolic:
    """The value that an `import` binds."""
    cx = frame.at(node)
    if node.module not in _IMPORTABLE or (node.member or "").startswith("_"):
        message = f"a kernel can import only {' and '.join(_IMPORTABLE)}"
        raise cx.error(code="unsupported-syntax", message=message, hint="import at the top of the file")
    module = lift(cx, importlib.import_module(node.module), node.module)
    return module.attribute(cx, node.member, node.member) if node.member else module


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
