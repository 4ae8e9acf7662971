"""Faults: a kernel's failed checks, on their way to the user.

A launch writes its first fault into a record in device memory (`records`). When the launch is retired, that becomes a
`Fault` (`fault`), which waits in the context's log (`log`) until a wait that it concerns raises it.
"""
