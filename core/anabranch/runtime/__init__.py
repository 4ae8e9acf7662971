"""The runtime: devices, memory, streams, events and scopes, written once on the driver interface.

Each folder imports only from those listed after it. docs/architecture.md follows a launch through them.

- `scopes`: `ab.scope`, with its child tasks.
- `arrays`: `ab.Array`, the views and storage inside it, and all that moves or shares their data.
- `handles`: the other objects that users hold: `Device`, `Context`, `Stream` and `Event`.
- `interop`: reading other libraries' arrays.
- `discovery`: finding plugins, backends and devices.
- `memory`: each context's pool of buffers.
- `scheduling`: queueing work, making it wait for the work that it conflicts with, and retiring it.
- `faults`: turning a kernel's fault into an error for the right waiter.
- `cache`: compiled code, kept on disk.
- `base`: helpers that know of no runtime object.

A public class keeps its state private. Its module has a function, such as `view_of(array)` or `engine_of(context)`,
through which the rest of the core gets the internal object behind it.
"""
