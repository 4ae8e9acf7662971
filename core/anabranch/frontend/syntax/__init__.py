"""Walks a function's syntax tree, as an interpreter would, and emits IR instead of computing.

A `Frame` is one inlined copy of a function. `expression_frame` extends it to evaluate expressions to symbolic values,
and `statement_frame` to run statements. They hand the other files their parts of the syntax:

- `names`, `call_sites` and `inlining`: variables and calls.
- `closures` and `comprehensions`: the constructs that have a frame of their own.
- `loops`: `for` and `while`.
- `conditions` and `patterns`: `:=` and `match`, after which each outcome of a test has its own variables.
- `printing`, `raising` and `message_texts`: `print`, `assert` and `raise`.
- `unsupported`: the errors for the rest.
"""
