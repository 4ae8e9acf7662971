"""Tools for backends whose devices run a grid as fixed-size groups of threads. `anabranch.spi` exports them.

- `launch_shape` chooses a group for a kernel that has none, and splits a grid that is too large for one launch.
- `coarsening` is a pass that gives each thread several items, and interleaves the `hot_path` of each.
- `offsets` is a pass that leaves an array's offset to its pointer.

The core calls none of them: a backend does, with the figures of its own hardware.
"""
