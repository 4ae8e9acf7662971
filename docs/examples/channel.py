"""Drive a fluid along a channel with the lattice-Boltzmann method, until it settles into Poiseuille's parabola.

    python channel.py [--width CELLS] [--length CELLS] [--output FILE] [--device SPEC]

The lattice is D2Q9, with one relaxation time. The walls lie half a cell outside the first and last rows, and the two
ends are joined. A cell and a step are the units.
"""

import numpy as np
from common import Parser

import anabranch as ab

MOVES = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHTS = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4
PEAK_SPEED = 0.05
STEPS_PER_CHECK = 200


@ab.kernel(float_type=ab.float32)
def step(old, new, rate, force):
    """Stream, and collide. Populations are kept as differences from rest, so that float32 has digits enough."""
    y, x = ab.index()
    _, width, length = old.shape
    f = np.empty(9)
    excess, ux, uy = 0.0, 0.0, 0.0
    for q in range(9):
        dy, dx = MOVES[q]
        f[q] = old[q, y - dy, (x - dx) % length] if 0 <= y - dy < width else old[OPPOSITE[q], y, x]
        excess += f[q]
        ux += dx * f[q]
        uy += dy * f[q]
    ux += force / 2
    for q in range(9):
        dy, dx = MOVES[q]
        along = dx * ux + dy * uy
        equilibrium = WEIGHTS[q] * (excess + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
        push = WEIGHTS[q] * force * (3 * (dx - ux) + 9 * along * dx)
        new[q, y, x] = f[q] + rate * (equilibrium - f[q]) + (1 - rate / 2) * push


@ab.kernel(float_type=ab.float32)
def measure(cells, force, speed, change):
    y, x = ab.index()
    now = -force / 2  # The collision has already added the whole of this step's push.
    for q in range(9):
        now += MOVES[q][1] * cells[q, y, x]
    change[y, x] = abs(now - speed[y, x])
    speed[y, x] = now


def simulate(width, length, viscosity, tolerance=1e-5, most_steps=10**7):
    """The settled speed along the channel in each cell, and the number of steps that it took."""
    rate, force = 1 / (3 * viscosity + 0.5), 8 * viscosity * PEAK_SPEED / width**2
    cells, spare = ab.zeros((9, width, length), ab.float32), ab.empty((9, width, length), ab.float32)
    speed, change = ab.zeros((width, length), ab.float32), ab.empty((width, length), ab.float32)
    with ab.flow(run=False) as advance:
        step[width, length](cells, spare, rate, force)
        step[width, length](spare, cells, rate, force)
    # What is still to come shrinks by about this share between checks, so a small change alone proves nothing.
    decay = min(STEPS_PER_CHECK * viscosity * (np.pi / width) ** 2, 1)
    for steps in range(STEPS_PER_CHECK, most_steps + 1, STEPS_PER_CHECK):
        advance.replay(times=STEPS_PER_CHECK // 2)
        measure[width, length](cells, force, speed, change)
        remaining = ab.algorithms.max(change).item() / decay / PEAK_SPEED
        if remaining < tolerance:
            return speed.numpy(), steps
        if not np.isfinite(remaining):
            raise ValueError("the flow became unstable; raise --viscosity")
    raise ValueError(f"the flow has not settled after {most_steps} steps; raise --most-steps or --tolerance")


def poiseuille(width):
    across = (np.arange(width) + 0.5) / width
    return 4 * PEAK_SPEED * across * (1 - across)


def main(arguments=None):
    parser = Parser("channel", __doc__)
    parser.add_number("--width", 64, 4, 4096, "between the walls")
    parser.add_number("--length", 256, 1, 65_536, "along the channel")
    parser.add_number("--viscosity", 0.1, 0.005, 1, "kinematic")
    parser.add_number("--tolerance", 1e-3, 1e-5, 0.1, "how near to settled, as a share of the peak speed")
    parser.add_number("--most-steps", 1_000_000, 1, 10**9, "before giving up")
    options = parser.parse_args(arguments)
    with parser.running(options) as (left, right):
        speed, steps = simulate(options.width, options.length, options.viscosity, options.tolerance, options.most_steps)
        exact = poiseuille(options.width)
        error = np.abs(speed - exact[:, None]).max() / PEAK_SPEED
        print(f"Settled after {steps} steps, within {error:.3%} of Poiseuille's peak speed.")
        left.figure.colorbar(left.imshow(speed, origin="lower", aspect="auto"))
        left.set(title="Speed along the channel", xlabel="x", ylabel="y")
        right.plot(exact, range(options.width), label="Poiseuille")
        right.plot(speed[:, 0], range(options.width), ".", label="lattice-Boltzmann")
        right.set(title=f"After {steps} steps", xlabel="speed", ylabel="y")
        right.legend()


if __name__ == "__main__":
    main()
