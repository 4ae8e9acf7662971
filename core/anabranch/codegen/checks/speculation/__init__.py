"""The pass "speculate", which makes cheap the checks that only the data can decide, as in `x[columns[k]]`.

A run of statements becomes an *attempt*: a copy that *guesses* the usual case, and then the statements as they were,
for an item whose guess was wrong. A wrong guess is no fault, so the copy notes nothing and wraps no index.

`choosing.py` says where to guess, and `attempts.py` finds the runs. `guessing.py` builds each copy, and `branching.py`
turns its guesses into branches.
"""
