"""The functions that a kernel may call, each with the handler that translates it.

- `maths_functions`: `math` and NumPy's functions of numbers. Start there to add one.
- `python_builtins`: `len`, `abs`, `int` and the like, and the functions that spell an operator.
- `iterables` and `folds`: `range`, `zip`, `list` and their kin; `sum`, `any`, `min` and theirs.
- `list_methods`: `append` and the rest.
- `kernel_intrinsics`: `ab.index`, groups, and shared and private arrays.
- `atomics`: `ab.atomic_add` and its kin.
- `number_functions`, `complex_functions` and `linear_algebra`: special functions; `cmath`; `np.linalg`. Their steps are
  written in the kernel language, in `routines`, which `routine_calls` calls.
- `constructors` and `type_queries`: calls of the user's classes; `isinstance` and its kin.

`lookup` finds the handler for a callee, and `unsupported_calls` has the advice for one that has none. `parameters`
binds arguments to the parameters of a Python function.
"""
