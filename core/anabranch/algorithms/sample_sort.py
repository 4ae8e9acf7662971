"""`sort` for a CPU, of numbers of 32 or 64 bits: long rows are split into buckets, and `networks` sorts each.

The buckets' thresholds come from a sorted sample, so they suit any distribution, and a common value has a bucket to
itself, which needs no sorting. An unlucky sample costs only time.

A network is not stable, which shows only in the zeros and the NaNs. Splitting is, so those have their own buckets. In a
row that is not split they are put back afterwards.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anabranch import language as ab
from anabranch.algorithms import chunking, duplicates, networks
from anabranch.algorithms.calls import Call, position_dtype
from anabranch.algorithms.chunking import chunk_bounds, compiled
from anabranch.algorithms.folds import Fold
from anabranch.algorithms.scanning import running_totals
from anabranch.algorithms.sort_keys import Ranking
from anabranch.runtime.arrays.array import Array

_FEWEST_LANES = 8
"""With fewer, a radix sort is quicker."""
_SMALLEST = 1 << 14
"""A smaller array does not repay the compiling of the network."""
_SHORTEST = 32
"""A shorter row would be mostly padding."""
_LONGEST_WHOLE = 1 << 15
_LEAST_BUCKET = 1 << 13
_MOST_BUCKETS = 64
"""Each element is compared with every threshold, so more buckets cost more than they save."""
_FULLNESS = 0.8
"""A bucket's mean length, as a part of the power of two to which it will be padded."""
_SAMPLES_PER_BUCKET = 96
_SPECIAL_THRESHOLDS = 3
_CHUNK = 1 << 16
_TALLIES = 4
"""Neighbouring elements are counted apart, so that a run in one bucket does not wait on one counter."""


def suits(keys: Array) -> bool:
    """Whether rows like these, along the last axis, are sorted here."""
    if not {"int64", "small-ints"} <= keys.device.capabilities or keys.dtype.itemsize < 4:
        return False
    return networks.lanes_for(keys) >= _FEWEST_LANES and keys.size >= _SMALLEST and keys.shape[-1] >= _SHORTEST


def sort_rows(call: Call, source: Array, target: Array) -> None:
    """Sort the rows of a contiguous 2-D array into another, which lies apart from it."""
    ranking = Ranking(source.dtype)
    source, target = (each.view(ranking.signed) for each in (source, target))
    if source.shape[1] > _LONGEST_WHOLE:
        _sort_segments(call, target, _split(call, source, target, ranking), ranking)
        return
    target[...] = source
    _sort_whole(call, target, ranking)
    if ranking.dtype.kind == "f":
        compiled(_restore_ties, 1, checked=False)[len(source)](source, target, ranking)


def _sort_whole(call: Call, rows: Array, ranking: Ranking) -> None:
    ends = call.empty((len(rows), 1), position_dtype(rows.size))
    compiled(_mark_ends, checked=False)[len(rows)](ends, rows.shape[1])
    _sort_segments(call, rows, ends, ranking)


def _sort_segments(call: Call, rows: Array, ends: Array, ranking: Ranking) -> None:
    keys = rows.reshape(-1)
    networks.sort_segments(call, keys, duplicates.sort_repetitive(call, keys, ends, ranking), ranking)


def _split(call: Call, source: Array, target: Array, ranking: Ranking) -> Array:
    """Move each row's elements into buckets. Returns, for each bucket, where each chunk's share of it ends."""
    height, length = source.shape
    padded = max(2 * chunking.power_of_two(int(length / _FULLNESS) // _MOST_BUCKETS), _LEAST_BUCKET)
    buckets, chunks = int(length / (_FULLNESS * padded)) + 1, -(-length // _CHUNK)
    sample = call.empty((height, buckets * _SAMPLES_PER_BUCKET), source.dtype)
    compiled(_take_sample, checked=False)[sample.shape](source, sample)
    _sort_whole(call, sample, ranking)
    thresholds = call.empty((height, buckets + _SPECIAL_THRESHOLDS), source.dtype)
    compiled(_choose_thresholds, 1, checked=False)[height](sample, thresholds, ranking)
    labels = call.empty(source.shape, np.dtype(np.uint8))
    compiled(_label, checked=False)[source.shape](source, thresholds, labels, ranking)
    counts = call.empty((*thresholds.shape, chunks), position_dtype(source.size))
    compiled(_count, 1, 1, checked=False)[height, chunks](labels, counts)
    ends = running_totals(call, counts.reshape(1, 1, -1), Fold(operator.add, counts.dtype)).reshape(counts.shape)
    compiled(_move, 1, 1, checked=False)[height, chunks](source, labels, counts, ends, target.reshape(-1))
    return ends.reshape(-1, chunks)


def _mark_ends(ends: Any, length: int) -> None:
    ends[ab.index(), 0] = (ab.index() + 1) * length


def _take_sample(source: Any, sample: Any) -> None:
    """One element of each stretch of the row, from a place that is scrambled so that no period in the data fools it."""
    row, number = ab.index()
    stretch, scrambled = source.shape[1] // sample.shape[1], np.uint32(number) * np.uint32(0x9E3779B9)
    scrambled = (scrambled ^ scrambled >> 15) * np.uint32(0x85EBCA6B)
    sample[row, number] = source[row, number * stretch + (int(scrambled >> 8) * stretch >> 24)]


def _choose_thresholds(sample: Any, thresholds: Any, ranking: ab.Const[Ranking]) -> None:
    """Write how many thresholds a row has, and then those. They are the ranks that begin buckets, in any order."""
    sorted_row, chosen, count = sample[ab.index()], thresholds[ab.index()], 0
    if ranking.dtype.kind == "f":
        chosen[1], chosen[2], chosen[3], count = 0, 1, ranking.of_nan(), _SPECIAL_THRESHOLDS
    for at in range(_SAMPLES_PER_BUCKET, len(sorted_row), _SAMPLES_PER_BUCKET):
        rank, before = ranking.rank(sorted_row[at]), ranking.rank(sorted_row[at - _SAMPLES_PER_BUCKET])
        if rank == before and rank < np.iinfo(rank.dtype).max:
            rank += 1
        if count == 0 or rank != chosen[count]:
            count += 1
            chosen[count] = rank
    chosen[0] = count


def _label(source: Any, thresholds: Any, labels: Any, ranking: ab.Const[Ranking]) -> None:
    row, at = ab.index()
    rank, bucket = ranking.rank(source[row, at]), source.dtype.type(0)
    for number in range(thresholds[row, 0]):
        bucket += rank >= thresholds[row, number + 1]
    labels[row, at] = bucket


def _count(labels: Any, counts: Any) -> None:
    row, chunk = ab.index()
    start, stop = chunk_bounds(chunk, _CHUNK, labels.shape[1])
    seen = ab.private((256, _TALLIES), np.int32)
    seen[: counts.shape[1]] = 0
    for turn in range((stop - start) // _TALLIES):
        for tally in range(_TALLIES):
            seen[labels[row, start + turn * _TALLIES + tally], tally] += 1
    for at in range(stop - (stop - start) % _TALLIES, stop):
        seen[labels[row, at], 0] += 1
    for bucket in range(counts.shape[1]):
        counts[row, bucket, chunk] = seen[bucket].sum()


def _move(source: Any, labels: Any, counts: Any, ends: Any, target: Any) -> None:
    row, chunk = ab.index()
    start, stop = chunk_bounds(chunk, _CHUNK, labels.shape[1])
    places = ab.private(256, np.uint32 if counts.dtype.itemsize == 4 else np.uint64)
    for bucket in range(counts.shape[1]):
        places[bucket] = ends[row, bucket, chunk] - counts[row, bucket, chunk]
    for at in range(start, stop):
        bucket = labels[row, at]
        place = places[bucket]
        places[bucket] = place + 1
        target[place] = source[row, at]


def _first_from(keys: Any, rank: Any, ranking: Ranking) -> int:
    """The first place in a sorted row that has this rank or a greater, or else its length."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ranking.rank(keys[middle]) < rank else (low, middle)
    return low


def _restore_ties(source: Any, target: Any, ranking: ab.Const[Ranking]) -> None:
    """Give a sorted row's zeros and NaNs the bits that they had, in the order that they had."""
    given, keys = source[ab.index()], target[ab.index()]
    zero, end_of_zeros, nan = [_first_from(keys, rank, ranking) for rank in (0, 1, ranking.of_nan())]
    for at in range(len(given) if zero < end_of_zeros or nan < len(keys) else 0):
        bits = given[at]
        # The limits matter only if another thread changes host data meanwhile.
        if bits == np.iinfo(bits.dtype).min and zero < end_of_zeros:
            keys[zero] = bits
        elif bits & np.iinfo(bits.dtype).max >= ranking.of_nan() and nan < len(keys):
            keys[nan] = bits
            nan += 1
        zero += bits & np.iinfo(bits.dtype).max == 0
