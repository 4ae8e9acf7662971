"""The rules of docs/numbers.md: emits the IR for operations on numbers, or computes them if they are constants.

`representation` defines a `Number`, and `promotion` its type. `arithmetic` and `comparison` are the operators, and
`python_constants` is their arithmetic on constants. For `sin` and its kin, see `library.maths_functions`.
"""
