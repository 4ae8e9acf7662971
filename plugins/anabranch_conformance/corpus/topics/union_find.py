"""Disjoint sets."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import NIL, T, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _sets(d: Draw) -> Inputs:
    """A root is its own parent."""
    names = d.random.permutation(d.n)
    parent = np.arange(d.n)
    for k in range(1, d.n):
        if d.random.random() < 0.8:
            parent[names[k]] = names[d.number(max(k - 9, 0), k - 1)]
    return {"parent": d.array(parent), "out": d.out()}


@algorithm(_sets)
def find_roots(parent, out):
    i = ab.index()
    root = i
    while parent[root] != root:
        root = parent[root]
    out[i] = root


def _small_graphs(d: Draw) -> Inputs:
    """A graph of 7 vertices for each item. Its edges are (from, to, weight), lightest first."""
    count = d.number(1, 7)
    edges = np.dstack([d.ints(0, 6, d.n, count, 2), np.sort(d.ints(1, 99, d.n, count))])
    return {"edges": edges, "parent": d.out(d.n, 7), "out": d.out()}


def find_halving(parent, x):
    while parent[x] != x:
        parent[x] = parent[parent[x]]
        x = parent[x]
    return x


@algorithm(_small_graphs, items=FEW_ITEMS)
def count_components(edges, parent, out):
    """Union by size, with path halving."""
    i = ab.index()
    size = ab.private(7, T)
    for v in range(7):
        parent[i, v] = v
        size[v] = 1
    components = 7
    for e in range(edges.shape[1]):
        a = find_halving(parent[i], edges[i, e, 0])
        b = find_halving(parent[i], edges[i, e, 1])
        if a == b:
            continue
        if size[a] < size[b]:
            a, b = b, a
        parent[i, b] = a
        size[a] += size[b]
        components -= 1
    out[i] = components


def find_compressing(up, x):
    root = x
    while exists(up[root]):
        root = up[root]
    while x != root:
        above = up[x]
        up[x] = root
        x = above
    return root


@algorithm(_small_graphs, items=FEW_ITEMS)
def kruskal(edges, out):
    i = ab.index()
    up = ab.private(7, T)
    for v in range(7):
        up[v] = NIL
    total = 0
    for e in range(edges.shape[1]):
        u, w, weight = edges[i, e]
        a, b = find_compressing(up, u), find_compressing(up, w)
        if a != b:
            up[a] = b
            total += weight
    out[i] = total
