"""The functions of the library that are written in the kernel language. Each is imported when a kernel first uses it.

Their handlers, in `number_functions` and `linear_algebra`, have checked and converted the arguments, which are NumPy
scalars of one dtype. `floats`, `gamma` and `integers` are functions of numbers. `cofactors`, `elimination` and
`decompositions` work on matrices, as `vectors` holds them.

Where `float_type` is float32, a float64 constant of NumPy's is narrowed, and so is a choice between two Python floats.
So constants here are Python floats, and meet a typed value before any branch does.
"""
