"""Reductions: updates such as `total[0] += v`, which all items make to one element (docs/reductions.md).

| File | Job |
|---|---|
| `updates.py` | Finds the stores of a value that was made from the same element, at an address that all items share |
| `steps.py` | Reads such an update as sums, minima and so on |
| `rewriting.py` | Puts atomics in its place, or says why not. It runs once, on the front end's IR. |
| `privatising.py` | The pass "privatise-atomics", which spares a GPU most atomics on one element |
"""
