"""Runs binaries on an open GPU. Start at `driver`.

- `queues` are streams, `marks` are events, and `graphs` are recorded flows.
- `programs` are loaded kernels, whose entries come from `choices`, and their blocks from `launch_shapes`.
- `staging` copies to and from the host, through memory from `pinned_pool`.
- `interprocess` shares memory and events by `ipc_handles`, and `consumers` waits for other libraries' work.
- `gpu` makes every call in the right context, with `error_translation`, and holds the threads' `stacks`.
"""
