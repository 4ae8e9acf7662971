"""One inlined copy of a function, as the handlers of its syntax see it."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import NamedTuple

from anabranch import ir
from anabranch.errors import Location
from anabranch.frontend.control import iteration
from anabranch.frontend.control.exits import Exits
from anabranch.frontend.control.variables import Locals, LoopHistory, Variables
from anabranch.frontend.model.dependencies import is_library
from anabranch.frontend.source.definitions import Definition
from anabranch.frontend.values.containers.tuple_values import bounded
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator


class Environment(NamedTuple):
    """Where a nested function finds the variables around it."""

    captured: Variables
    """Those of the functions that have returned."""
    owner: Frame | None
    """The innermost function that had not."""


class Frame(Locals, ABC):
    """One inlined copy of a function: its variables, and the place in its source that is being translated.

    Syntax nests, so the handlers of calls, loops and `print` come back through the abstract methods, which
    `ExpressionFrame` and `StatementFrame` implement.
    """

    environment: Environment | None = None
    """For a nested function or a comprehension, its surroundings. Its `function` is then the outermost one."""
    is_running = False
    assigned = 0
    """The variables that have been assigned since the innermost `resume` began."""

    def __init__(
        self, cx: Translator, function: FunctionType, definition: Definition, variables: Variables, loops: LoopHistory
    ) -> None:
        liveness = definition.wary_liveness if definition in cx.lessons else definition.liveness
        super().__init__(cx, liveness, variables, loops)
        self.lent: dict[str, Frame] = {}
        """For each variable that a nested function with `nonlocal` is working on, that function's frame."""
        self.function = function
        self.definition = definition
        self.node: ast.stmt | ast.expr = definition.node
        """The source of what is emitted or raised next."""
        self.is_library = is_library(function)
        self.blamed: Location | None = cx.where if self.is_library and cx.callers else None
        """For one of the library's own helpers, the call that stands for all of its code."""
        self.destinations: dict[ast.AST, str] = {}
        """The variable that a call is assigned to, from which a new array takes its name."""
        self.unused: ast.expr | None = None
        """The latest expression that is a statement of its own."""
        self.literals: set[ast.expr] = set()
        """The operations on integers that are known to mention no variable."""

    def at(self, node: ast.stmt | ast.expr) -> Translator:
        """Make the node the source of what is emitted or raised next."""
        self.node = node
        self.cx.where = self.blamed or self.definition.locate(node)
        return self.cx

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let nested functions read its variables, for the length of a block."""
        self.is_running = True
        try:
            yield
        finally:
            self.is_running = False

    def spelling(self, node: ast.expr) -> str:
        """The source text of an expression."""
        return self.definition.locate(node).text

    def items(self, nodes: Iterable[ast.expr], keep: bool = False) -> list[Symbolic]:
        """The values of a list of expressions, some of which may be starred. `keep` says that they are to be held."""
        values: list[Symbolic] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.iterate(self.evaluate(node.value), node)
                bounded(self.cx, values)
            else:
                value = self.evaluate(node)
                values.append(value.kept(self.cx) if keep else value)
        return values

    def iterate(self, value: Symbolic, node: ast.expr) -> Sequence[Symbolic]:
        """All the items of a value, such as one that is starred."""
        return iteration.collect(self.at(node), value)

    def iterable(self, node: ast.expr) -> Symbolic:
        """The value of an expression that follows `for ... in`."""
        value = self.evaluate(node)
        return iteration.require_iterable(self.at(node), value).kept(self.cx)

    def attribute(self, owner: Symbolic, node: ast.Attribute) -> Symbolic:
        """The value of an attribute whose owner has been evaluated."""
        return owner.attribute(self.at(node), node.attr, self.spelling(node))

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Symbolic:
        """Translate an expression, and give its value."""

    @abstractmethod
    def condition(self, node: ast.expr) -> ir.Value:
        """Translate an expression, and give its truth. The operands of `and` and `or` need no common type here."""

    @abstractmethod
    def invoke(self, function: object, args: list[Symbolic], named: Named | None = None) -> Symbolic:
        """Translate a call of a Python object, made at the current node: a call, an operator or a property."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Symbolic) -> None:
        """Assign a value to a variable, an element, or a tuple of targets."""

    @abstractmethod
    def run(self) -> Symbolic:
        """Translate the function's body, and give its result."""

    @abstractmethod
    def run_loop_body(self, node: ast.For | ast.While) -> Exits:
        """Translate one iteration of a loop."""

    @abstractmethod
    def resume(self, exits: Exits, action: Callable[[], Exits]) -> Exits:
        """Translate `action` for the items that fell through, and join its exits with the others."""
