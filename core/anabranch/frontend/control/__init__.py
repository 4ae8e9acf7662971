"""Turns Python's control flow into the IR's, which is structured and has no jumps.

- `variables` holds the local variables of one inlined function.
- `exits` represents `break`, `continue` and `return` as flags, and joins the two sides of a branch.
- `carrying` works out what a loop carries. `loop_types` infers its types, and `loop_arrays` keeps its arrays in place.
- `ranges` turns a `range` into a counter, and `range_values` makes it a value.
- `iteration` is the one protocol for going through an iterable, and `iterators` has `zip`, `enumerate` and their kin.
"""
