"""Analyses, which find out what is true of a kernel without changing it.

| File | Finds |
|---|---|
| `intervals.py` | Constant bounds on an integer operation, from those of its operands |
| `linear_facts.py` | Bounds and orderings that hold at one place, given the branches and checks before it |
| `accumulators.py` | Bounds on the sums that a loop carries |
| `uniformity.py` | Which values are the same for items that run together, and barriers that only some reach |
| `polynomials.py` | Whether two indices are equal, or differ by a known amount |
| `pattern_matching.py`, `uses.py` | The shapes of expressions and conditions; where values are used |

`scoped_dict.py` holds what is true only within a region. Bounds in terms of a launch's parameters are code that has to
be built, so they are in `checks/symbolic_bounds.py`.
"""
