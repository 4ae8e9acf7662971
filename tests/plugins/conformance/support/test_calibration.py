"""The calibration of slow work."""

import time

import pytest

from anabranch_conformance.support.slow_kernels import iterations_for


@pytest.fixture
def spend(monkeypatch):
    """Moves a clock that otherwise stands still."""
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    return spent.append


def test_the_loop_gets_the_time_on_top_of_what_a_launch_costs(spend):
    assert iterations_for(0.002, lambda iterations: spend(0.5 + iterations * 1e-6)) == 4096


@pytest.mark.parametrize("seconds", [1e-5, 0.5])
def test_work_that_never_gets_slower_fails(spend, seconds):
    with pytest.raises(AssertionError, match="nothing would show a missing wait"):
        iterations_for(0.002, lambda iterations: spend(seconds))


def test_a_hiccup_is_not_taken_for_slow_work(spend):
    hiccups = {16: 1.0}
    assert iterations_for(0.002, lambda iterations: spend(iterations * 1e-6 + hiccups.pop(iterations, 0))) == 4096
