"""The group kernels that opencl_race.py and tests/gpu time, and the shapes of their groups."""

from workloads import F

import anabranch as ab

TILE = 16


def tiled_matmul(a, b, out):
    i, j = ab.index()
    y, x = ab.local_index()
    left = ab.shared((TILE, TILE), F)
    right = ab.shared((TILE, TILE), F)
    total = 0.0
    for tile in range(a.shape[1] // TILE):
        left[y, x] = a[i, tile * TILE + x]
        right[y, x] = b[tile * TILE + y, j]
        ab.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        ab.barrier()
    out[i, j] = total


def group_sums(x, out):
    total = ab.group_sum(x[ab.index()])
    if ab.local_index() == 0:
        out[ab.group_index()] = total


GROUPS = {tiled_matmul: (TILE, TILE), group_sums: (256,)}
