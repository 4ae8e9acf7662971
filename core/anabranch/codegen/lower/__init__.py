"""Lowering passes, which replace what a target does not list in `Target.operations` by what every backend has.

| File | Replaces | By |
|---|---|---|
| `operation_expansion.py` | Operations beyond `ir.BASIC` | Basic operations, with the formulas of `codegen/maths/` |
| `collectives.py` | `ir.Collective` | Shared memory and barriers |

`ir.Check` is lowered in `codegen/checks/`.
"""
