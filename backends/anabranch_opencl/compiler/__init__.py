"""Makes binaries, with a device's own compiler.

`build` is the entry: it prints IR through `dialect`, and builds the text. `native_source` does the same for
hand-written OpenCL C, and `kernel_limits` asks what a built kernel may have. `pocl_barriers` and `intel_early_exits`
are the dialect's workarounds for two drivers' faults.
"""
