"""Fused functions: `ab.fuse`.

- `definition.py` has the decorator, and `signatures.py` finds or makes the call for a key from `arguments.py`.
- `trees.py` takes arguments and results apart. `watching.py` finds all else that a recording depends on, with the help
  of `mentions.py` and `libraries.py`, and `guards.py` writes the checks of both.
- `tracing.py` records the function, on the arrays of `stand_ins.py`, which have no memory.
- `calls.py` writes the call of a fused recording, with `inputs.py`, and `calls_on_host.py` that for NumPy's arrays.
  `sharing.py` gives it its buffers, and `submitting.py` queues it.
"""
