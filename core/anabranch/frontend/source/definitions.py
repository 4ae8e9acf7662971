"""A function's syntax tree, with the text that it came from."""

from __future__ import annotations

import ast
import inspect
import itertools
import weakref
from functools import cached_property
from types import FunctionType

from anabranch.errors import CompileError, Location
from anabranch.frontend.source import ast_recovery, notebooks, texts
from anabranch.frontend.source.desugaring import desugared
from anabranch.frontend.source.liveness import Liveness
from anabranch.frontend.source.mentions import Comprehension, Scope, as_function, evaluated_outside

_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# Keyed by identity, because code objects from different files can compare equal.
_definitions: dict[int, Definition] = {}

_REDUCING = (ast.Add, ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor)


class Definition:
    """The syntax tree and source lines of a code object, shared by every function made from it."""

    def __init__(self, node: ast_recovery.FunctionNode, filename: str, lines: texts.Lines, first_line: int = 1) -> None:
        self.node = node
        self.filename = filename
        self._lines = lines
        self._first_line = first_line
        self.is_lambda = isinstance(node, ast.Lambda)
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else desugared(node.body)
        )
        self._nested: dict[Scope, Definition] = {}
        self._locations: dict[ast.AST, Location] = {}

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.node.args, self.body, lambda scope: self.nested(scope).liveness, wary=False)

    @cached_property
    def wary_liveness(self) -> Liveness:
        """The liveness for when a lambda or a generator has turned out to outlast its statement."""
        return Liveness(self.node.args, self.body, lambda scope: self.nested(scope).liveness, wary=True)

    @cached_property
    def is_generator(self) -> bool:
        """Whether it, or a function inside it, has a `yield`."""
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(self.node))

    evaluated_outside = staticmethod(evaluated_outside)

    def nested(self, scope: Scope) -> Definition:
        """The definition of a function or a comprehension that is written in this one."""
        if scope not in self._nested:
            node = as_function(scope) if isinstance(scope, Comprehension) else scope
            self._nested.setdefault(scope, Definition(node, self.filename, self._lines, self._first_line))
        return self._nested[scope]

    @cached_property
    def only_updated(self) -> frozenset[str]:
        """The parameters that the body mentions only as the target of `+=`, `-=`, `|=`, `&=` or `^=`."""
        nodes = [node for statement in self.body for node in ast.walk(statement)]
        targets = {node.target for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.op, _REDUCING)}
        mentioned = {node.id for node in nodes if isinstance(node, ast.Name) and node not in targets}
        return frozenset(node.arg for node in ast.walk(self.node.args) if isinstance(node, ast.arg)) - mentioned

    @property
    def own_lines(self) -> texts.Lines:
        """The whole lines that the function lies on, without those of its decorators."""
        last = self.node.end_lineno or self.node.lineno
        return self._lines[self.node.lineno - self._first_line : last - self._first_line + 1]

    def locate(self, node: ast.stmt | ast.expr | ast.arg | ast.pattern) -> Location:
        """The node's span, or the part of it that is on its first line."""
        location = self._locations.get(node)
        if location is None:
            line = self._lines[node.lineno - self._first_line].rstrip().removeprefix("\ufeff")
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            make = Location if line.isascii() else Location.from_bytes
            location = self._locations[node] = make(self.filename, node.lineno, node.col_offset, end, line)
        return location


def definition_of(function: FunctionType, used_at: Location | None = None, may_yield: bool = False) -> Definition:
    """The function's definition.

    Raises `CompileError`, at `used_at` or else at the user's current line, if the source cannot be had.
    """
    code = function.__code__
    if code.co_flags & _NOT_PLAIN and not (may_yield and code.co_flags & inspect.CO_GENERATOR):
        raise CompileError(
            f"`{function.__name__}` is a generator or a coroutine, which a kernel cannot run",
            code="unsupported-syntax",
            location=used_at,
            hint="write a plain function, with no `yield` or `async`; it may return a generator expression",
        )
    if known := _definitions.get(id(code)):
        return known
    for lines in itertools.chain(texts.candidates(function), notebooks.texts_of_magics(code)):
        if node := ast_recovery.find(function, lines):
            return attach(function, Definition(node, code.co_filename, lines))
    for filename, lines in notebooks.files_of_patch(function):
        if node := ast_recovery.find_reprinted(function, lines):
            return attach(function, Definition(node, filename, lines))
    raise CompileError(
        f"the source of `{function.__name__}` is not available",
        code="no-source",
        location=used_at,
        note=f"{code.co_filename} cannot be read, or has changed since it was imported",
        hint="define the function in a file and import it afresh, or give its text to ab.kernel_from_source",
    )


def attach(function: FunctionType, definition: Definition) -> Definition:
    """Make the front end read this definition for the function, for as long as its code object lives."""
    code = function.__code__
    weakref.finalize(code, _definitions.pop, id(code), None)
    return _definitions.setdefault(id(code), definition)
