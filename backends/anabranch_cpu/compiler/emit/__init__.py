"""The emitter: writes a plan as LLVM text, with its item loops as explicit vector code. From the top down:

- `entry_point.py` writes the module.
- `statements.py` dispatches on each statement, and writes item loops, branches and checks. `loops.py` writes the other
  loops. They share `control_state.py`, and record faults with `faults.py`.
- Arithmetic: `operations.py`, with `long_integers.py`, `short_integers.py` and `integer_instructions.py`. `widths.py`
  chooses the integers that are short.
- Memory: `loads_stores.py` chooses among `strided_accesses.py`, `interleaved_accesses.py`, `gather_scatter.py`,
  `gathered_records.py`, `nearby_gathers.py` and `small_tables.py`. They, `atomics.py` and `privatised_atomics.py` find
  their elements with `addresses.py`.
- A plan's own statements: `tile_copies.py`, `worklists.py`, and for deferred atomics `update_tables.py`, with
  `table_memory.py` and `lane_readers.py`.
- They all use `value_map.py` (IR values to LLVM names), `lanes.py` (vectors and masks) and `function_writer.py`.

An LLVM value or type is a `str` throughout, `f` is the `FunctionWriter`, and a mask of None has every lane active.
"""
