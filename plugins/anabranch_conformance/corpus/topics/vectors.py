"""Vectors, small matrices and rows, in NumPy's idiom."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.registry import FEWER_ITEMS, algorithm


def _particles(d: Draw) -> Inputs:
    moving = {"x": d.quarters(0, 8, d.n, 3), "v": d.quarters(-9, 9, d.n, 3), "momentum": d.quarters(0, 1, 5, 3)}
    return {**moving, "cell": d.ints(0, 4, d.n), "dt": 0.25}


@algorithm(_particles, items=FEWER_ITEMS, float_type="float32")
def bouncing_particles(x, v, cell, momentum, dt):
    p = ab.index()
    v[p] += dt * np.array([0.0, 0.0, -10.0])
    x[p] += dt * v[p]
    v[p] = np.where((x[p] < 0) | (x[p] > 8), -v[p], v[p])
    x[p] = np.clip(x[p], 0, 8)
    ab.atomic_add(momentum, cell[p], v[p])


def _quaternion_product(p, q):
    vector = p[0] * q[1:] + q[0] * p[1:] + np.cross(p[1:], q[1:])
    return np.array([p[0] * q[0] - p[1:] @ q[1:], *vector])


def _turns(d: Draw) -> Inputs:
    turns = d.random.integers(-2, 3, (d.n, 3, 4)).astype(np.float32)
    return {"turns": turns, "counts": d.ints(0, 3, d.n), "out": d.quarters(1, 2, d.n, 4)}


@algorithm(_turns, items=FEWER_ITEMS, tolerance=1e-6)
def compose_quaternions(turns, counts, out):
    i = ab.index()
    q = np.array([1, 0, 0, 0], np.float32)
    for turn in turns[i, : counts[i]]:
        q = _quaternion_product(q, turn)
    out[i] = q


def _bands(d: Draw) -> Inputs:
    starts = d.starts(9)
    matrix = {"starts": starts, "first": d.ints(0, 20, d.n), "values": d.ints(0, 30, int(starts[-1]))}
    return {**matrix, "x": d.ints(0, 30, 29), "out": d.out()}


@algorithm(_bands, items=FEWER_ITEMS)
def skyline_product(starts, first, values, x, out):
    row = ab.index()
    s, e = starts[row], starts[row + 1]
    out[row] = np.dot(values[s:e], x[first[row] :][: e - s])


def _points(d: Draw) -> Inputs:
    given = {"points": d.ints(0, 9, d.n, 3), "centres": d.quarters(0, 9, 5, 3)}
    return {**given, "labels": d.out(), "inertia": d.quarters(0, 1, 1)}


@algorithm(_points, items=FEWER_ITEMS, float_type="float32")
def nearest_centre(points, centres, labels, inertia):
    i = ab.index()
    distances = ((centres - points[i]) ** 2).sum(axis=1)
    labels[i] = distances.argmin()
    inertia[0] += distances.min()


def _graphs(d: Draw) -> Inputs:
    return {"edges": d.ints(0, 2, d.n, 3, 3), "steps": d.ints(0, 12, d.n), "out": d.out(d.n, 3, 3)}


@algorithm(_graphs, items=FEWER_ITEMS)
def matrix_power(edges, steps, out):
    i = ab.index()
    base, result = edges[i].astype(np.int32), np.eye(3, dtype=np.int32)
    left = int(steps[i])
    while left > 0:
        if left & 1:
            result = result @ base % 1009
        base = base @ base % 1009
        left >>= 1
    out[i] = result


def _curves(d: Draw) -> Inputs:
    return {"control": d.ints(0, 20, 4, 2), "ts": d.quarters(0, 1, d.n), "out": d.quarters(0, 1, d.n, 2)}


@algorithm(_curves, items=FEWER_ITEMS)
def bezier_points(control, ts, out):
    i = ab.index()
    p = control.astype(np.float32)
    for _ in range(len(p) - 1):
        p[:-1] += ts[i] * (p[1:] - p[:-1])
    out[i] = p[0]


def _board(d: Draw) -> Inputs:
    shape = d.plane()
    return {"board": d.ints(0, 1, *shape), "out": d.out()}


@algorithm(_board, items=FEWER_ITEMS, also=("uint8",))
def life_by_windows(board, out):
    y, x = ab.index()
    alive = int(board[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].sum())
    out[y, x] = alive == 3 or (alive == 4 and board[y, x] == 1)


def _cards(d: Draw) -> Inputs:
    return {"digits": d.ints(0, 9, d.n, d.number(1, 20)), "out": d.out()}


@algorithm(_cards, items=FEWER_ITEMS, also=("uint8",))
def luhn_check_digit(digits, out):
    i = ab.index()
    total = sum(sum(divmod(int(digit) * (2 - k % 2), 10)) for k, digit in enumerate(reversed(digits[i])))
    out[i] = -total % 10
