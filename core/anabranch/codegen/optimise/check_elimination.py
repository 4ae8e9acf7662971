"""Bounds-check elimination at compile time: drops each check, of any kind, that is proved to pass.

The simplifier does the proving as it goes. `LinearFacts` holds what the enclosing branches, the loops' limits and the
earlier checks imply, and `peephole.py` folds each comparison that those decide, so the condition of a needless check
arrives here as a known truth. `codegen/checks/__init__.py` lists the later places at which a check is dropped.
"""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.analysis.linear_facts import LinearFacts
from anabranch.codegen.rewriter import Rewriter


def copy_check_unless_proved(
    rewriter: Rewriter, facts: LinearFacts, check: ir.Check, args: tuple[ir.Value, ...]
) -> None:
    """Append a copy of a check with its new `args`, unless the facts prove that it passes."""
    condition = args[0]
    if facts.truth(condition) is not True:
        rewriter.clone(check, args)
        facts.assume(condition, True)  # An item that fails the check goes no further.
