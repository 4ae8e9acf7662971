"""Random kernels, aimed at the places where vectorisers and optimisers go wrong."""

from anabranch_conformance.generated.families import FAMILIES, SHARE_OF_LARGE, check_seed
from anabranch_conformance.generated.groups import group_program
from anabranch_conformance.generated.plain import plain_program
from anabranch_conformance.generated.program import Program
from anabranch_conformance.generated.stencils import stencil_program
from anabranch_conformance.generated.verdict import report

__all__ = [
    "FAMILIES",
    "SHARE_OF_LARGE",
    "Program",
    "check_seed",
    "group_program",
    "plain_program",
    "report",
    "stencil_program",
]
