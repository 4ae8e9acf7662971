"""Records of a few fields, updated in place and read again."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.registry import algorithm


def _records(d: Draw) -> Inputs:
    pairs, triples, flat = d.values(d.n, 2), d.ints(0, 1000, d.n, 3), d.values(3 * d.n)
    return {"pairs": pairs, "stats": triples, "flat": flat, "t": d.ints(0, 1000, d.n), "out": d.out()}


@algorithm(_records)
def stamp_and_count(pairs, t, out):
    i = ab.index()
    pairs[i, 0] = t[i]
    pairs[i, 1] += 1
    out[i] = pairs[i, 0]


@algorithm(_records)
def running_statistics(stats, t, out):
    """A record is a count, a sum and a maximum."""
    i = ab.index()
    stats[i, 0] += 1
    stats[i, 1] += t[i]
    if t[i] > stats[i, 2]:
        stats[i, 2] = t[i]
    out[i] = stats[i, 2] + stats[i, 1] // stats[i, 0]


@algorithm(_records)
def sort_triples(flat, out):
    i = ab.index()
    if flat[3 * i] > flat[3 * i + 1]:
        flat[3 * i], flat[3 * i + 1] = flat[3 * i + 1], flat[3 * i]
    if flat[3 * i + 1] > flat[3 * i + 2]:
        flat[3 * i + 1], flat[3 * i + 2] = flat[3 * i + 2], flat[3 * i + 1]
    if flat[3 * i] > flat[3 * i + 1]:
        flat[3 * i], flat[3 * i + 1] = flat[3 * i + 1], flat[3 * i]
    out[i] = flat[3 * i + 1]


@algorithm(_records, also=("uint8", "int16"))
def decorrelate_colours(flat, out):
    """Takes green from red and blue, as lossless image formats do, and swaps those two."""
    i = ab.index()
    red = flat[3 * i]
    flat[3 * i] = flat[3 * i + 2] - flat[3 * i + 1]
    flat[3 * i + 2] = red - flat[3 * i + 1]
    flat[3 * i + 1] ^= 1
    out[i] = flat[3 * i] | flat[3 * i + 2]


def _states(d: Draw) -> Inputs:
    return {"state": d.ints(d.least, d.most, d.n, 4), "out": d.out()}


@algorithm(_states)
def xorshift128(state, out):
    i = ab.index()
    t = np.uint32(state[i, 0])
    t ^= t << 11
    state[i, 0] = state[i, 1]
    state[i, 1] = state[i, 2]
    state[i, 2] = state[i, 3]
    w = np.uint32(state[i, 2])
    state[i, 3] = w ^ (w >> 19) ^ t ^ (t >> 8)
    out[i] = state[i, 3] % 6


def _particles(d: Draw) -> Inputs:
    """A record is x, y and their speeds."""
    return {
        "p": np.hstack([d.quarters(0, 10, d.n, 2), d.quarters(-8, 8, d.n, 2)]),
        "dt": 0.5,
        "bounces": d.ints(0, 9, d.n),
    }


@algorithm(_particles)
def bounce_particles(p, dt, bounces):
    i = ab.index()
    p[i, 3] -= 2 * dt
    for axis in range(2):
        p[i, axis] += p[i, axis + 2] * dt
        if p[i, axis] < 0 or p[i, axis] > 10:
            p[i, axis] = -p[i, axis] if p[i, axis] < 0 else 20 - p[i, axis]
            p[i, axis + 2] *= -1
            bounces[i] += 1
