"""Tiling: runs the steps' own binaries by turns, a strip at a time while it is in cache, on a `TilingDriver`.

- `rewriting.py` is the pass, and `members.py` describes the steps to it.
- `footprints.py` cuts a launch into *pieces*, and finds the bytes that each may use, by `intervals.py`.
- `grouping.py` chooses the launches that run together, and the temporaries that are *folded* into windows.
- `placement.py` gives each piece a task and a time that respect every dependence.
- `reuse.py` lets those that are not folded share memory.
- `tasks.py` cuts those times into strips, lays out the windows, and writes the driver's rows.
"""
