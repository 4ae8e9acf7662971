"""Nested functions and lambdas, as symbolic values.

As in Python, one sees the variables around it as they are when it is called, so it reads them from the frame that made
it. When that frame returns it, it takes their last values along.
"""

from __future__ import annotations

import ast
import copy
import operator
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from types import FunctionType

from anabranch import ir
from anabranch.frontend.library import parameters
from anabranch.frontend.numbers.representation import TRUE
from anabranch.frontend.source.mentions import Scope
from anabranch.frontend.syntax import inlining, names
from anabranch.frontend.syntax.frame import Environment, Frame
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator
from anabranch.frontend.values.unreadable import UNASSIGNED


class Closure(Symbolic):
    """A function or a comprehension that is written inside another function."""

    is_callable = True
    is_reference = True

    def __init__(self, frame: Frame, node: Scope, defaults: Named) -> None:
        self.definition = frame.definition.nested(node)
        self.name = self.__name__ = getattr(node, "name", "<lambda>")
        self._function = frame.function
        self._defaults = defaults
        self._environment = Environment({}, frame)

    @property
    def python_class(self) -> type:
        return FunctionType

    def describe(self) -> str:
        return f"the function `{self.name}`" if self.name.isidentifier() else "a lambda"

    def identical(self, left: Symbolic, right: Symbolic) -> bool | None:
        return True if left is right else None

    def truth(self, cx: Translator) -> ir.Value:
        return TRUE

    def frame(self, cx: Translator, variables: Named) -> Frame:
        """A new frame for its body."""
        caller = _current(cx)
        frame = type(caller)(cx, self._function, self.definition, variables, caller.loop_history)
        frame.environment = self._environment
        return frame

    def call(self, cx: Translator, args: list[Symbolic], named: Named, *, is_spelled: bool = False) -> Symbolic:
        """The result of a call. `is_spelled` says that the current node is that very call."""
        caller = _current(cx)
        inlining.check(cx, self, self.name)
        args, named = [arg.kept(cx) for arg in args], {name: arg.kept(cx) for name, arg in named.items()}
        signature = _signature(self.definition.node.args, self._defaults)
        callee = self.frame(cx, parameters.bind_signature(cx, self, signature, args, named, lambda each: each.default))
        borrowed = callee.liveness.nonlocals
        for name in borrowed:
            self._check_lender(cx, caller, name, is_spelled)
            callee.variables[name] = caller.variables.get(name, UNASSIGNED)
            caller.lent[name] = callee
        try:
            result = inlining.run(caller, callee, self, self.name)
        finally:
            for name in borrowed:
                del caller.lent[name]
        caller.variables.update({name: callee.variables.get(name, UNASSIGNED) for name in borrowed})
        return result

    def _check_lender(self, cx: Translator, caller: Frame, name: str, is_spelled: bool) -> None:
        """Refuse a `nonlocal` unless the caller has the variable, since only its own branches and loops join that."""
        bound = caller.liveness.bound_by(caller.node) if is_spelled and isinstance(caller.node, ast.expr) else 0
        if names.holder(self._environment, name) is caller and name in caller.liveness.names(bound):
            return
        raise cx.error(
            code="unsupported-syntax",
            message=f"`{self.name}` assigns the nonlocal `{name}`, so only the function that has `{name}` can call it",
            hint=f"return the new value instead; or make it a list, `{name} = [0]`, and assign `{name}[0]`",
        )

    def closed(self, frame: Frame, close: Callable[[Symbolic], Symbolic]) -> Closure:
        """The function once a frame has ended: with its own copies of what it needs from there."""
        captured, owner = self._environment
        if owner is not frame:
            return self
        outer = frame.environment or Environment({}, None)
        own = frame.liveness.locals.difference(frame.liveness.nonlocals)
        taken = {
            name: close(names.variable_of(frame, name)) if name in own else outer.captured[name]
            for name in self.definition.liveness.free
            if name not in captured and (name in own or name in outer.captured)
        }
        other = copy.copy(self)
        other._environment = Environment(captured | taken, outer.owner)
        return other

    @property
    def parts(self) -> Sequence[Symbolic]:
        return [*self._defaults.values(), *self._environment.captured.values()]

    @property
    def structure(self) -> object:
        return self.definition, self._function, self._environment.owner, tuple(self._environment.captured)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        other, count = copy.copy(self), len(self._defaults)
        other._defaults = dict(zip(self._defaults, parts[:count], strict=True))
        captured = dict(zip(self._environment.captured, parts[count:], strict=True))
        other._environment = self._environment._replace(captured=captured)
        return other


def function(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Symbolic:
    """The value of a `def` or a lambda."""
    if frame.definition.nested(node).is_generator:
        raise frame.at(node).error(
            code="unsupported-syntax",
            message="a function with `yield` cannot be used in a kernel",
            hint="return a generator expression instead",
        )
    decorators = [(each, frame.evaluate(each)) for each in getattr(node, "decorator_list", ())]
    declared = node.args
    positional = [*declared.posonlyargs, *declared.args]
    given = [
        *zip(positional[len(positional) - len(declared.defaults) :], declared.defaults, strict=True),
        *zip(declared.kwonlyargs, declared.kw_defaults, strict=True),
    ]
    defaults = {each.arg: frame.evaluate(value).kept(frame.cx) for each, value in given if value is not None}
    made: Symbolic = Closure(frame, node, defaults)
    for source, decorator in reversed(decorators):
        made = decorator.call(frame.at(source), [made], {})
    return made


def outliving(frame: Frame, result: Symbolic) -> Symbolic:
    """A value that leaves a frame as it ends, with each of that frame's functions in it closed."""
    done: dict[int, Symbolic] = {}

    def close(value: Symbolic) -> Symbolic:
        if id(value) not in done:
            done[id(value)] = changed = value  # a function that captures itself stays open, and cannot be called
            parts = value.parts or ()
            if not all(map(operator.is_, closed := [close(part) for part in parts], parts)):
                changed = value.with_parts(closed)
            done[id(value)] = changed.closed(frame, close) if isinstance(changed, Closure) else changed
            kept.append(value)
        return done[id(value)]

    kept: list[Symbolic] = []  # so that each id stays its own
    return close(result) if frame.liveness.has_scopes else result


def _current(cx: Translator) -> Frame:
    frame = cx.frames[-1]
    assert isinstance(frame, Frame)
    return frame


def _signature(declared: ast.arguments, defaults: Named) -> Signature:
    groups = (
        (Parameter.POSITIONAL_ONLY, declared.posonlyargs),
        (Parameter.POSITIONAL_OR_KEYWORD, declared.args),
        (Parameter.VAR_POSITIONAL, [declared.vararg]),
        (Parameter.KEYWORD_ONLY, declared.kwonlyargs),
        (Parameter.VAR_KEYWORD, [declared.kwarg]),
    )
    named = [(each.arg, kind) for kind, group in groups for each in group if each is not None]
    return Signature([Parameter(name, kind, default=defaults.get(name, Parameter.empty)) for name, kind in named])
