"""Whole programs: work that is recorded, rewritten as a whole, and run many times.

- `steps.py` has `Program` and `Step`, which all the rest read or write.
- `replay.py` is the command that runs steps, and `reports.py` and `explanation.py` tell the user of them.
- `flows.py` is `ab.flow`. `replayer.py` fuses a flow at its first replay, `runs.py` gives it memory, and `repeats.py`
  fuses successive runs.
- `functions/` is `ab.fuse`.
- `fusion/` rewrites a program, so that it moves less memory.
"""
