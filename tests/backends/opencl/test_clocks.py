"""The unit of a device's clock, found against a host's clock that the test moves."""

import itertools
from types import SimpleNamespace

import pytest

from anabranch_opencl.driver import clocks


def measured(monkeypatch, ticks_at, latency=1e-4):
    """The unit, and the seconds that finding it took."""
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds

    def read():
        sleep(latency * 0.8)
        ticks = int(ticks_at(now[0]))
        sleep(latency * 0.2)
        return ticks

    monkeypatch.setattr(clocks, "time", SimpleNamespace(perf_counter=lambda: now[0], sleep=sleep))
    return clocks.seconds_per_tick(read), now[0]


@pytest.mark.parametrize("latency", [1e-6, 1e-3, 0.5])
def test_a_sound_clock_is_believed_at_a_glance_however_busy_the_machine(monkeypatch, latency):
    unit, seconds = measured(monkeypatch, lambda now: now * 1e9, latency)
    assert unit == 1e-9
    assert seconds < 0.003 + 2 * latency


@pytest.mark.parametrize("unit", [125 / 3 * 1e-9, 1e-6, 1e-10])
def test_another_unit_is_measured(monkeypatch, unit):
    assert measured(monkeypatch, lambda now: now / unit)[0] == pytest.approx(unit, rel=0.01)


@pytest.mark.parametrize("clock", [itertools.repeat(0), itertools.count(), itertools.count(0, -5)])
def test_a_clock_that_keeps_no_time_is_not_scaled(monkeypatch, clock):
    assert measured(monkeypatch, lambda now: next(clock))[0] == 1e-9
