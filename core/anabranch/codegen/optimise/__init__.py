"""Optimisations, which make a kernel faster and change no result.

| File | Optimisation |
|---|---|
| `simplifier.py` | The pass "simplify": one walk that applies the next three, reuses values and flattens branches |
| `constant_folding.py` | Computes operations on constants |
| `peephole.py` | Replaces one operation by something simpler, by algebra or by bounds |
| `check_elimination.py` | Drops the checks, such as bounds checks, that are proved to pass |
| `dead_code.py` | Removes what nothing needs |
| `licm.py` | Moves invariant work out of loops |
| `unrolling.py` | Unrolls short loops over tables and private arrays |
| `scalar_replacement.py` | Turns small private arrays into values |
| `carried_bounds.py` | Bounds what a `while` loop carries, and the limits of a counted one |
| `narrowing.py` | Computes 64-bit integers in 32 bits |

Checks that only a launch's parameters can prove are dropped later, in `codegen/checks/`.
"""
