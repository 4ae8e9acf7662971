"""Trees, with links and without."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, NIL, T, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _search_tree(d: Draw) -> Inputs:
    """Node 0 is the root."""
    keys = d.random.permutation(np.unique(d.values(d.number(1, 30))))
    children = np.full((2, len(keys)), -1)
    for new in range(1, len(keys)):
        node = 0
        while children[side := int(keys[new] > keys[node]), node] >= 0:
            node = children[side, node]
        children[side, node] = new
    left, right = d.array(children)
    return {
        "keys": keys,
        "left": left,
        "right": right,
        "query": d.queries(keys),
        "rank": d.ints(0, 8, d.n),
        "out": d.out(),
    }


@algorithm(_search_tree)
def bst_floor(keys, left, right, query, out):
    """The node with the largest key that is not above the query."""
    i = ab.index()
    best = NIL
    node = 0
    while exists(node):
        if keys[node] == query[i]:
            best = node
            break
        if keys[node] < query[i]:
            best = node
            node = right[node]
        else:
            node = left[node]
    out[i] = best


@algorithm(_search_tree)
def bst_kth_smallest(left, right, rank, out):
    i = ab.index()
    stack = ab.private(32, T)
    top = 0
    node = 0
    remaining = rank[i]
    out[i] = NIL
    while top > 0 or exists(node):
        while exists(node):
            stack[top] = node
            top += 1
            node = left[node]
        top -= 1
        node = stack[top]
        if remaining == 0:
            out[i] = node
            return
        remaining -= 1
        node = right[node]


def _keys_to_insert(d: Draw) -> Inputs:
    width = d.number(1, 8)
    return {"keys": d.values(d.n, width), "child": d.out(d.n, width, 2)}


@algorithm(_keys_to_insert, items=FEW_ITEMS)
def bst_build(keys, child):
    i = ab.index()
    for new in range(keys.shape[1]):
        child[i, new, 0] = NIL
        child[i, new, 1] = NIL
        node = 0
        while node != new:
            side = 0 if keys[i, new] < keys[i, node] else 1
            if not exists(child[i, node, side]):
                child[i, node, side] = new
            node = child[i, node, side]


def _forest(d: Draw) -> Inputs:
    parent, depth = [-1], [0]
    for node in range(1, 50):
        parent.append(-1 if d.random.random() < 0.04 else d.number(max(node - 8, 0), node - 1))
        depth.append(0 if parent[-1] < 0 else depth[parent[-1]] + 1)
    return {"parent": d.array(parent), "depth": d.array(depth), "pairs": d.ints(0, 49, d.n, 2), "out": d.out()}


@algorithm(_forest)
def common_ancestor(parent, depth, pairs, out):
    i = ab.index()
    a, b = pairs[i]
    if depth[a] < depth[b]:
        a, b = b, a
    for _ in range(depth[a] - depth[b]):
        a = parent[a]
    while a != b and exists(a):
        a = parent[a]
        b = parent[b]
    out[i] = a


def _trie(d: Draw) -> Inputs:
    child, ends = [[-1] * 3], [0]
    for _ in range(12):
        node = 0
        for letter in d.random.integers(0, 3, d.number(1, 6)):
            if child[node][letter] < 0:
                child[node][letter] = len(child)
                child.append([-1] * 3)
                ends.append(0)
            node = child[node][letter]
        ends[node] = 1
    return {"child": d.array(child), "ends": d.array(ends), "words": d.text(b"aaabbbccc z", d.n, 6), "out": d.out()}


@algorithm(_trie)
def trie_longest_prefix(child, ends, words, out):
    i = ab.index()
    node = longest = 0
    for k in range(words.shape[1]):
        letter = words[i, k] - 97
        if not 0 <= letter < child.shape[1]:
            break
        node = child[node, letter]
        if not exists(node):
            break
        if ends[node]:
            longest = k + 1
    out[i] = longest


def _updates(d: Draw) -> Inputs:
    size = d.number(1, 17)
    tree, out = d.array(np.zeros((d.n, size + 1))), d.out(d.n, 4)
    return {"where": d.ints(0, size - 1, d.n, 4), "amount": d.ints(-99, 99, d.n, 4), "tree": tree, "out": out}


@algorithm(_updates, items=FEW_ITEMS)
def fenwick_sums(where, amount, tree, out):
    """After each update, the sum up to its place."""
    i = ab.index()
    for step in range(where.shape[1]):
        k = where[i, step] + 1
        while k < tree.shape[1]:
            tree[i, k] += amount[i, step]
            k += k & -k
        total = 0
        k = where[i, step] + 1
        while k > 0:
            total += tree[i, k]
            k &= k - 1
        out[i, step] = total


def _segment_tree(d: Draw) -> Inputs:
    size = d.number(1, 40)
    tree = d.values(2 * size)
    for node in range(size - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    return {"tree": tree, "spans": np.sort(d.ints(0, size, d.n, 2)), "out": d.out()}


@algorithm(_segment_tree)
def segment_tree_minimum(tree, spans, out):
    i = ab.index()
    size = len(tree) // 2
    lo = spans[i, 0] + size
    hi = spans[i, 1] + size
    best = MOST
    while lo < hi:
        if lo & 1:
            best = min(best, tree[lo])
            lo += 1
        if hi & 1:
            hi -= 1
            best = min(best, tree[hi])
        lo >>= 1
        hi >>= 1
    out[i] = best
