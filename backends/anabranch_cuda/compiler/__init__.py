"""Makes binaries, with NVRTC and no GPU.

`build` is the entry: it prints IR through `dialect`, whose code may call `device_functions`, and runs NVRTC.
`native_source` does the same for hand-written CUDA C++.
"""
