"""Random kernels, aimed at the places where vectorisers and optimisers go wrong."""

from anabranch_conformance.fuzzer.checking import report
from anabranch_conformance.fuzzer.families.group_kernels import group_program
from anabranch_conformance.fuzzer.families.kernels import plain_program
from anabranch_conformance.fuzzer.families.stencils import stencil_program
from anabranch_conformance.fuzzer.generated_kernel import Program
from anabranch_conformance.fuzzer.generating import FAMILIES, SHARE_OF_LARGE, check_seed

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
