"""Generated kernels must compute, bit for bit, what the oracle does."""

import functools

import pytest
from hypothesis import Phase, given, reject, settings
from hypothesis import strategies as st

from anabranch_conformance.generated import group_program, plain_program, report, stencil_program
from anabranch_conformance.oracle import UnspecifiedError

pytestmark = [
    pytest.mark.needs("int64", "float64", "small-ints", "strict-math", "ieee-specials", "atomics64"),
    pytest.mark.parametrize("may_fault", [False, True], ids=["sound", "faulting"]),
]


def check_programs(generate):
    """Hypothesis picks the seeds. A program is shrunk as a tree, which takes far fewer compiles than its seed would."""
    report_on = functools.cache(lambda seed: report(generate(seed)))

    @settings(phases=[Phase.generate])
    @given(st.integers(0, 2**64 - 1))
    def check_program(seed):
        try:
            problem = report_on(seed)
        except UnspecifiedError:
            reject()
        if problem:
            pytest.fail(problem, pytrace=False)

    check_program()


def test_generated_stencils(device, may_fault):
    check_programs(functools.partial(stencil_program, may_fault=may_fault))


def test_generated_kernels(device, may_fault):
    check_programs(functools.partial(plain_program, may_fault=may_fault))


def test_generated_group_kernels(device, may_fault):
    check_programs(functools.partial(group_program, may_fault=may_fault, largest_group=device.limits.group_size))
