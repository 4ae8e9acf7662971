"""Generator expressions and list comprehensions, whose variables are in a frame of their own."""

from __future__ import annotations

import ast
import functools
from collections.abc import Generator
from contextlib import contextmanager
from types import GeneratorType

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.control import iteration
from anabranch.frontend.control.exits import Exits
from anabranch.frontend.control.iteration import Indexed, Iterator, Position, Visit, Walker
from anabranch.frontend.control.range_values import SymbolicRange
from anabranch.frontend.source.liveness import EVERYTHING
from anabranch.frontend.source.mentions import Comprehension, mentions
from anabranch.frontend.syntax import closures, conditions
from anabranch.frontend.syntax.closures import Closure
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import Unusable
from anabranch.frontend.values.unrolling import copy_of


class SymbolicGenerator(Iterator):
    """A generator expression. Its operands are its first iterable, which is evaluated at once, and a `Closure`."""

    def __init__(self, frame: Frame, node: Comprehension) -> None:
        first = frame.iterable(node.generators[0].iter)
        if any(clause.is_async for clause in node.generators):
            raise frame.at(node).error(code="unsupported-syntax", message="`async` cannot be used in a kernel")
        super().__init__(frame.at(node), GeneratorType, first, Closure(frame, node, {}))
        self._node = node
        self.bound = list(dict.fromkeys(mentions(frame.definition.nested(node).node.body).binds))  # type: ignore[arg-type]
        """The variables of the enclosing function that it assigns with `:=`."""
        self.eager: Frame | None = None
        """For a list comprehension, the one frame in which all its items are made."""

    def scope(self, cx: Translator) -> Frame:
        """A new frame for its variables."""
        closure = self.operands[1]
        assert isinstance(closure, Closure)
        scope = closure.frame(cx, dict.fromkeys(self.bound, _LocalToGenerator()))
        scope.live = EVERYTHING
        return scope

    @property
    def is_indexed(self) -> bool:
        (first, *others) = self._node.generators
        return not others and not first.ifs and iteration.is_indexed(self.operands[0])

    def indexed(self, cx: Translator) -> Indexed:
        items = _short_ones_unrolled(cx, self.operands[0]) or iteration.indexed(cx, self.operands[0])

        def item(position: ir.Value) -> Symbolic:
            given, scope = items.item(position), self.scope(cx)
            with self._inside(scope), scope.running():
                scope.assign(self._node.generators[0].target, given)
                return scope.evaluate(self._node.elt)

        return items._replace(item=item, source=self, span=None)

    def walk(self, walker: Walker, visit: Visit) -> Exits:
        cx, clauses = walker.cx, self._node.generators
        scope = self.eager or self.scope(cx)

        def enter(level: int, iterable: Symbolic) -> Exits:
            """Go through the iterable of one `for` clause."""
            outer = scope.variables

            def bind(item: Symbolic, position: Position) -> Exits:
                scope.variables = scope.variables if self.eager else dict(outer)
                with self._inside(scope):
                    scope.assign(clauses[level].target, item)
                return proceed(level, 0, position)

            with walker.holding(SymbolicTuple(outer.values())):
                items = _short_ones_unrolled(cx, iterable)
                return walker.over(items, bind) if items else walker.walk(iterable, bind)

        def proceed(level: int, passed: int, position: Position) -> Exits:
            """Go on with an item that has passed some of its clause's conditions."""
            tests = clauses[level].ifs
            with self._inside(scope):
                if passed < len(tests):
                    outcome = conditions.test(scope, tests[passed])
                    scope.variables = outcome.if_false if outcome.is_false else outcome.if_true
                    rest = functools.partial(proceed, level, passed + 1, position)
                    action = functools.partial(walker.when, outcome.condition, rest)
                elif level + 1 < len(clauses):
                    action = functools.partial(enter, level + 1, scope.iterable(clauses[level + 1].iter))
                else:
                    action = functools.partial(visit, scope.evaluate(self._node.elt), position)
            return action()

        with scope.running():
            return enter(0, self.operands[0])

    @contextmanager
    def _inside(self, scope: Frame) -> Generator[None]:
        cx, where = scope.cx, scope.cx.where
        cx.frames.append(scope)
        cx.callers.append((self, None))
        try:
            with copy_of(cx, self.site):
                yield
        finally:
            cx.frames.pop()
            cx.callers.pop()
            cx.where = where


class _LocalToGenerator(Unusable):
    """A variable that `:=` assigns in a generator, as it is seen before that in the next item, or from outside."""

    def refusal(self, cx: Translator, name: str) -> CompileError:
        return cx.error(
            code="unsupported-syntax",
            message=f"`{name}` is assigned by `:=` in a generator, so only the same item of that generator can read it",
            hint="write a `for` loop instead",
        )


def _short_ones_unrolled(cx: Translator, iterable: Symbolic) -> Indexed | None:
    """The items of a short constant range. Once unrolled, they can index tuples and lists of any types."""
    if not isinstance(iterable, SymbolicRange):
        return None
    items = iteration.indexed(cx, iterable)
    count = iteration.constant_up_to(items.size, iteration.SHORT)
    return None if count is None else items._replace(unrolled=count)


def generator(frame: Frame, node: Comprehension) -> Symbolic:
    """The value of a generator expression."""
    made = SymbolicGenerator(frame, node)
    frame.variables.update(dict.fromkeys(made.bound, _LocalToGenerator()))
    return made


def list_(frame: Frame, node: ast.ListComp) -> Symbolic:
    """The value of a list comprehension."""
    made = SymbolicGenerator(frame, node)
    scope = made.eager = made.scope(frame.cx)
    scope.variables = {name: frame.variables[name] for name in made.bound if name in frame.variables}
    items = closures.outliving(scope, SymbolicTuple(iteration.collect(frame.at(node), made)))
    frame.variables.update({name: scope.variables[name] for name in made.bound if name in scope.variables})
    return SymbolicList.new(frame.at(node), items.parts or ())
