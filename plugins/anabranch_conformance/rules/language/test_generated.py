"""Generated kernels must compute, bit for bit, what the oracle does."""

import functools
import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from anabranch_conformance.fuzzer import SHARE_OF_LARGE, check_seed

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.parametrize("may_fault", [False, True], ids=["sound", "faulting"]),
]


def check_family(family, may_fault, large=SHARE_OF_LARGE):
    """Hypothesis picks the seeds. A program is shrunk as a tree, which takes far fewer compiles than its seed would."""

    @functools.cache
    def report_on(seed):
        return check_seed(family, seed, may_fault=may_fault, small=random.Random(seed).random() >= large)

    examples = settings.default.max_examples

    # Each example costs a compile, which takes some drivers a second.
    @settings(phases=[Phase.generate], max_examples=max(examples // 4, min(examples, 3)))
    @given(st.integers(0, 2**64 - 1))
    def check_program(seed):
        if problem := report_on(seed):
            pytest.fail(problem, pytrace=False)

    check_program()


def test_generated_stencils(may_fault):
    check_family("stencils", may_fault)


def test_generated_kernels(may_fault):
    check_family("kernels", may_fault)


def test_generated_group_kernels(may_fault):
    """Large ones are left to the long run: with many barriers in branches, PoCL needs minutes for one."""
    check_family("group_kernels", may_fault, large=0)


def test_generated_idioms(may_fault):
    check_family("idioms", may_fault)


def test_generated_walks_over_data(may_fault):
    check_family("walks", may_fault)


def test_generated_mutants_of_the_corpus(may_fault):
    check_family("mutants", may_fault)


def test_generated_edges_of_known_ranges(may_fault):
    check_family("edges", may_fault)


def test_generated_tight_fits(may_fault):
    check_family("tight_fits", may_fault)


def test_generated_hazards(may_fault):
    check_family("hazards", may_fault)


def test_generated_exits_past_barriers(may_fault):
    check_family("exits", may_fault, large=0)
