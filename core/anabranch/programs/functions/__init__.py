"""Fused functions: `ab.fuse`.

- `definition.py` has the decorator, and finds the call that fits some arguments.
- `trees.py` takes arguments and results apart. `watching.py` finds all else that a recording depends on, with the help
  of `mentions.py`, and writes the guards for both.
- `tracing.py` records the function, on the arrays of `stand_ins.py`, which have no memory.
- `calls.py` writes the call of a fused recording, whose temporaries share buffers by `sharing.py`.
"""
