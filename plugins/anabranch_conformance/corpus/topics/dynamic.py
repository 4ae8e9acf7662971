"""Dynamic programming."""

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, NIL, T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _word_pairs(d: Draw) -> Inputs:
    lengths = d.ints(0, 6, d.n, 2)
    return {"a": d.text(b"abc", d.n, 6), "b": d.text(b"abc", d.n, 6), "lengths": lengths, "out": d.out()}


@algorithm(_word_pairs, items=FEW_ITEMS)
def edit_distance(a, b, lengths, out):
    i = ab.index()
    m, n = lengths[i]
    row = ab.private(7, T)
    for q in range(n + 1):
        row[q] = q
    for p in range(1, m + 1):
        diagonal = row[0]
        row[0] = p
        for q in range(1, n + 1):
            cost = 0 if a[i, p - 1] == b[i, q - 1] else 1
            diagonal, row[q] = row[q], min(row[q] + 1, row[q - 1] + 1, diagonal + cost)
    out[i] = row[n]


@algorithm(_word_pairs, items=FEW_ITEMS)
def longest_common_subsequence(a, b, lengths, out):
    i = ab.index()
    table = ab.private((2, 7), T)
    for q in range(7):
        table[0, q] = table[1, q] = 0
    for p in range(lengths[i, 0]):
        old, new = p % 2, (p + 1) % 2
        for q in range(lengths[i, 1]):
            if a[i, p] == b[i, q]:
                table[new, q + 1] = table[old, q] + 1
            else:
                table[new, q + 1] = max(table[old, q + 1], table[new, q])
    out[i] = table[lengths[i, 0] & 1, lengths[i, 1]]


def _goods(d: Draw) -> Inputs:
    weight, worth = d.ints(1, 7, d.n, 4), d.ints(0, 1000, d.n, 4)
    return {"weight": weight, "worth": worth, "room": d.ints(0, 11, d.n), "best": d.ints(0, 0, d.n, 12), "out": d.out()}


@algorithm(_goods, items=FEW_ITEMS)
def knapsack(weight, worth, room, best, out):
    i = ab.index()
    for k in range(weight.shape[1]):
        for c in range(room[i], weight[i, k] - 1, -1):
            best[i, c] = max(best[i, c], best[i, c - weight[i, k]] + worth[i, k])
    out[i] = best[i, room[i]]


@algorithm(_goods, items=FEW_ITEMS)
def fewest_coins(weight, room, out):
    i = ab.index()
    fewest = ab.private(12, T)
    fewest[0] = 0
    for amount in range(1, room[i] + 1):
        fewest[amount] = MOST
        for k in range(weight.shape[1]):
            coin = weight[i, k]
            if coin <= amount and fewest[amount - coin] != MOST:
                fewest[amount] = min(fewest[amount], fewest[amount - coin] + 1)
    out[i] = NIL if fewest[room[i]] == MOST else fewest[room[i]]


def _series(d: Draw) -> Inputs:
    width = d.number(1, 10)
    return {"a": d.values(d.n, width), "prices": d.ints(-(10**8), 10**8, d.n, width), "out": d.out()}


@algorithm(_series, items=FEW_ITEMS)
def longest_increasing_subsequence(a, out):
    i = ab.index()
    tails = ab.private(10, T)
    size = 0
    for k in range(a.shape[1]):
        lo, hi = 0, size
        while lo < hi:
            mid = (lo + hi) >> 1
            if tails[mid] < a[i, k]:
                lo = mid + 1
            else:
                hi = mid
        tails[lo] = a[i, k]
        size = max(size, lo + 1)
    out[i] = size


@algorithm(_series)
def largest_sum_of_nonadjacent(prices, out):
    i = ab.index()
    taken = skipped = 0
    for k in range(prices.shape[1]):
        taken, skipped = skipped + prices[i, k], max(taken, skipped)
    out[i] = max(taken, skipped)
