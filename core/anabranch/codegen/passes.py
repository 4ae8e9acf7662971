"""`Pass`, a named step from kernel to kernel, and the one function that runs a list of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from anabranch import ir
from anabranch.codegen.checking_mode.pass_listener import active_listener
from anabranch.codegen.target import Target

if TYPE_CHECKING:
    from anabranch.codegen.checking_mode.interpreter import Interpreter


class Pass(NamedTuple):
    """A named step from a kernel to a kernel that does the same."""

    name: str
    """The name by which the checking mode reports the pass."""
    run: Callable[[ir.Kernel, Target], ir.Kernel]
    """The function `run(kernel, target)`. It returns the very kernel that it was given only if it did nothing."""
    optional: bool = False
    """Whether the pass is only for speed, and so skipped when the optimiser is off, and for a debug target."""
    tidies: bool = False
    """Whether the pass is skipped when nothing has changed since one of the same name last ran in this list."""
    interpreter: type[Interpreter] | None = None
    """The `Interpreter` subclass that runs the result in the checking mode, and that of later passes.

    Give one if the result has statements of your own, or is not launched as one item for each point of the grid.
    """


def run_passes(kernel: ir.Kernel, target: Target, passes: Iterable[Pass]) -> ir.Kernel:
    """Run each pass in turn, and return the last one's kernel.

    With `ANABRANCH_OPTIMISER=check`, the passes that are run here are checked against the unoptimised kernel.
    """
    listener, results = active_listener.get(), dict[str, ir.Kernel]()
    for step in passes:
        is_off = step.optional and (target.debug or not kernel.optimise)
        if is_off or (step.tidies and results.get(step.name) is kernel):
            continue
        before, kernel = kernel, step.run(kernel, target)
        results[step.name] = kernel
        if listener is not None and kernel is not before:
            listener.add(step.name, before, kernel, step.interpreter)
    return kernel
