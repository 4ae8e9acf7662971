"""Graphs and sparse rows."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, NIL, T, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _graph(d: Draw, vertices: int, edges: int) -> Inputs:
    """Undirected, with sorted rows. Edges are short, so that there are triangles."""
    linked = np.zeros((vertices, vertices), bool)
    ends = d.random.integers(0, vertices, edges)
    linked[ends, (ends + d.random.integers(1, 5, edges)) % vertices] = True
    starts, columns = d.packed([np.flatnonzero(row) for row in linked | linked.T])
    return {"starts": starts, "columns": columns, "weights": d.ints(1, 50, len(columns)), "out": d.out()}


def _large_graph(d: Draw) -> Inputs:
    return dict(_graph(d, d.n, 2 * d.n), x=d.ints(-1000, 1000, d.n), colour=d.ints(0, 3, d.n))


@algorithm(_large_graph)
def sparse_product(starts, columns, weights, x, out):
    row = ab.index()
    total = 0
    for k in range(starts[row], starts[row + 1]):
        total += weights[k] * x[columns[k]]
    out[row] = total


@algorithm(_large_graph, items=FEW_ITEMS)
def count_triangles(starts, columns, out):
    u = ab.index()
    count = 0
    for k in range(starts[u], starts[u + 1]):
        v = columns[k]
        p, q = k + 1, starts[v]
        while p < starts[u + 1] and q < starts[v + 1]:
            a, b = columns[p], columns[q]
            count += a == b
            p += a <= b
            q += b <= a
    out[u] = count


@algorithm(_large_graph)
def first_free_colour(starts, columns, colour, out):
    v = ab.index()
    used = T(0)
    for k in range(starts[v], starts[v + 1]):
        used |= 1 << colour[columns[k]]
    free = 0
    while used >> free & 1:
        free += 1
    out[v] = free


def _routes(d: Draw) -> Inputs:
    return dict(_graph(d, 7, d.number(1, 8)), source=d.ints(0, 6, d.n), distance=d.out(d.n, 7))


@algorithm(_routes, items=FEW_ITEMS)
def breadth_first_search(starts, columns, source, distance):
    i = ab.index()
    queue = ab.private(8, T)
    for v in range(distance.shape[1]):
        distance[i, v] = NIL
    queue[0] = source[i]
    distance[i, source[i]] = 0
    head, tail = 0, 1
    while head < tail:
        u = queue[head]
        head += 1
        for k in range(starts[u], starts[u + 1]):
            w = columns[k]
            if not exists(distance[i, w]):
                distance[i, w] = distance[i, u] + 1
                queue[tail] = w
                tail += 1


@algorithm(_routes, items=FEW_ITEMS)
def dijkstra(starts, columns, weights, source, distance):
    i = ab.index()
    best = distance[i]
    for v in range(len(best)):
        best[v] = MOST
    done = 0
    u = source[i]
    best[u] = 0
    while exists(u):
        done |= 1 << u
        for k in range(starts[u], starts[u + 1]):
            if best[u] + weights[k] < best[columns[k]]:
                best[columns[k]] = best[u] + weights[k]
        u, least = NIL, MOST
        for v in range(len(best)):
            if not done & (1 << v) and best[v] < least:
                u, least = v, best[v]
