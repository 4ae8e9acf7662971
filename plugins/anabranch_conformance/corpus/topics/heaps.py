"""Binary heaps."""

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import LEAST, MOST, T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _rows(d: Draw) -> Inputs:
    return {"a": d.values(d.n, d.number(1, 8)), "out": d.out(d.n, 3)}


def sift_down(heap, root, end):
    while 2 * root + 1 < end:
        child = 2 * root + 1
        if child + 1 < end and heap[child] < heap[child + 1]:
            child += 1
        if heap[root] >= heap[child]:
            return
        heap[root], heap[child] = heap[child], heap[root]
        root = child


@algorithm(_rows, items=FEW_ITEMS)
def heap_sort(a):
    row = a[ab.index()]
    n = len(row)
    for start in range(n // 2 - 1, -1, -1):
        sift_down(row, start, n)
    for end in range(n - 1, 0, -1):
        row[0], row[end] = row[end], row[0]
        sift_down(row, 0, end)


@algorithm(_rows, items=FEW_ITEMS)
def heap_push_all(a):
    i = ab.index()
    for k in range(1, a.shape[1]):
        item = a[i, k]
        hole = k
        while hole > 0 and item < a[i, (hole - 1) >> 1]:
            a[i, hole] = a[i, (hole - 1) >> 1]
            hole = (hole - 1) >> 1
        a[i, hole] = item


@algorithm(_rows, items=FEW_ITEMS)
def three_smallest(a, out):
    i = ab.index()
    heap = ab.private(3, T)
    for k in range(3):
        heap[k] = MOST
    for k in range(a.shape[1]):
        if a[i, k] < heap[0]:
            heap[0] = a[i, k]
            sift_down(heap, 0, 3)
    for k in range(3):
        out[i, 2 - k] = heap[0]
        heap[0] = LEAST
        sift_down(heap, 0, 3)
