import numpy as np
import pytest
from example_rig import load
from scipy.integrate import solve_ivp

import anabranch as ab

ensemble = load("ensemble")
STARTS = ensemble.at_rest(4)


def by_momenta(t, y):
    """The same pendulum from its Hamiltonian, in angles and momenta."""
    a, b, p, q = y
    cos, sin = np.cos(a - b), np.sin(a - b)
    rate_a, rate_b = (p - q * cos) / (1 + sin**2), (2 * q - p * cos) / (1 + sin**2)
    return rate_a, rate_b, -rate_a * rate_b * sin - 2 * 9.81 * np.sin(a), rate_a * rate_b * sin - 9.81 * np.sin(b)


@pytest.fixture(scope="module")
def angles():
    return np.array([solve_ivp(by_momenta, (0, 1), y, "DOP853", rtol=1e-10, atol=1e-10).y[:2, -1] for y in STARTS])


def test_the_pendulums_are_where_scipy_has_them(device, angles):
    states, tries = ensemble.integrate(ensemble.double_pendulum, STARTS, 1.0, 1e-6)
    np.testing.assert_allclose(states[:, :2], angles, atol=2e-4)
    assert tries.max() > 1.5 * tries.min()


def test_another_right_hand_side_and_its_blowing_up():
    def slope(t, y):
        return 2 * t * y**2

    starts = np.array([[0.5], [-3.0]])
    with ab.device("cpu"):
        np.testing.assert_allclose(ensemble.integrate(slope, starts, 1.0, 1e-6)[0], starts / (1 - starts), rtol=1e-5)
        with pytest.raises(ArithmeticError, match="the steps have shrunk"):
            ensemble.integrate(slope, starts, 2.0, 1e-6)
