"""Real algorithms must compute, bit for bit, what they do as plain Python."""

import random

import pytest

from anabranch_conformance.comparing import DisagreementError, check
from anabranch_conformance.corpus import ALGORITHMS, corpus_case
from anabranch_conformance.support.capabilities import require

EXAMPLES_FOR_A_DTYPE = 20
"""Each dtype costs a compile, and each further example only a launch."""


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_computes_what_python_does(device, pytestconfig, name):
    """With few examples it gets one dtype, which changes with the algorithm, the device and the seed."""
    algorithm, examples, seed = ALGORITHMS[name], pytestconfig.option.examples, pytestconfig.option.seed
    require(device, *algorithm.needed_by(algorithm.case("int32", seed)))
    dtypes = [dtype for dtype in algorithm.dtypes if corpus_case(name, dtype, seed, device.capabilities)]
    first = random.Random(f"{name} {device.backend} {seed}").randrange(len(dtypes))
    for example in range(examples):
        dtype = dtypes[(first + example // EXAMPLES_FOR_A_DTYPE) % len(dtypes)]
        case = algorithm.case(dtype, seed * examples + example)
        require(device, *algorithm.needed_by(case))
        try:
            check(case)
        except DisagreementError as failure:
            call = f'corpus_case("{name}", "{dtype}", {seed * examples + example}, capabilities)'
            raise pytest.fail.Exception(f"{failure}\n\nThe case is {call}:\n\n{case.source}", pytrace=False) from None
