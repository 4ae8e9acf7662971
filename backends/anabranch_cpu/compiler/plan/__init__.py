"""The planner: the passes that turn a kernel into the IR of one thread, with a vector shape on each loop over items.

The pass "plan", from the top down:

- `planner.py` builds the loops over a range of the grid, which `flatten.py` and `cache_blocking.py` may reshape.
- `contractions/` builds them instead for a kernel that is shaped like a matrix product, in blocks of rows and columns.
- `group_loops.py` builds them for a kernel with groups, after `barrier_fission.py` has split it at its barriers.
  `group_reductions.py` builds the group operations.
- `row_loops.py` builds the loops over one row, and chooses between the fast, general and scalar paths.
- `phases.py` gives each lane a few consecutive items, where indices divide the column.
- `ragged_rows/` runs loops over `range(p[i], p[i + 1])` for a block of items at a time.
- `byte_arithmetic.py` is the later pass "shorten-integers", for arithmetic on pixels.
- `check_elimination/` makes the fast path. **Bounds checks are dropped there.**
- `costly_loops.py` keeps loops with maths functions rolled, and later has the pass "tabulate".
- `branch_compaction.py` defers the few items that take a costly branch.
- `deferred_atomics.py` finds the atomics that a thread may put off, and later has the pass "combine-updates".
- `cost_model.py` chooses the vector shape, and `idempotence.py` says whether an item may run twice.

Two later passes improve a plan's accesses: `row_tiling.py` ("tile-row-walks") and `interleaving.py` ("gather-records").
`slicing.py` says what statements use and define, and which of them a value needs.
`index_sums.py` tells which accesses are to neighbouring elements, and `counted_loops.py` builds loops over strips.

A constant that is a pair is for `kernel.threshold`: its usual value, and the low one at which small tests reach it.
"""
