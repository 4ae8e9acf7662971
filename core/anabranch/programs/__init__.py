"""Whole programs: work that is recorded, rewritten as a whole, and run many times.

- `steps.py` has `Program` and `Step`, which all the rest read or write.
- `fusion/` rewrites a program, so that it moves less memory.
"""
