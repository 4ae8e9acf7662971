"""Searches, sentinels and guarded lookups."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import NIL, T
from anabranch_conformance.corpus.registry import algorithm


def _sorted_keys(d: Draw) -> Inputs:
    keys = np.sort(d.values(d.number(1, 40)))
    return {"keys": keys, "query": d.queries(keys), "out": d.out()}


@algorithm(_sorted_keys)
def binary_search(keys, query, out):
    """The first place that holds the query."""
    i = ab.index()
    lo, hi = 0, len(keys) - 1
    found = NIL
    while lo <= hi:
        mid = lo + (hi - lo) // 2
        if keys[mid] < query[i]:
            lo = mid + 1
        else:
            if keys[mid] == query[i]:
                found = mid
            hi = mid - 1
    out[i] = found


@algorithm(_sorted_keys)
def galloping_search(keys, query, out):
    """How many keys are not above the query."""
    i = ab.index()
    step = T(1)
    while step <= len(keys) and keys[step - 1] <= query[i]:
        step *= 2
    count = step // 2
    step //= 4
    while step:
        if count + step <= len(keys) and keys[count + step - 1] <= query[i]:
            count += step
        step >>= 1
    out[i] = count


def _rows_with_room(d: Draw) -> Inputs:
    return {"a": d.ints(-4, 6, d.n, d.number(1, 12)), "query": d.ints(-4, 6, d.n), "out": d.out()}


@algorithm(_rows_with_room)
def sentinel_search(a, query, out):
    i = ab.index()
    last = a[i, -1]
    a[i, -1] = query[i]
    k = 0
    while a[i, k] != query[i]:
        k += 1
    a[i, -1] = last
    out[i] = k if k < a.shape[1] - 1 or last == query[i] else NIL


def _large_codes(d: Draw) -> Inputs:
    x = d.mix(d.ints(-50, 1400, d.n), d.ints(d.least, -1 if d.least else 120, d.n), 0.3)
    return {"x": d.mix(x, d.ints(-3, 103, d.n), 0.3), "table": d.values(100), "out": d.out()}


@algorithm(_large_codes)
def reduce_and_look_up(x, table, out):
    i = ab.index()
    v = x[i]
    while v > 1000:
        v -= 77
    if v >= 0 and v < 100:
        out[i] = table[v]


def _wild_codes(d: Draw) -> Inputs:
    size = d.number(1, 30)
    return {"x": d.values(d.n), "table": d.ints(-2, size + 2, size), "first": d.number(0, 9), "out": d.out()}


@algorithm(_wild_codes)
def remap_twice(x, table, first, out):
    """Codes outside the table, of which the table has some too, give NIL."""
    i = ab.index()
    code = x[i]
    for _ in range(2):
        if code < first or code - first >= len(table):
            out[i] = NIL
            return
        code = table[code - first]
    out[i] = code


@algorithm(_wild_codes)
def clamped_and_wrapped_lookup(x, table, out):
    i = ab.index()
    n = len(table)
    clamped = min(max(x[i], 0), n - 1)
    out[i] = 100 * table[clamped] + table[x[i] % n]
    if np.uint32(x[i] >> 1) < n:
        out[i] += 10000 * table[np.uint32(x[i] >> 1)]
