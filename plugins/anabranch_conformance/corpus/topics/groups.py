"""Algorithms in which the items of a group work together."""

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm

GROUP = 32


def _blocks(d: Draw) -> Inputs:
    """The data stops short of the grid."""
    n = d.n - d.number(0, GROUP - 1)
    return {"x": d.values(n), "small": d.ints(-99, 99, n), "out": d.out(n), "best": d.out(d.n // GROUP)}


@algorithm(_blocks, group=GROUP, items=(40, 128))
def block_scan(small, out):
    i, lane = ab.index(), ab.local_index()
    sums = ab.shared(GROUP, T)
    sums[lane] = small[i] if i < len(small) else 0
    offset = 1
    while offset < GROUP:
        ab.barrier()
        before = sums[lane - offset] if lane >= offset else 0
        ab.barrier()
        sums[lane] += before
        offset *= 2
    if i < len(out):
        out[i] = sums[lane]


@algorithm(_blocks, group=GROUP, items=(40, 64))
def bitonic_sort(x):
    i, lane = ab.index(), ab.local_index()
    tile = ab.shared(GROUP, T)
    tile[lane] = x[i] if i < len(x) else MOST
    ab.barrier()
    size = 2
    while size <= GROUP:
        stride = size // 2
        while stride > 0:
            other = lane ^ stride
            if other > lane and (tile[lane] > tile[other]) == (lane & size == 0):
                tile[lane], tile[other] = tile[other], tile[lane]
            ab.barrier()
            stride //= 2
        size *= 2
    if i < len(x):
        x[i] = tile[lane]


@algorithm(_blocks, group=GROUP)
def block_compaction(small, out, best):
    """Moves each block's odd numbers to its front, and counts them."""
    i = ab.index()
    keep = i < len(small) and small[i] % 2 == 1
    place = ab.group_cumsum(1 if keep else 0)
    if keep:
        out[ab.group_index() * GROUP + place - 1] = small[i]
    if ab.local_index() == GROUP - 1:
        best[ab.group_index()] = place


def _matrix(d: Draw) -> Inputs:
    width = d.number(1, 20)
    return {"matrix": d.ints(-99, 99, d.n, width), "vector": d.ints(-99, 99, width), "out": d.out()}


@algorithm(_matrix, group=8, items=FEW_ITEMS)
def tiled_product(matrix, vector, out):
    i, lane = ab.index(), ab.local_index()
    tile = ab.shared(8, T)
    total = 0
    for start in range(0, len(vector), 8):
        if start + lane < len(vector):
            tile[lane] = vector[start + lane]
        ab.barrier()
        for k in range(min(8, len(vector) - start)):
            total += matrix[i, start + k] * tile[k]
        ab.barrier()
    out[i] = total
