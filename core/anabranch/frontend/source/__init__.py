"""Recovers the syntax tree of a Python function, and analyses it. Nothing here depends on types or emits IR.

- `kernel_source` captures a kernel's function when the kernel is defined.
- `definitions` gives any function's syntax tree. `texts` and `notebooks` offer the texts that may hold it, and
  `ast_recovery` finds it in one.
- `desugaring` rewrites `match` and two other statements as simpler ones.
- `mentions` finds the names in a statement, and `liveness` says which variables may be read after it.
"""
