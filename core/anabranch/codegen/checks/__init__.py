"""Run-time checks, such as bounds checks: where each is dropped, and how those that are left become branches.

The front end emits an `ir.Check` (with `fault_unless`) for each index, integer division, `assert` and the like. With
`checked=False` it emits only a debug target's index checks. A check is dropped at the first place that proves it:

| Proved | By | Dropped in |
|---|---|---|
| For every launch | Bounds, enclosing branches and earlier checks | `codegen/optimise/check_elimination.py` |
| For one launch | One test of the launch's parameters | `versioning.py`, from the quick version |
| For one item | Guesses, ahead of a loop where they can be | `speculation/`, from an attempt |
| For part of a row | A test ahead of it, or speculation | The cpu backend's `compiler/plan/check_elimination/` |

The middle two are for targets that do not list "check", as GPUs do not. The kernel gets two versions of its body: the
checked version, with every check, and the quick version, without those that the test proves. The last three places all
get their bounds from `symbolic_bounds.py`. `host_dispatch.py` lets a backend make the test on the host.

A check that is left stays a statement if the target lists "check". Otherwise `lowering.py` turns it into a branch, one
for all the checks of a guard region (`guard_regions.py`). An item that fails a check stops, and at the end of the
kernel writes the launch's fault record (`fault_record.py`), from which the runtime raises a `KernelError`.
"""
