"""Linked lists."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import NIL, exists
from anabranch_conformance.corpus.registry import algorithm


def _lists(d: Draw) -> Inputs:
    """Two ascending lists for each item, scattered through one pool of nodes. Some are empty."""
    starts = d.starts(5, 2 * d.n)
    order = d.random.permutation(int(starts[-1]))
    heads, nxt, value = [], np.full(len(order), -1), d.values(len(order))
    for nodes in np.split(order, starts[1:-1]):
        heads.append(nodes[0] if len(nodes) else -1)
        nxt[nodes[:-1]] = nodes[1:]
        value[nodes] = np.sort(value[nodes])
    head, other = d.array(heads[: d.n]), d.array(heads[d.n :])
    return {"head": head, "other": other, "nxt": d.array(nxt), "value": value, "out": d.out()}


@algorithm(_lists)
def list_length(head, nxt, out):
    i = ab.index()
    v = head[i]
    n = 0
    while exists(v):
        n += 1
        v = nxt[v]
    out[i] = n


@algorithm(_lists)
def list_reverse(head, nxt):
    i = ab.index()
    previous = NIL
    node = head[i]
    while node != NIL:
        following = nxt[node]
        nxt[node] = previous
        previous = node
        node = following
    head[i] = previous


@algorithm(_lists)
def list_remove_odd(head, nxt, value):
    i = ab.index()
    previous = NIL
    node = head[i]
    while exists(node):
        if value[node] % 2 == 0:
            previous = node
        elif exists(previous):
            nxt[previous] = nxt[node]
        else:
            head[i] = nxt[node]
        node = nxt[node]


@algorithm(_lists)
def list_merge(head, other, nxt, value):
    i = ab.index()
    a, b = head[i], other[i]
    tail = NIL
    while exists(a) or exists(b):
        if not exists(b) or (exists(a) and value[a] <= value[b]):
            node = a
            a = nxt[a]
        else:
            node = b
            b = nxt[b]
        if tail == NIL:
            head[i] = node
        else:
            nxt[tail] = node
        tail = node


def _successors(d: Draw) -> Inputs:
    """Links within blocks of 12 nodes, so that cycles are common."""
    nodes = np.arange(d.n)
    links = np.minimum(nodes // 12 * 12 + d.random.integers(0, 12, d.n), d.n - 1)
    return {"nxt": d.array(d.mix(links, -1, 0.12)), "out": d.out()}


@algorithm(_successors)
def cycle_entry(nxt, out):
    """Floyd's tortoise and hare."""
    i = ab.index()
    slow = fast = i
    while True:
        fast = nxt[fast]
        if exists(fast):
            fast = nxt[fast]
        if not exists(fast):
            out[i] = NIL
            return
        slow = nxt[slow]
        if slow == fast:
            break
    slow = i
    while slow != fast:
        slow, fast = nxt[slow], nxt[fast]
    out[i] = slow
