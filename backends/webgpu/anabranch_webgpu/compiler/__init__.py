"""Writes WGSL for IR. Nothing here needs wgpu.

`build` is the entry: it prints IR through `dialect`, which leaves arrays to `memory_plan` and exact arithmetic to
`floats`. The rest is for Mesa's llvmpipe, which cuts long loops short: `iteration_budget` finds those loops, `pausing`
lets them stop and resume, and `scratch` saves an item's state in between.
"""
