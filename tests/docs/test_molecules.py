import numpy as np
import pytest
from example_rig import load, skip_if_simulated

import anabranch as ab

molecules = load("molecules")


def all_pairs(positions, length):
    offsets = positions[:, :, None] - positions[:, None, :]
    offsets -= length * np.round(offsets / length)
    r = np.linalg.norm(offsets, axis=0)
    r[(r == 0) | (r >= 2.5)] = np.inf
    energies = np.where(r < 2.5, 4 * (r**-12 - r**-6) - 4 * (2.5**-12 - 2.5**-6), 0)
    return (offsets * (48 * r**-14 - 24 * r**-8)).sum(axis=2), energies.sum(axis=1) / 2


@pytest.mark.parametrize(("side", "density"), [(7, 0.7), (9, 0.3), (4, 0.02)])
def test_the_forces_are_those_of_all_pairs(device, side, density):
    positions, _, length = molecules.crystal(side, density, 0)
    positions = np.float32((positions + 0.6 + np.random.default_rng(0).uniform(-0.1, 0.1, positions.shape)) % length)
    positions = positions[:, np.random.default_rng(1).permutation(side**3)]
    if density < 0.1:  # A pair that meets across the box's corner, of which one lies exactly on the far faces.
        positions[:, :2] = [length, 0.6]
    forces, energies = ab.empty(positions.shape, ab.float32), ab.empty(side**3, ab.float32)
    molecules.find_forces(ab.asarray(positions), length, forces, energies)
    want_forces, want_energies = all_pairs(positions.astype(float), length)
    assert np.abs(forces.numpy() - want_forces).max() < 1e-4 * np.abs(want_forces).max()
    assert np.abs(energies.numpy() - want_energies).max() < 1e-4


def test_energy_is_conserved_while_the_crystal_melts(device):
    skip_if_simulated(device)
    start, velocities, length = molecules.crystal(7, 0.7, 1.5)
    end, energies = molecules.simulate(start, velocities, length, 20)
    assert np.ptp(energies.sum(axis=1)) < 2e-3
    assert np.ptp(energies[:, 0]) > 0.1
    assert np.median(np.linalg.norm(end - start, axis=0)) > 0.3
    assert energies[-1, 1] == pytest.approx(all_pairs(end.astype(float), length)[1].mean(), abs=1e-4)
