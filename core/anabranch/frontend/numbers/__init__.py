"""The rules of docs/numbers.md: emits the IR for operations on numbers, or computes them if they are constants.

`representation` defines a `Number`, and `promotion` its type. `arithmetic` and `comparison` are the operators, and
`python_constants` is their arithmetic on constants. `complex_arithmetic` builds on them, and `halves` converts
float16 and bfloat16. For `sin` and its kin, see `library.maths_functions` and `library.complex_functions`.
"""
