"""Numbers as symbolic values, which are the leaves of all others.

`number_values` has the real ones, `complex_values` the complex ones, and `enum_values` the members of enums that are
chosen at run time. `elements` loads, stores and casts a number of any dtype.
"""
