"""Runs binaries on an open device. Start at `driver`.

`queues` has the command queues and their marks, and `clocks` finds the unit of their times. `programs` and
`native_programs` load kernels, whose work-groups come from `launch_shapes`.
"""
