"""The run-time loops around the code that is being translated, and requests that one be unrolled instead."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from anabranch.frontend.values.symbolic import Translator

InlinePath: TypeAlias = tuple[Hashable, ...]


@dataclass(frozen=True)
class RunTimeLoop:
    """The step of an inline path into the body of a run-time loop. As a lesson, it says to unroll that loop."""

    node: ast.AST


@contextmanager
def copy_of(cx: Translator, *steps: Hashable) -> Iterator[None]:
    """Translate a block further down the inline path, so that what it allocates is its own."""
    outer = cx.inline_path
    cx.inline_path = (*outer, *steps)
    try:
        yield
    finally:
        cx.inline_path = outer


def loop_since(cx: Translator, path: InlinePath) -> RunTimeLoop | None:
    """The outermost run-time loop that is open now, and was not when the inline path was this one."""
    now = cx.inline_path
    shared = next((at for at, (a, b) in enumerate(zip(path, now, strict=False)) if a != b), min(len(path), len(now)))
    return next((step for step in now[shared:] if isinstance(step, RunTimeLoop)), None)
