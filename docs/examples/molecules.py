"""Melt a crystal of Lennard-Jones atoms in a periodic box, finding neighbours with cell lists.

    python molecules.py [--side ATOMS] [--steps N] [--output FILE] [--device SPEC]

Every step sorts the atoms by cell, so an atom need only look at the 27 cells round it. The units are reduced ones.
"""

import math
from typing import NamedTuple

import numpy as np
from common import Parser

import anabranch as ab

CUTOFF = 2.5
ENERGY_AT_CUTOFF = 4 * (CUTOFF**-12 - CUTOFF**-6)
TIME_STEP = 0.004
STEPS_PER_SAMPLE = 10


class Box(NamedTuple):
    length: float
    cells: int
    """Along each edge. A cell is no narrower than the cutoff."""

    def cell_of(self, point):
        return np.minimum((point / self.length * self.cells).astype(int), self.cells - 1)

    def number(self, cell):
        x, y, z = cell % self.cells
        return (x * self.cells + y) * self.cells + z

    def nearest(self, offset):
        """The offset to the nearest of an atom's periodic images."""
        return offset - self.length * np.rint(offset * (1 / self.length))


@ab.kernel(float_type=ab.float32)
def count_atoms(positions, box, cell_numbers, counts):
    i = ab.index()
    cell_numbers[i] = cell = box.number(box.cell_of(positions[:, i]))
    ab.atomic_add(counts, cell, 1)


@ab.kernel
def gather(positions, order, by_cell):
    axis, i = ab.index()
    by_cell[axis, i] = positions[axis, order[i]]


@ab.kernel(float_type=ab.float32)
def add_up_forces(by_cell, order, starts, box, forces, energies):
    i = ab.index()
    point = by_cell[:, i]
    home, force, energy = box.cell_of(point), np.zeros(3), 0.0
    for neighbour in np.ndindex(3, 3, 3):
        cell = box.number(home + neighbour - 1)
        for j in range(starts[cell], starts[cell + 1]):
            d = box.nearest(point - by_cell[:, j])
            square = d @ d
            if j != i and square < CUTOFF**2:
                inverse = 1 / square
                sixth = inverse**3
                force += d * (24 * inverse * sixth * (2 * sixth - 1))
                energy += 4 * sixth * (sixth - 1) - ENERGY_AT_CUTOFF
    forces[:, order[i]], energies[order[i]] = force, energy / 2


@ab.kernel(float_type=ab.float32)
def kick_and_drift(positions, velocities, forces, length):
    place = ab.index()
    velocities[place] += TIME_STEP / 2 * forces[place]
    positions[place] = (positions[place] + TIME_STEP * velocities[place]) % length


@ab.kernel
def kick(velocities, forces, kinetic):
    place = ab.index()
    velocities[place] += TIME_STEP / 2 * forces[place]
    kinetic[place] = velocities[place] ** 2 / 2


def find_forces(positions, length, forces, energies):
    """The force on each atom, and its share of the potential energy. Points have the shape (3, atoms)."""
    box, atoms = Box(length, int(length / CUTOFF)), positions.shape[1]
    if box.cells < 3:
        raise ValueError(f"the box is {length:.2f} wide, and must be at least {3 * CUTOFF}; use more atoms")
    cell_numbers, order = ab.empty(atoms, ab.int32), ab.empty(atoms, ab.int32)
    starts, by_cell = ab.zeros(box.cells**3 + 1, ab.int32), ab.empty_like(positions)
    count_atoms[atoms](positions, box, cell_numbers, starts[1:])
    ab.algorithms.cumsum(starts, out=starts)
    ab.algorithms.argsort(cell_numbers, out=order)  # It is stable, so every run adds in the same order.
    gather[3, atoms](positions, order, by_cell)
    add_up_forces[atoms](by_cell, order, starts, box, forces, energies)


def simulate(positions, velocities, length, samples):
    """Velocity Verlet. Returns the last positions, and an atom's mean kinetic and potential energy at each sample."""
    positions, velocities = ab.asarray(positions, ab.float32), ab.asarray(velocities, ab.float32)
    atoms = positions.shape[1]
    forces, kinetic, potential = ab.empty_like(positions), ab.empty_like(positions), ab.empty(atoms, ab.float32)
    history = ab.empty((samples, 2), ab.float32)
    find_forces(positions, length, forces, potential)
    with ab.flow(run=False) as step:
        kick_and_drift[3, atoms](positions, velocities, forces, length)
        find_forces(positions, length, forces, potential)
        kick[3, atoms](velocities, forces, kinetic)
    for sample in range(samples):
        step.replay(STEPS_PER_SAMPLE)
        ab.algorithms.sum(kinetic, out=history[sample, 0])
        ab.algorithms.sum(potential, out=history[sample, 1])
    return positions.numpy(), history.numpy() / atoms


def crystal(side, density, temperature):
    """Positions on a cubic lattice, random velocities with no drift, and the length of the box."""
    length = side / density ** (1 / 3)
    positions = (np.indices((side,) * 3).reshape(3, -1) + 0.5) * (length / side)
    velocities = np.random.default_rng(0).normal(0, math.sqrt(temperature), positions.shape)
    return positions, velocities - velocities.mean(axis=1, keepdims=True), length


def main(arguments=None):
    parser = Parser("molecules", __doc__)
    parser.add_number("--side", 20, 2, 400, "atoms along each edge of the crystal")
    parser.add_number("--density", 0.8, 0.01, 1.1, "atoms in a unit of volume")
    parser.add_number("--temperature", 1.0, 0, 5, "at the start")
    parser.add_number("--steps", 500, STEPS_PER_SAMPLE, 10**7, f"rounded down to a multiple of {STEPS_PER_SAMPLE}")
    options = parser.parse_args(arguments)
    with parser.running(options) as (left, right):
        positions, velocities, length = crystal(options.side, options.density, options.temperature)
        (x, y, z), energies = simulate(positions, velocities, length, options.steps // STEPS_PER_SAMPLE)
        total, steps = energies.sum(axis=1), STEPS_PER_SAMPLE * np.arange(1, len(energies) + 1)
        print(f"{len(x)} atoms, {steps[-1]} steps: energy {total[0]:.4f} for each, varying by {np.ptp(total):.1e}.")
        left.scatter(x[z < 1], y[z < 1], 30_000 / length**2, z[z < 1])
        left.set(title="The lowest layer at the end", aspect="equal", xlabel="x", ylabel="y")
        right.plot(steps, np.c_[energies, total], label=["kinetic", "potential", "total"])
        right.set(title="Energy for each atom", xlabel="step")
        right.legend()


if __name__ == "__main__":
    main()
