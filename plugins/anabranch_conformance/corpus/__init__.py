"""The corpus: real algorithms, written as users write them, and mutants of them.

`topics` has the kernels, written with `placeholders` for what depends on the dtype, and with functions that draw their
`inputs`. `registry` makes a case for `comparing.check` from each. `mutations` rewrite such a case through a `mutant`,
to which `type_inference` then adds casts.
"""

from anabranch_conformance.corpus import topics as topics
from anabranch_conformance.corpus.mutations import mutated_case
from anabranch_conformance.corpus.registry import ALGORITHMS, corpus_case

__all__ = ["ALGORITHMS", "corpus_case", "mutated_case"]
