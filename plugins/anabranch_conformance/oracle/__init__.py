"""What a kernel must compute: its source run as plain Python on NumPy scalars, with the language's departures.

Nothing here comes from the compiler. Types are found as values flow, so a kernel must give a variable, a conditional
expression or a helper's result the same type on every path.
"""

from anabranch_conformance.oracle.interpreter import Fault, RunResult, run
from anabranch_conformance.oracle.numbers import UnspecifiedError

Outcome = RunResult
"""Another name for `RunResult`, kept for code that imports it."""

__all__ = ["Fault", "Outcome", "RunResult", "UnspecifiedError", "run"]
