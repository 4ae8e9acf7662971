"""Transforms: translated kernels in, other translated kernels out. They know the IR, and nothing of the runtime.

- `specialising.py` compiles the numbers of a launch into its kernel.
- `summaries.py` says what such a kernel does. `addresses.py` and `certain_stores.py` find the elements that it uses.
- `boxes.py` has the sets of bytes in which those are compared.
- `splicing.py` writes one kernel from the bodies of several.
"""
