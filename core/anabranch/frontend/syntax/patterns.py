"""Tests the patterns of `match`. Lengths and classes are decided while compiling, and values at run time."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.model.records import field_names
from anabranch.frontend.numbers.representation import FALSE, TRUE, known
from anabranch.frontend.source.desugaring import PatternTest
from anabranch.frontend.syntax.frame import Frame
from anabranch.frontend.values import operator_dispatch
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.symbolic import Named, Symbolic


class Match(NamedTuple):
    """Whether a pattern matches, and what it captures if it does."""

    holds: ir.Value
    captures: Named


_NO_MATCH = Match(FALSE, {})


def test(frame: Frame, node: PatternTest) -> Match:
    """Match the subject of a `match` against one of its patterns."""
    return _match(frame, node.pattern, frame.evaluate(node.subject))


def _match(frame: Frame, pattern: ast.pattern, value: Symbolic) -> Match:
    cx = frame.at(pattern)  # type: ignore[arg-type]
    match pattern:
        case ast.MatchValue():
            wanted = frame.evaluate(pattern.value)
            return Match(operator_dispatch.compare(frame.at(pattern.value), "==", value, wanted).truth(cx), {})
        case ast.MatchSingleton(value=None):
            return Match(known(value.host is None), {})
        case ast.MatchSingleton() if value.python_class is bool:
            if not isinstance(truth := value.truth(cx), ir.Const):
                message = f"`{pattern.value}` matches only Python's bools, and one computed at run time may be NumPy's"
                raise cx.error(code="bad-operand", message=message, hint="write 1 for True and 0 for False")
            return Match(known(truth.value == pattern.value), {})
        case ast.MatchSingleton():
            return _NO_MATCH
        case ast.MatchAs():
            inner = _match(frame, pattern.pattern, value) if pattern.pattern else Match(TRUE, {})
            return Match(inner.holds, inner.captures | ({pattern.name: value} if pattern.name else {}))
        case ast.MatchOr():
            choices = [_match(frame, choice, value) for choice in pattern.patterns]
            return functools.reduce(functools.partial(_first_of, frame), choices)
        case ast.MatchSequence():
            return _sequence(frame, pattern, value)
        case ast.MatchClass():
            return _instance(frame, pattern, value)
    message = "a pattern for a dict cannot be used in a kernel"
    raise cx.error(code="unsupported-syntax", message=message, hint="match a tuple, or a NamedTuple by its fields")


def _fails(match: Match) -> bool:
    return isinstance(match.holds, ir.Const) and not match.holds.value


def _first_of(frame: Frame, first: Match, second: Match) -> Match:
    if _fails(first) or _fails(second):
        return second if _fails(first) else first
    cx, names = frame.cx, list(first.captures)
    a, b = (SymbolicTuple([match.captures[name] for name in names]) for match in (first, second))
    values = either(cx, first.holds, lambda: a, lambda: b).parts or ()
    holds = first.holds if isinstance(first.holds, ir.Const) else cx.or_(first.holds, second.holds)
    is_certain = isinstance(second.holds, ir.Const)
    return Match(TRUE if is_certain else holds, dict(zip(names, values, strict=True)))


def _all(frame: Frame, pairs: Iterable[tuple[ast.pattern, Symbolic]]) -> Match:
    holds: ir.Value = TRUE
    captures: Named = {}
    for pattern, value in pairs:
        if _fails(part := _match(frame, pattern, value)):
            return _NO_MATCH
        holds = part.holds if isinstance(holds, ir.Const) else frame.cx.and_(holds, part.holds)
        captures |= part.captures
    return Match(holds, captures)


def _sequence(frame: Frame, pattern: ast.MatchSequence, value: Symbolic) -> Match:
    if not issubclass(value.python_class, tuple | list | range):  # to Python, an array is not a sequence
        return _NO_MATCH
    items, parts = list(value.iterate(frame.cx) or ()), list(pattern.patterns)
    star = next((part for part in parts if isinstance(part, ast.MatchStar)), None)
    if star is not None and len(items) >= len(parts) - 1:
        start = parts.index(star)
        rest = slice(start, start + len(items) - len(parts) + 1)
        items[rest] = [SymbolicList.new(frame.cx, items[rest])]
        parts[start] = ast.copy_location(ast.MatchAs(None, star.name), star)
    return _all(frame, zip(parts, items, strict=True)) if len(items) == len(parts) else _NO_MATCH


def _instance(frame: Frame, pattern: ast.MatchClass, value: Symbolic) -> Match:
    cls = frame.evaluate(pattern.cls)
    cx = frame.at(pattern.cls)
    if _fails(Match(frame.invoke(isinstance, [value, cls]).truth(cx), {})):
        return _NO_MATCH
    pairs: list[tuple[ast.pattern, Symbolic]] = []
    named = list(zip(pattern.kwd_patterns, pattern.kwd_attrs, strict=True))
    fields = getattr(cls.host, "__match_args__", None) or field_names(value.python_class)
    fields = [] if any(str(name).startswith("__") for name in fields) else fields  # a module file may not reach those
    if len(pattern.patterns) == 1 and cls.host in (bool, int, float, tuple, list):
        pairs.append((pattern.patterns[0], value))
    elif len(pattern.patterns) <= len(fields):
        named[:0] = zip(pattern.patterns, fields, strict=False)
    else:
        raise cx.error(code="bad-call", message=f"{cls.describe()} takes {len(fields)} positional patterns")
    return _all(frame, [*pairs, *[(part, value.attribute(cx, name, name)) for part, name in named]])
