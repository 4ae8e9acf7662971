site_name: Anabranch
site_description: Write a kernel once in Python, and choose the device at run time.

theme:
  name: readthedocs

exclude_docs: |
  /capability_table.py
  /interface_pages.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Getting started:
      - Tutorial: tutorial.md
      - Coming from Numba, CuPy or PyOpenCL: migrating.md
      - Examples: examples.md
  - Kernels:
      - The kernel language: kernels.md
      - NumPy inside a kernel: kernel-arrays.md
      - Classes and types: types.md
      - Small matrices: linear-algebra.md
      - Reductions: reductions.md
      - Numbers: numbers.md
      - Maths functions: maths.md
      - Defining and launching: launching.md
      - Algorithms and random numbers: algorithms.md
      - Native source: native.md
      - Tuning: tuning.md
  - The runtime:
      - Devices and contexts: devices.md
      - Arrays: arrays.md
      - Streams and events: streams.md
      - Scopes: scopes.md
      - Flows: flows.md
      - Fusion: fusion.md
      - Modules: modules.md
  - Other libraries:
      - NumPy, CuPy and PyTorch: interop.md
      - Dask: dask.md
      - C functions: ffi.md
  - Backends:
      - Overview and hardware: backends.md
      - cpu: cpu.md
      - opencl: opencl.md
      - cuda: cuda.md
      - webgpu: webgpu.md
  - Bugs and speed:
      - Debugging: debugging.md
      - The optimiser: optimiser.md
      - Testing your kernels: testing.md
      - Tracing: tracing.md
      - Performance: performance.md
  - Reference:
      - API: api.md
      - Errors: errors.md
      - Limits and environment variables: limits.md
      - The command line: command-line.md
      - The module file format: module-format.md
  - Extending:
      - Write a backend: writing-a-backend.md
      - The interface for plugins: interface.md
      - The IR: interface-ir.md
      - The code generation toolkit: interface-codegen.md
      - Conformance: conformance.md
      - Architecture: architecture.md
      - The cpu vectoriser: vectoriser.md
      - The fuser: fuser.md
