"""Generated kernels must compute, bit for bit, what the oracle does. Each family in `FAMILIES` names its rule."""

import functools
import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from anabranch_conformance.fuzzer import FAMILIES, SHARE_OF_LARGE, check_seed

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.parametrize("may_fault", [False, True], ids=["sound", "faulting"]),
]


def check_family(family, may_fault):
    """Checks a few kernels of a family, from seeds that Hypothesis picks.

    A kernel is shrunk as a tree, which takes far fewer compiles than shrinking its seed would.
    """
    large = 0 if family.has_barriers else SHARE_OF_LARGE

    @functools.cache
    def report_on(seed):
        return check_seed(family.name, seed, may_fault=may_fault, small=random.Random(seed).random() >= large)

    examples = settings.default.max_examples

    # Each example costs a compile, which takes some drivers a second.
    @settings(phases=[Phase.generate], max_examples=max(examples // 4, min(examples, family.fewest)))
    @given(st.integers(0, 2**64 - 1))
    def check_kernel(seed):
        if problem := report_on(seed):
            pytest.fail(problem, pytrace=False)

    check_kernel()


def rule_for(family):
    def rule(may_fault):
        check_family(family, may_fault)

    rule.__name__ = rule.__qualname__ = family.rule
    return rule


globals().update({family.rule: rule_for(family) for family in FAMILIES.values()})
