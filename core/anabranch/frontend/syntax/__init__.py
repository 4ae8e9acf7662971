"""Walks a function's syntax tree, as an interpreter would, and emits IR instead of computing.

A `Frame` is one inlined copy of a function. `expression_frame` extends it to evaluate expressions to symbolic values,
and `statement_frame` to run statements. They hand `names`, `call_sites`, `loops` and `printing` their parts of the
syntax, and `unsupported` has the errors for the rest.
"""
