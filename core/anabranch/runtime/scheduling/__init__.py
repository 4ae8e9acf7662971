"""Scheduling: queues each piece of work, makes it wait for the work that it conflicts with, and retires it.

- `submission.submit` is the one way in. `current` tells it the stream, or the flow (`recording`) that takes the work.
  Only a short launch with nothing ahead of it may pass it by, through `inline`.
- `engine` is the scheduler of one context. It puts work, which is a command (`commands`) with its arguments, into
  batches on `timelines`, which are the driver's queues. `stream_state` maps streams onto those.
- `hazards` decides what must wait for what, from the `access_map` of each `allocation`.
- `tracker` waits for batches and retires them. A `completion` is what users wait for, and `waiter` does so for `await`.
"""
