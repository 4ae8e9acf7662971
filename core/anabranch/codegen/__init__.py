"""The passes, analyses and printer that backends share.

The core runs `prepare` on each kernel before `Backend.compile`. A backend may then run passes of its own with
`run_passes`, built on `Rewriter` or `Simplifier`, and print the result with `print_c` and a `CDialect`.

Each part of the source imports only those on the rows below its own.

| Part | Job |
|---|---|
| `c/`, `gpu/` | The printer for C-like languages, with its last passes; what the backends for GPUs share |
| `pipeline.py` | The list of passes that every kernel goes through. Start here. |
| `checks/` | Run-time checks, such as bounds checks: where each is dropped, and how the rest become branches |
| `reductions/` | Makes updates such as `total[0] += v` atomic, and gathers the atomics of a thread |
| `lower/` | Passes that replace what a target lacks |
| `optimise/`, `maths/` | Passes that only make a kernel faster; the maths functions as basic operations |
| `analysis/` | What can be known of a kernel without changing it |
| `passes.py` | `Pass`, and the one function that runs passes |
| `checking_mode/` | The interpreter that finds a pass which miscompiles |
| `rewriter.py`, `target.py` | The base class of passes; the description of a device |
| `settings.py`, `remarks.py`, `listings.py` | `ANABRANCH_OPTIMISER`; `.explain()`; places in hand-written source |
"""

from typing import TYPE_CHECKING

from anabranch import lazy_names
from anabranch.codegen.remarks import Remark, checks_left
from anabranch.codegen.target import CAPABILITIES, Limits, Target

# Only compiling needs these.
if TYPE_CHECKING:
    from anabranch.codegen.analysis.uniformity import Uniformity, launch_invariants, synchronises
    from anabranch.codegen.c import CDialect, entry_name, print_c
    from anabranch.codegen.checking_mode.interpreter import Interpreter
    from anabranch.codegen.checks.host_dispatch import LaunchTest, Versions, split_versions
    from anabranch.codegen.checks.symbolic_bounds import Affine, SymbolicBounds
    from anabranch.codegen.lower.operation_expansion import lower_operations
    from anabranch.codegen.optimise.dead_code import remove_dead_code
    from anabranch.codegen.optimise.licm import hoist_from_loops
    from anabranch.codegen.optimise.narrowing import long_integers, narrow_integers
    from anabranch.codegen.optimise.simplifier import Simplifier, simplify
    from anabranch.codegen.passes import Pass, run_passes
    from anabranch.codegen.pipeline import prepare, shared_bytes_reserved
    from anabranch.codegen.rewriter import Rewriter
else:
    lazy_names.defer(
        __name__,
        {
            "anabranch.codegen.analysis.uniformity": ("Uniformity", "launch_invariants", "synchronises"),
            "anabranch.codegen.c": ("CDialect", "entry_name", "print_c"),
            "anabranch.codegen.checking_mode.interpreter": ("Interpreter",),
            "anabranch.codegen.checks.host_dispatch": ("LaunchTest", "Versions", "split_versions"),
            "anabranch.codegen.checks.symbolic_bounds": ("Affine", "SymbolicBounds"),
            "anabranch.codegen.lower.operation_expansion": ("lower_operations",),
            "anabranch.codegen.optimise.dead_code": ("remove_dead_code",),
            "anabranch.codegen.optimise.licm": ("hoist_from_loops",),
            "anabranch.codegen.optimise.narrowing": ("long_integers", "narrow_integers"),
            "anabranch.codegen.optimise.simplifier": ("Simplifier", "simplify"),
            "anabranch.codegen.passes": ("Pass", "run_passes"),
            "anabranch.codegen.pipeline": ("prepare", "shared_bytes_reserved"),
            "anabranch.codegen.rewriter": ("Rewriter",),
        },
    )

__all__ = [
    "CAPABILITIES",
    "Affine",
    "CDialect",
    "Interpreter",
    "LaunchTest",
    "Limits",
    "Pass",
    "Remark",
    "Rewriter",
    "Simplifier",
    "SymbolicBounds",
    "Target",
    "Uniformity",
    "Versions",
    "checks_left",
    "entry_name",
    "hoist_from_loops",
    "launch_invariants",
    "long_integers",
    "lower_operations",
    "narrow_integers",
    "prepare",
    "print_c",
    "remove_dead_code",
    "run_passes",
    "shared_bytes_reserved",
    "simplify",
    "split_versions",
    "synchronises",
]
