"""Other libraries' arrays, as the runtime reads them: DLPack, CUDA's array interface, NumPy, PyTorch and JAX.

Nothing here knows of our own arrays. `arrays.importing` and `arrays.exporting` do the sharing.
"""
