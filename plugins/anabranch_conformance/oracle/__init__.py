"""The oracle: computes what a kernel must give, by running its source as plain Python on NumPy scalars.

`rewrite` makes the source runnable, with the `launch_reductions` picked out, and `interpreter` runs it for each item.
The code sees the names of `library`, which extends the `operators` and `number_functions` to `arrays`, and adds the
`array_functions`. The elements of arrays are in `memory`. All of those follow `numbers`, which has the device's widths
and the language's departures from Python.

Nothing here comes from the compiler. Types are found as values flow, so a kernel must give a variable, a conditional
expression or a helper's result the same type on every path.
"""

from anabranch_conformance.oracle.instances import Instance
from anabranch_conformance.oracle.interpreter import Fault, RunResult, run
from anabranch_conformance.oracle.numbers import UnspecifiedError

Outcome = RunResult
"""Another name for `RunResult`, kept for code that imports it."""

__all__ = ["Fault", "Instance", "Outcome", "RunResult", "UnspecifiedError", "run"]
