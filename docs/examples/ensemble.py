"""Release a double pendulum from every pair of angles, and integrate each with steps of its own.

    python ensemble.py [--side N] [--seconds T] [--tolerance E] [--output FILE] [--device SPEC]

The method is Dormand and Prince's Runge-Kutta pair, of orders 5 and 4. `integrate` takes any right-hand side that is
written for NumPy, and a state of any small length.
"""

from typing import Any

import numpy as np
from common import Parser

import anabranch as ab

STAGES = np.array(
    [
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
    ]
)
"""The weights of the earlier slopes in each stage. The last stage is the result, so its slope begins the next step."""
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
MOST_TRIES = 100_000


@ab.kernel(float_type=ab.float32)
def advance(slope: ab.Const[Any], states, duration, tolerance, tries):
    i = ab.index()
    t, h, y, count = 0.0, 1e-3, states[i], 0
    k = np.zeros((7, len(y)))
    k[0] = slope(t, y)
    while t < duration:
        h = min(h, duration - t)
        for stage, weights in enumerate(STAGES, 1):
            proposed = y + h * (weights[:stage] @ k[:stage])
            k[stage] = slope(t + h * weights.sum(), proposed)
        error = np.sqrt(np.mean((h * (ERROR @ k) / (tolerance * (1 + abs(y)))) ** 2))
        if error <= 1:
            t, y = t + h, proposed
            k[0] = k[-1]
        h *= np.clip(0.9 * error**-0.2, 0.2, 5)
        count += 1
        if count == MOST_TRIES:
            raise ArithmeticError(f"the steps have shrunk to {h:.1e} at the time {t:.3f}")
    states[i], tries[i] = y, count


def integrate(slope, starts, duration, tolerance):
    """The state that each row of `starts` reaches under `dy/dt = slope(t, y)`, and the steps that each one tried."""
    states, tries = np.array(starts, np.float32), np.empty(len(starts), np.int32)
    advance[len(states)](slope, states, duration, tolerance, tries)
    return states, tries


def double_pendulum(t, y):
    """Two equal masses on rods of 1 m. The state is both angles from the vertical, and then their rates."""
    angles, rates = y[:2], y[2:]
    apart = angles[0] - angles[1]
    inertia = np.array([[2, np.cos(apart)], [np.cos(apart), 1]])
    torque = np.sin(apart) * rates[::-1] ** 2 * (-1, 1) - 9.81 * np.sin(angles) * (2, 1)
    return np.concatenate((rates, np.linalg.solve(inertia, torque)))


def at_rest(side):
    """The states of pendulums that are released from a grid of angles."""
    first, second = np.meshgrid(*[np.linspace(-3, 3, side)] * 2)
    return np.column_stack((first.ravel(), second.ravel(), np.zeros((side * side, 2))))


def main(arguments=None):
    parser = Parser("ensemble", __doc__)
    parser.add_number("--side", 400, 2, 4096, "angles of each rod")
    parser.add_number("--seconds", 3.0, 0.01, 100, "of swinging")
    parser.add_number("--tolerance", 1e-5, 1e-6, 0.1, "the error allowed to one step")
    options = parser.parse_args(arguments)
    with parser.running(options) as panels:
        states, tries = integrate(double_pendulum, at_rest(options.side), options.seconds, options.tolerance)
        print(f"{len(states)} pendulums, in {tries.min()} to {tries.max()} steps each.")
        maps = {"The lower rod's last angle": (states[:, 1] % (2 * np.pi), "twilight"), "Steps tried": (tries, None)}
        for panel, (title, (values, colours)) in zip(panels, maps.items(), strict=True):
            picture = panel.imshow(values.reshape(options.side, -1), colours, origin="lower", extent=(-3, 3, -3, 3))
            panel.figure.colorbar(picture)
            panel.set(title=title, xlabel="the upper rod's first angle", ylabel="the lower rod's first angle")


if __name__ == "__main__":
    main()
