"""The objects that users hold, but for arrays and scopes: devices and contexts, streams and events.

They check their arguments, and leave the work to `discovery`, `memory` and `scheduling`.
"""
