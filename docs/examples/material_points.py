"""Throw two snowballs at each other, by the material point method (MLS-MPM) in three dimensions.

    python material_points.py [--particles N] [--cells N] [--steps N] [--output FILE] [--device SPEC]

Particles carry the snow. Each step spreads their momentum over a grid, moves the grid, and reads the velocities back.
The snow is elastic (fixed corotated) until it is squeezed or stretched too far, and hardens as it packs.
"""

from typing import Any, NamedTuple

import numpy as np
from common import Parser

import anabranch as ab

MU, LAMBDA, HARDENING = 400.0, 300.0, 10.0
SQUEEZE, STRETCH = 0.975, 1.0075
GRAVITY = np.array([0, 0, -9.8])
WALL = 3
"""The cells at each side of the unit box that snow may not move into."""

Array = np.ndarray | ab.Array[Any]


class Snow(NamedTuple):
    """The particles. Each has unit mass and density."""

    x: Array
    v: Array
    C: Array
    """The gradient of the velocity."""
    F: Array
    """The elastic part of the deformation."""
    packing: Array
    """The plastic part of the change in volume."""


def neighbours(position, cells):
    """The first of the 3 x 3 x 3 nodes round a point, the point's place from there, and each axis's three weights."""
    first = (position * cells - 0.5).astype(np.int32)
    place = position * cells - first
    return first, place, np.stack([0.5 * (1.5 - place) ** 2, 0.75 - (place - 1) ** 2, 0.5 * (place - 0.5) ** 2])


@ab.kernel(float_type=ab.float32)
def particles_to_grid(snow, momentum, mass, dt):
    p, cells = ab.index(), len(mass)
    u, trial, vt = np.linalg.svd((np.eye(3) + dt * snow.C[p]) @ snow.F[p])
    s = np.clip(trial, SQUEEZE, STRETCH)
    snow.F[p] = (u * s) @ vt
    snow.packing[p] *= trial.prod() / s.prod()
    hardness = np.exp(min(HARDENING * (1 - snow.packing[p]), 2))
    stress = hardness * (u * (2 * MU * (s - 1) * s + LAMBDA * (s.prod() - 1) * s.prod())) @ u.T
    affine = snow.C[p] / cells - 4 * dt * cells * stress
    first, place, w = neighbours(snow.x[p], cells)
    for i, j, k in np.ndindex(3, 3, 3):
        offset, weight = np.array([i, j, k]), w[i, 0] * w[j, 1] * w[k, 2]
        node = tuple(first + offset)
        ab.atomic_add(momentum, node, weight * (snow.v[p] + affine @ (offset - place)))
        ab.atomic_add(mass, node, weight)


@ab.kernel(float_type=ab.float32)
def move_grid(momentum, mass, velocity, dt):
    node = ab.index()
    if mass[node] > 0:
        v, at = momentum[node] / mass[node] + dt * GRAVITY, np.array(node)
        is_blocked = ((at < WALL) & (v < 0)) | ((at >= len(mass) - WALL) & (v > 0))
        velocity[node] = np.where(is_blocked, 0, v)
        momentum[node], mass[node] = 0, 0


@ab.kernel(float_type=ab.float32)
def grid_to_particles(snow, velocity, dt):
    p, cells = ab.index(), len(velocity)
    first, place, w = neighbours(snow.x[p], cells)
    v, C = np.zeros(3), np.zeros((3, 3))
    for i, j, k in np.ndindex(3, 3, 3):
        offset = np.array([i, j, k])
        share = w[i, 0] * w[j, 1] * w[k, 2] * velocity[tuple(first + offset)]
        v += share
        C += np.outer(share, offset - place)
    snow.v[p], snow.C[p] = v, 4 * cells * C
    snow.x[p] += dt * v


def stepper(snow, cells, dt):
    """A flow that advances particles on the device by one step."""
    momentum, velocity = ab.zeros((cells,) * 3 + (3,), ab.float32), ab.zeros((cells,) * 3 + (3,), ab.float32)
    mass = ab.zeros((cells,) * 3, ab.float32)
    with ab.flow(run=False) as step:
        particles_to_grid[len(snow.x)](snow, momentum, mass, dt)
        move_grid[mass.shape](momentum, mass, velocity, dt)
        grid_to_particles[len(snow.x)](snow, velocity, dt)
    return step


def simulate(snow, cells, dt, steps):
    """The particles after so many steps."""
    snow = Snow(*(ab.asarray(part, ab.float32) for part in snow))
    stepper(snow, cells, dt).replay(steps)
    return Snow(*(part.numpy() for part in snow))


def snowballs(particles):
    """Two balls of particles, about to meet off centre."""
    random, side = np.random.default_rng(0), np.where(np.arange(particles) < particles // 2, -1, 1)[:, None]
    directions = random.normal(size=(particles, 3))
    radii = 0.14 * random.random((particles, 1)) ** (1 / 3)
    x = 0.5 + side * (0.17, 0, 0.05) + radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    F = np.tile(np.eye(3), (particles, 1, 1))
    return Snow(x, side * (-3.0, 0, 0), np.zeros_like(F), F, np.ones(particles))


def main(arguments=None):
    parser = Parser("material_points", __doc__)
    parser.add_number("--particles", 20_000, 2, 10**8, "in both balls together")
    parser.add_number("--cells", 48, 16, 512, "along each edge of the box")
    parser.add_number("--steps", 1500, 1, 10**7, "of time")
    options = parser.parse_args(arguments)
    with parser.running(options) as panels:
        dt = 0.005 / options.cells
        start = snowballs(options.particles)
        end = simulate(start, options.cells, dt, options.steps)
        print(f"{len(end.x)} particles after {options.steps * dt:.3f} s: {np.mean(end.packing < 0.99):.0%} are packed.")
        for panel, snow, title in zip(panels, (start, end), ("At the start", "At the end"), strict=True):
            x, y, z = snow.x.T
            order = np.argsort(-y)
            dots = panel.scatter(x[order], z[order], 1, snow.packing[order], cmap="coolwarm", vmin=0.8, vmax=1.2)
            panel.set(title=title, aspect="equal", xlim=(0, 1), ylim=(0, 1), xlabel="x", ylabel="z")
        panel.figure.colorbar(dots, label="plastic change in volume")


if __name__ == "__main__":
    main()
