"""With few examples the suite gives an algorithm one dtype. `cpu` compiles quickly enough to have all three."""

import pytest

import anabranch as ab
from anabranch_conformance.comparing import check
from anabranch_conformance.corpus import ALGORITHMS, corpus_case


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_computes_what_python_does_in_each_dtype(name):
    with ab.device("cpu") as cpu:
        for seed, dtype in enumerate(("int32", "uint32", "int64"), 100):
            check(corpus_case(name, dtype, seed, cpu.capabilities))
