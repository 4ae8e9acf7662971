"""The names that one inlined copy of a function sees."""

from __future__ import annotations

import ast
import builtins
from types import FunctionType
from typing import Any

from anabranch.errors import CompileError, Location
from anabranch.frontend.control.exits import UNASSIGNED, Variables
from anabranch.frontend.memory.tables import lift
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.source.definitions import Definition
from anabranch.frontend.values.host_objects import is_library
from anabranch.frontend.values.symbolic import Keywords, Thing, Unusable


class Scope:
    def __init__(self, cx: Context, function: FunctionType, definition: Definition, variables: Variables) -> None:
        self.cx = cx
        self.function = function
        self.definition = definition
        self.liveness = definition.liveness
        self.variables = variables
        self.node: Any = definition.node
        """The source of what is emitted or raised next."""
        self.is_library = is_library(function)
        self.blamed: Location | None = cx.where if self.is_library and cx.callers else None
        """For one of the library's own helpers, the call that stands for all of its code."""

    def at(self, node: ast.stmt | ast.expr | ast.arg) -> Context:
        """Make the node the source of what is emitted or raised next."""
        self.node = node
        self.cx.where = self.blamed or self.definition.locate(node)
        return self.cx

    def look_up(self, node: ast.Name) -> Thing:
        name = node.id
        if name not in self.liveness.locals:
            return lift(self.at(node), self._outer_value(name), name)
        thing = self.variables.get(name, UNASSIGNED)
        if isinstance(thing, Unusable | Keywords):
            raise _unreadable(self.at(node), name, thing)
        return thing

    def _outer_value(self, name: str) -> object:
        function, read = self.function, self.cx.dependencies.read
        if name in function.__code__.co_freevars:
            assert function.__closure__ is not None
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            value = read(name, "attribute", cell, "cell_contents")
        else:
            names = function.__globals__
            value = names.get(name, MISSING) if self.is_library else read(name, "item", names, name)
            if value is MISSING:
                value = vars(builtins).get(name, MISSING)
                if getattr(value, "__module__", None) != "builtins":  # not Python's own, so it may change
                    value = read(name, "item", vars(builtins), name)
        if value is MISSING:
            import difflib  # only an error needs it

            near = difflib.get_close_matches(name, [*self.liveness.locals, *map(str, function.__globals__)], 1)
            hint = f"did you mean `{near[0]}`?" if near else "define or import it before the first launch"
            raise self.cx.error(code="undefined-name", message=f"`{name}` is not defined", hint=hint)
        return value


def _unreadable(cx: Context, name: str, thing: Unusable | Keywords) -> CompileError:
    if isinstance(thing, Keywords):
        return cx.error(code="unsupported-syntax", message=f"`{name}` can only be passed on, as `**{name}`")
    if thing.cause is None:
        return cx.error(
            code="maybe-unassigned",
            message=f"`{name}` may not have been assigned here",
            hint=f"give `{name}` a value before the branch or loop that sets it",
        )
    error = cx.error(thing.cause.code, f"`{name}` has no single type here: {thing.cause.message}", thing.cause.hint)
    if thing.cause.location is not None:
        error.related.insert(0, ("the paths meet after", thing.cause.location))
    return error
