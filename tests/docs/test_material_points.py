import numpy as np
import pytest
from example_rig import load

mpm = load("material_points")


def numpy_step(snow, cells, dt):
    """One step on all particles at once, with the stress from the polar decomposition."""
    x, v, C, F, packing = snow
    u, trial, vt = np.linalg.svd(F + dt * C @ F)
    s = trial.clip(mpm.SQUEEZE, mpm.STRETCH)
    F, packing = u @ (s[:, :, None] * vt), packing * (trial / s).prod(axis=1)
    volume = np.linalg.det(F)[:, None, None]
    stress = 2 * mpm.MU * (F - u @ vt) @ F.mT + mpm.LAMBDA * (volume - 1) * volume * np.eye(3)
    stress *= np.exp(np.minimum(mpm.HARDENING * (1 - packing), 2))[:, None, None]

    nodes = np.rint(x * cells).astype(int)[:, None] + np.indices((3, 3, 3)).reshape(3, -1).T - 1
    arms = nodes / cells - x[:, None]
    r = np.abs(arms) * cells
    weights = np.where(r < 0.5, 0.75 - r**2, 0.5 * (1.5 - r) ** 2).prod(axis=2, keepdims=True)
    at, mass, momentum = tuple(np.moveaxis(nodes, 2, 0)), np.zeros((cells,) * 3 + (1,)), np.zeros((cells,) * 3 + (3,))
    np.add.at(mass, at, weights)
    np.add.at(momentum, at, weights * (v[:, None] + arms @ (C - 4 * dt * cells**2 * stress).mT))

    moved = momentum / np.maximum(mass, 1e-300) + dt * mpm.GRAVITY
    place = np.moveaxis(np.indices((cells,) * 3), 0, -1)
    moved = np.clip(moved, np.where(place < mpm.WALL, 0, -np.inf), np.where(place >= cells - mpm.WALL, 0, np.inf))
    shares = weights * moved[at]
    return mpm.Snow(x + dt * shares.sum(axis=1), shares.sum(axis=1), 4 * cells**2 * shares.mT @ arms, F, packing)


def test_steps_are_those_of_numpy(device):
    if device.backend not in ("cpu", "opencl"):
        pytest.skip("it takes too long to compile or to simulate")
    random, count, cells, dt = np.random.default_rng(0), 500, 16, 3e-4
    # They reach every wall, and are deformed both within the elastic range and past each end of it.
    start = mpm.Snow(
        random.uniform(0.13, 0.87, (count, 3)),
        random.normal(0, 2, (count, 3)),
        random.normal(0, 10, (count, 3, 3)),
        np.linalg.qr(random.normal(size=(count, 3, 3)))[0] * random.uniform(0.96, 1.02, (count, 1, 3)),
        random.uniform(0.9, 1.1, count),
    )
    start.F[:] *= np.sign(np.linalg.det(start.F))[:, None, None]
    want = start
    for _ in range(3):
        want = numpy_step(want, cells, dt)
    for name, got, expected in zip(start._fields, mpm.simulate(start, cells, dt, 3), want, strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-5 * np.abs(expected).max(), err_msg=name)
