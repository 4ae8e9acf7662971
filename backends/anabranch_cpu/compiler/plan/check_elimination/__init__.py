"""Bounds-check elimination on the cpu: the making of the *fast path*, a copy of the kernel's body without its checks.

A check is dropped in one of two places.

- **By proof, in `fast_path.py`**, if its index follows from coordinates, parameters and loop counters. `interior.py`
  works out the conditions under which the check passes, and `span.py` solves them for a range of a row.
- **By speculation, in `speculation.py`**, for what is left, such as an index that is loaded from memory. A cheaper test
  takes the check's place, and bails out to the general path.

`row_loops.py` calls them in that order. The general path keeps every check. Checks that hold for every launch never get
here: the simplifier of `anabranch.codegen` has dropped them, as it does for each backend that optimises.
"""
