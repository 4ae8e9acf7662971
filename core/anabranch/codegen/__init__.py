"""Passes over the IR that backends share."""

from anabranch.codegen.dead_code import remove_dead_code
from anabranch.codegen.hoisting import hoist_from_loops
from anabranch.codegen.lowering import lower_operations
from anabranch.codegen.narrowing import narrow_integers
from anabranch.codegen.pipeline import prepare
from anabranch.codegen.rewriter import Rewriter
from anabranch.codegen.simplifier import Simplifier, simplify
from anabranch.codegen.target import CAPABILITIES, Limits, Target
from anabranch.codegen.uniformity import Uniformity, synchronises

__all__ = [
    "CAPABILITIES",
    "Limits",
    "Rewriter",
    "Simplifier",
    "Target",
    "Uniformity",
    "hoist_from_loops",
    "lower_operations",
    "narrow_integers",
    "prepare",
    "remove_dead_code",
    "simplify",
    "synchronises",
]
