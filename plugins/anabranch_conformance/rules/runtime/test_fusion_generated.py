"""Generated programs must show the same bits, lines and faults, whether they are fused or not."""

import random

import pytest
from hypothesis import settings

from anabranch_conformance import programs


def test_a_generated_program_is_the_same_fused_and_unfused(device, pytestconfig):
    rng = random.Random(pytestconfig.option.seed)
    # Each program costs several compiles, which take some drivers seconds.
    for _ in range(max(settings.default.max_examples // 2, 1)):
        if problem := programs.find_disagreement(programs.generate(rng.getrandbits(48), device.capabilities)):
            pytest.fail(problem, pytrace=False)
