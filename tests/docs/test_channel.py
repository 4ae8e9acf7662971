import numpy as np
import pytest
from example_rig import load, skip_if_simulated

channel = load("channel")


def error_at(width):
    """Against u = F y (H - y) / (2 nu), for the force that gives a peak of 0.05."""
    speed, _ = channel.simulate(width, 19, viscosity=0.1, tolerance=1e-4)
    y = np.arange(width)[:, None] + 0.5
    return np.abs(speed - 0.2 / width**2 * y * (width - y)).max() / 0.05


def test_it_settles_on_the_parabola_at_second_order(device):
    skip_if_simulated(device)
    coarse, fine = error_at(8), error_at(16)
    assert fine < 0.003
    assert coarse / fine == pytest.approx(4, rel=0.1)


def test_a_disturbance_travels_round_the_ends_and_no_mass_is_lost(device):
    old, new = np.zeros((2, 9, 5, 40), np.float32)
    old[:, 0, 0] = np.arange(1, 10) / 100
    channel.step[5, 40](old, new, 0.0, 0.0)
    assert new.sum() == pytest.approx(old.sum())
    assert (new[1, 0, 1], new[3, 0, -1], new[6, 1, -1], new[2, 0, 0]) == tuple(old[[1, 3, 6, 4], 0, 0])
