"""The front end's limits. They are far above real use, and make a runaway kernel an error instead of a hang."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.errors import CompileError, Location

STEPS = 50_000
"""Statements and calls in a kernel, after inlining helpers and unrolling loops over tuples."""
NESTING = 56
"""Branches and loops inside one another, those of helpers included. Later passes take 12 Python frames for each."""
INLINING = 48
"""Helpers that call one another."""
ATTEMPTS = 64
"""Translations of one kernel, each of which must learn something new."""
ARGUMENTS = 1024
"""Arrays and numbers in the arguments of a launch."""
PRIVATE_BYTES = 64 * 1024
"""The bytes of all the private arrays of an item."""
TABLE_BYTES = 64 * 1024
"""The bytes of one constant NumPy array."""
TUPLE_ITEMS = 65_536
"""The items of one tuple."""
CONSTANT_BITS = 4096
"""The bits of a Python int that is computed while compiling."""


@contextmanager
def bounded_recursion(location: Location | None = None) -> Iterator[None]:
    """Report source that is nested too deeply for Python's own stack as the user's error."""
    try:
        yield
    except (RecursionError, MemoryError):  # the parser raises MemoryError for its own stack
        raise CompileError(
            "the kernel is nested too deeply to compile",
            code="kernel-too-large",
            location=location,
            hint="split long expressions into several assignments, and flatten nested calls",
        ) from None
