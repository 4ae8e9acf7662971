"""Generated programs, which must show the same bits, lines and faults fused and unfused.

The modules are in layers, from the top. `checking` shrinks a program that `running` finds a difference in.
`generating` writes one from `steps`, most of them by `launching` on `operands`. `writing` tries each line on the
`model`, which knows what is sound. A program is one of the `scripts`, and launches the kernels in `stages`.

The seeds in `tests/fuzzing/fusion_rules.json` hold only for these stages and this order of random draws.
"""

from anabranch_conformance.programs.checking import find_disagreement, reproducer
from anabranch_conformance.programs.generating import generate
from anabranch_conformance.programs.running import check
from anabranch_conformance.programs.scripts import Script

__all__ = ["Script", "check", "find_disagreement", "generate", "reproducer"]
