"""The grammar of generated kernels.

A production is a function that takes a `scope` and returns a node of the `tree`. They are in `indices`, `expressions`,
`loops` and `statements`, and `kernel_random` picks among them by weight. `arguments` adds the arrays and scalars that
they use. Whole arrays have their own `array_scope`, `array_expressions` and `array_statements`.
"""
