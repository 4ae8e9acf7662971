"""The fuzzer: random kernels, aimed at the places where vectorisers and optimisers go wrong.

The modules are in layers, from the top. `checking` compares a kernel with the oracle, and on a disagreement calls
`shrinking` and `reproducer`. `generating` fits a family to the current device. `families` has one generator for each
class of compiler faults, and their table. A generator assembles a `generated_kernel` with one of the `builders`, from
the expressions and statements of `grammar`.

Lists of known failures hold for given seeds, so take care over any change to the order of the random draws.
"""

from anabranch_conformance.fuzzer.checking import check_seed, find_disagreement
from anabranch_conformance.fuzzer.families import FAMILIES
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.generating import SHARE_OF_LARGE, generate_for_device, random_setting

__all__ = [
    "FAMILIES",
    "SHARE_OF_LARGE",
    "GeneratedKernel",
    "check_seed",
    "find_disagreement",
    "generate_for_device",
    "random_setting",
]
