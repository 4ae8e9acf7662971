"""Real algorithms, written as users write them, and mutants of them. Each is a case for `comparing.check`."""

from anabranch_conformance.corpus import topics as topics
from anabranch_conformance.corpus.mutations import mutated_case
from anabranch_conformance.corpus.registry import ALGORITHMS, corpus_case

__all__ = ["ALGORITHMS", "corpus_case", "mutated_case"]
