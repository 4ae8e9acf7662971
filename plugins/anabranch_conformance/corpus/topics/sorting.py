"""Sorts and rearrangements of a row."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _rows(d: Draw) -> Inputs:
    """Some are in order, some in reverse order, and one is constant."""
    width = d.number(1, 8)
    a = d.values(d.n, width)
    a[::7], a[1::7], a[2] = np.sort(a[::7]), np.sort(a[1::7])[:, ::-1], a[2, 0]
    return {"a": a, "scratch": d.out(d.n, width), "rank": d.ints(0, width - 1, d.n), "out": d.out()}


@algorithm(_rows, items=FEW_ITEMS)
def insertion_sort(a):
    i = ab.index()
    for k in range(1, a.shape[1]):
        key = a[i, k]
        j = k - 1
        while j >= 0 and a[i, j] > key:
            a[i, j + 1] = a[i, j]
            j -= 1
        a[i, j + 1] = key


def partition(row, lo, hi):
    pivot = row[hi]
    split = lo
    for k in range(lo, hi):
        if row[k] < pivot:
            row[split], row[k] = row[k], row[split]
            split += 1
    row[split], row[hi] = row[hi], row[split]
    return split


@algorithm(_rows, items=FEW_ITEMS)
def quicksort(a):
    row = a[ab.index()]
    stack = ab.private(16, T)
    stack[0] = 0
    stack[1] = len(row) - 1
    top = 2
    while top > 0:
        top -= 2
        lo, hi = stack[top], stack[top + 1]
        split = partition(row, lo, hi)
        if split > lo + 1:
            stack[top], stack[top + 1] = lo, split - 1
            top += 2
        if split + 1 < hi:
            stack[top], stack[top + 1] = split + 1, hi
            top += 2


@algorithm(_rows, items=FEW_ITEMS)
def merge_sort(a, scratch):
    i = ab.index()
    n = a.shape[1]
    src, dst = a[i], scratch[i]
    width = 1
    while width < n:
        for lo in range(0, n, 2 * width):
            mid, hi = min(lo + width, n), min(lo + 2 * width, n)
            p, q = lo, mid
            for k in range(lo, hi):
                if p < mid and (q >= hi or src[p] <= src[q]):
                    dst[k] = src[p]
                    p += 1
                else:
                    dst[k] = src[q]
                    q += 1
        src, dst = dst, src
        width *= 2
    for k in range(n):
        a[i, k] = src[k]


@algorithm(_rows, items=FEW_ITEMS)
def quickselect(a, rank, out):
    """With Hoare's partition, whose scans stop at elements and not at the ends."""
    i = ab.index()
    k = rank[i]
    lo, hi = 0, a.shape[1] - 1
    while lo < hi:
        pivot = a[i, k]
        p, q = lo, hi
        while p <= q:
            while a[i, p] < pivot:
                p += 1
            while pivot < a[i, q]:
                q -= 1
            if p <= q:
                a[i, p], a[i, q] = a[i, q], a[i, p]
                p += 1
                q -= 1
        if q < k:
            lo = p
        if k < p:
            hi = q
    out[i] = a[i, k]


@algorithm(_rows, items=FEW_ITEMS)
def counting_sort_by_digit(a, scratch):
    i = ab.index()
    offsets = ab.private(5, T)
    for digit in range(5):
        offsets[digit] = 0
    for k in range(a.shape[1]):
        offsets[(a[i, k] & 3) + 1] += 1
    for digit in range(1, 5):
        offsets[digit] += offsets[digit - 1]
    for k in range(a.shape[1]):
        scratch[i, offsets[a[i, k] & 3]] = a[i, k]
        offsets[a[i, k] & 3] += 1


@algorithm(_rows)
def next_permutation(a):
    row = a[ab.index()]
    k = len(row) - 2
    while k >= 0 and row[k] >= row[k + 1]:
        k -= 1
    if k >= 0:
        j = -1
        while row[j] <= row[k]:
            j -= 1
        row[k], row[j] = row[j], row[k]
    lo, hi = k + 1, len(row) - 1
    while lo < hi:
        row[lo], row[hi] = row[hi], row[lo]
        lo += 1
        hi -= 1
