"""Named passes, and the one function that runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from anabranch import ir
from anabranch.codegen.target import Target

if TYPE_CHECKING:
    from anabranch.codegen.checking_mode.history import History
    from anabranch.codegen.checking_mode.interpreter import Interpreter

history: ContextVar[History | None] = ContextVar("history", default=None)
"""In the checking mode, what keeps each pass's result."""


class Pass(NamedTuple):
    """One step from a kernel to a kernel that does the same. `run` gives back its argument only if it did nothing."""

    name: str
    run: Callable[[ir.Kernel, Target], ir.Kernel]
    optional: bool = False
    """Whether it is only for speed, and so left out when the optimiser is off."""
    tidies: bool = False
    """Whether it is left out when nothing has changed since a pass of this name last ran."""
    interpreter: type[Interpreter] | None = None
    """What runs the result in the checking mode, if it has new statements or is launched in a new way."""


def run_passes(kernel: ir.Kernel, target: Target, passes: Iterable[Pass]) -> ir.Kernel:
    """The kernel after each of the passes in turn. In the checking mode, each is held to what came before it."""
    kept, results = history.get(), dict[str, ir.Kernel]()
    for step in passes:
        is_off = step.optional and (target.debug or not kernel.optimise)
        if is_off or (step.tidies and results.get(step.name) is kernel):
            continue
        before, kernel = kernel, step.run(kernel, target)
        results[step.name] = kernel
        if kept is not None and kernel is not before:
            kept.add(step, before, kernel)
    return kernel
