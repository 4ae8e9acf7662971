"""When a polled mark spins, sleeps and gives up, against a clock that the test moves."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anabranch as ab
from anabranch.spi import PolledMark, polling

POLL_SECONDS = 1e-5


class Clock:
    def __init__(self):
        self.now, self.sleeps = 0.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        assert seconds >= 0
        self.sleeps.append(seconds)
        self.now += seconds


class Timer(PolledMark):
    """Reached at a given time."""

    def __init__(self, clock, due, spin_seconds=0.0):
        super().__init__(spin_seconds)
        self.clock, self.due = clock, due

    def is_reached(self):
        self.clock.now += POLL_SECONDS
        return self.clock.now >= self.due


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(polling, "time", made := Clock())
    return made


@settings(max_examples=100)
@given(st.floats(0, 0.1), st.floats(0, 0.1) | st.just(math.inf), st.sampled_from([0, 1e-3]))
def test_it_says_yes_soon_after_the_mark_and_no_only_when_the_time_is_up(due, timeout, spin_seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(polling, "time", clock := Clock())
        is_reached = Timer(clock, due, spin_seconds).wait(timeout)
    assert is_reached == (clock.now >= due)
    assert is_reached or clock.now >= timeout
    assert clock.now <= min(due + min(due / 32, 1e-3), timeout) + 2 * POLL_SECONDS


def test_a_timeout_of_zero_polls_once(clock):
    assert (Timer(clock, 1).wait(0), clock.now, clock.sleeps) == (False, POLL_SECONDS, [])


@pytest.mark.parametrize(("spin_seconds", "sleeps"), [(1e-3, False), (1e-4, True), (0, True)])
def test_it_sleeps_only_after_it_has_spun(clock, spin_seconds, sleeps):
    assert Timer(clock, 5e-4, spin_seconds).wait(1)
    assert bool(clock.sleeps) == sleeps


@pytest.mark.parametrize(("age", "seconds"), [(0.016, 5e-4), (60, 1e-3)])
def test_a_later_wait_sleeps_by_the_age_of_the_mark(clock, age, seconds):
    mark = Timer(clock, math.inf)
    clock.now = age
    mark.wait(0.01)
    assert clock.sleeps[0] == pytest.approx(seconds, rel=0.01)


def test_a_mark_may_have_its_own_back_off(clock):
    mark = Timer(clock, math.inf)
    clock.now, mark.sleep_seconds = 5, lambda age, waited: age - waited
    mark.wait(12)
    assert clock.sleeps == pytest.approx([5, 5, 2], rel=0.01)


def test_a_lost_device_ends_the_wait():
    class Lost(PolledMark):
        def is_reached(self):
            raise ab.DeviceLostError("it is gone", code="cuda-lost")

    with pytest.raises(ab.DeviceLostError):
        Lost().wait(math.inf)
