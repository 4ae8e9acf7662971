"""The entries of `Target.features`, besides the names of extensions, that choose the compiler's workarounds."""

CPU = "cpu"
"""The device is a processor, whose driver makes a loop of a group's items."""
BOUNDS_LOOPS_BY_EXITS = "bounds-loops-by-exits"
"""The driver is Intel's runtime for processors, which miscompiles some early exits."""
