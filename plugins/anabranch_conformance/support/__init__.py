"""Helpers that the rules share.

For rules that call a driver directly: `bare_driver`, `slow_work`, `races`, `thresholds` and `memory_use`. For rules
that go through the runtime: `slow_kernels`, `state_machine`, `guard_pages` and `maths`. For all: `capabilities`, which
skips a rule, and `heartbeat`, which shows that it has not hung. `snapshots` copies arguments for `assert_same`.
`internals` alone uses the core's private names.
"""
