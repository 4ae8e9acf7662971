"""Arrays as memory: emits the index arithmetic, bounds checks, loads and stores behind an array in a kernel.

`strided_views` defines an array and a view of one, and `indexing` reaches their elements. `tables` makes constant
arrays, and `allocation` makes shared and private ones. `slicing` clamps slices, `extents` compiles in the integers that
shapes need, and `polynomials` compares offsets and extents.
"""
