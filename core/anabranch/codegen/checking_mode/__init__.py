"""The checking mode, which runs a launch on the result of each pass, and names the first that changed its meaning.

`ANABRANCH_OPTIMISER=check` turns it on. It tests the passes; a kernel's own run-time checks are in `codegen/checks/`.

`run_passes` hands each result to the active listener (`pass_listener.py`), which is a `History` (`history.py`). At a
launch, that runs the unoptimised kernel (`reference.py`) and then each pass's result (`interpreter.py`), and compares
them.
"""
