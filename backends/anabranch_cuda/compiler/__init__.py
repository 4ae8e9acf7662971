"""Makes binaries, with NVRTC and no GPU.

`build` runs NVRTC on the source that `entries` makes of a kernel, with the pass of `vectors`. That
prints IR through `dialect`, whose code may call `device_functions`.
`native_source` does the same for hand-written CUDA C++.
"""
