"""Calls the library's `routines`, which are written in the kernel language."""

from __future__ import annotations

import importlib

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
