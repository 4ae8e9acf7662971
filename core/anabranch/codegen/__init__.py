"""The passes, analyses and printer that backends share.

The core runs `prepare` on each kernel before `Backend.compile`. A backend may then run passes of its own with
`run_passes`, built on `Rewriter` or `Simplifier`, and print the result with `print_c` and a `CDialect`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from anabranch.codegen.analysis.uniformity import Uniformity, synchronises
from anabranch.codegen.lower.operation_expansion import lower_operations
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.licm import hoist_from_loops
from anabranch.codegen.optimise.narrowing import long_integers, narrow_integers
from anabranch.codegen.optimise.simplifier import Simplifier, simplify
from anabranch.codegen.passes import Pass, run_passes
from anabranch.codegen.pipeline import prepare, shared_bytes_reserved
from anabranch.codegen.remarks import Remark, checks_left
from anabranch.codegen.rewriter import Rewriter
from anabranch.codegen.target import CAPABILITIES, Limits, Target

if TYPE_CHECKING:
    from anabranch.codegen.c import CDialect, entry_name, print_c
    from anabranch.codegen.checking_mode.interpreter import Interpreter
    from anabranch.codegen.checks.host_dispatch import LaunchTest, Versions, split_versions
    from anabranch.codegen.checks.symbolic_bounds import Affine, SymbolicBounds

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

_LATER = {
    **dict.fromkeys(("CDialect", "entry_name", "print_c"), "c"),
    **dict.fromkeys(("LaunchTest", "Versions", "split_versions"), "checks.host_dispatch"),
    **dict.fromkeys(("Affine", "SymbolicBounds"), "checks.symbolic_bounds"),
    "Interpreter": "checking_mode.interpreter",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """What only some backends need is imported when one first asks for it."""
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LATER[name]}"), name)
