"""Calls the library's `routines`, which are written in the kernel language."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator

from anabranch import ir
from anabranch.frontend.numbers.promotion import value_of
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator


def call_routine(cx: Translator, name: str, *args: Symbolic, exact: bool = False) -> Symbolic:
    """The result of a routine, such as "gamma.lgamma". If `exact`, no `math` mode may fuse or reorder its steps."""
    module, _, function = name.partition(".")
    routine = getattr(importlib.import_module(f"anabranch.frontend.library.routines.{module}"), function)
    outer, cx.exact = cx.exact, exact
    try:
        return cx.frames[-1].invoke(routine, list(args))
    finally:
        cx.exact = outer


def unless_rare(cx: Translator, condition: ir.Value, usual: Symbolic, rare: Callable[[], Symbolic]) -> Symbolic:
    """`rare()` where the condition holds, behind a branch that backends are told is seldom taken, and else `usual`.

    Both are NumPy scalars, or nested tuples of them, of the same types.
    """
    if isinstance(condition, ir.Const):
        return rare() if condition.value else usual
    results = cx.if_(condition, lambda: _leaves(cx, rare()), lambda: _leaves(cx, usual), unlikely=True)
    return _with_leaves(usual, iter(results))


def _leaves(cx: Translator, value: Symbolic) -> list[ir.Value]:
    if value.parts is None:
        return [value_of(cx, value.as_number(cx))]
    return [leaf for part in value.parts for leaf in _leaves(cx, part)]


def _with_leaves(value: Symbolic, leaves: Iterator[ir.Value]) -> Symbolic:
    if value.parts is None:
        return SymbolicNumber(Scalar(next(leaves), False))
    return value.with_parts([_with_leaves(part, leaves) for part in value.parts])
