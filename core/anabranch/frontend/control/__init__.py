"""Turns Python's control flow into the IR's, which is structured and has no jumps.

- `variables` holds the local variables of one inlined function.
- `exits` represents `break`, `continue` and `return` as flags, and joins the two sides of a branch.
- `loop_types` infers the types of the variables that a loop carries, and `loop_arrays` keeps its arrays in place.
- `ranges` turns a `range` into a counter.
"""
