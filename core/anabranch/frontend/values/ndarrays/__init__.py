"""Arrays as symbolic values. NumPy's functions of them are in `frontend.arrays`.

`ndarray` has the base class. Its kinds are in `array_values` (views of memory), `small_arrays` (variables) and
`lazy_arrays` (not computed yet). `new_arrays` has what the last two share.
"""
