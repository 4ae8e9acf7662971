"""The simulation of docs/examples/material_points.py, in Taichi. `material_points.py` here runs it."""

import numpy as np
import taichi as ti

MU, LAMBDA, HARDENING = 400.0, 300.0, 10.0
SQUEEZE, STRETCH = 0.975, 1.0075
GRAVITY, WALL = 9.8, 3


def prepare(start, cells, dt, threads):
    """Returns a function that takes so many steps and waits, and one that reads the positions and velocities."""
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, default_fp=ti.f32, offline_cache=False, log_level=ti.ERROR)
    count = len(start["x"])
    x, v = ti.Vector.field(3, float, count), ti.Vector.field(3, float, count)
    C, F = ti.Matrix.field(3, 3, float, count), ti.Matrix.field(3, 3, float, count)
    packing = ti.field(float, count)
    grid_v, grid_m = ti.Vector.field(3, float, (cells,) * 3), ti.field(float, (cells,) * 3)
    for field, name in ((x, "x"), (v, "v"), (C, "C"), (F, "F"), (packing, "packing")):
        field.from_numpy(start[name].astype(np.float32))

    @ti.func
    def neighbours(position):
        first = ti.cast(position * cells - 0.5, int)
        place = position * cells - first
        return (
            first,
            place,
            ti.Matrix.rows([0.5 * (1.5 - place) ** 2, 0.75 - (place - 1) ** 2, 0.5 * (place - 0.5) ** 2]),
        )

    @ti.kernel
    def step():
        for node in ti.grouped(grid_m):
            grid_v[node] = ti.Vector.zero(float, 3)
            grid_m[node] = 0
        for p in x:
            u, sigma, w_t = ti.svd((ti.Matrix.identity(float, 3) + dt * C[p]) @ F[p])
            volume = 1.0
            for d in ti.static(range(3)):
                kept = ti.math.clamp(sigma[d, d], SQUEEZE, STRETCH)
                packing[p] *= sigma[d, d] / kept
                sigma[d, d] = kept
                volume *= kept
            F[p] = u @ sigma @ w_t.transpose()
            hardness = ti.exp(ti.min(HARDENING * (1 - packing[p]), 2))
            principal = ti.Matrix.zero(float, 3, 3)
            for d in ti.static(range(3)):
                principal[d, d] = 2 * MU * (sigma[d, d] - 1) * sigma[d, d] + LAMBDA * (volume - 1) * volume
            affine = C[p] / cells - 4 * dt * cells * hardness * u @ principal @ u.transpose()
            first, place, w = neighbours(x[p])
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[offset[0], 0] * w[offset[1], 1] * w[offset[2], 2]
                grid_v[first + offset] += weight * (v[p] + affine @ (offset - place))
                grid_m[first + offset] += weight
        for node in ti.grouped(grid_m):
            if grid_m[node] > 0:
                moved = grid_v[node] / grid_m[node]
                moved.z -= dt * GRAVITY
                is_blocked = (node < WALL) & (moved < 0) | (node >= cells - WALL) & (moved > 0)
                grid_v[node] = ti.select(is_blocked, 0, moved)
        for p in x:
            first, place, w = neighbours(x[p])
            new_v, new_C = ti.Vector.zero(float, 3), ti.Matrix.zero(float, 3, 3)
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                share = w[offset[0], 0] * w[offset[1], 1] * w[offset[2], 2] * grid_v[first + offset]
                new_v += share
                new_C += share.outer_product(offset - place)
            v[p], C[p] = new_v, 4 * cells * new_C
            x[p] += dt * new_v

    def advance(steps):
        for _ in range(steps):
            step()
        ti.sync()

    return advance, lambda: (x.to_numpy(), v.to_numpy())
