"""Runs loops over `range(p[i], p[i + 1])`, such as the rows of a sparse matrix, for a block of items at a time.

One by one, each item mispredicts the end of its loop. But a block's ranges lie end to end, so what depends only on the
counter, such as `entries[k] * x[columns[k]]`, is computed for all of them in one loop of full vectors, and *staged* in
scratch memory. The items are then the lanes, and each goes through its own staged values in order.

- `ragged_loop.py` finds such a loop, and divides its statements. `block_body.py` first tidies other spellings of it.
- `builder.py` builds the blocks. One that fails a check, or whose rows are too long or uneven, takes the usual paths.
"""
