"""Histograms and other totals that atomics gather."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import BITS, T, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _samples(d: Draw) -> Inputs:
    return {
        "x": d.values(d.n),
        "low": d.number(0, 5),
        "bins": d.ints(0, 3, d.number(1, 12)),
        "outliers": d.ints(0, 3, 1),
    }


@algorithm(_samples)
def histogram(x, low, bins, outliers):
    v = x[ab.index()]
    if low <= v < low + 3 * len(bins):
        ab.atomic_add(bins, (v - low) // 3, 1)
    else:
        ab.atomic_add(outliers, 0, 1)


def _labels(d: Draw) -> Inputs:
    labels = d.array(d.random.integers(-1, 6, d.plane()))
    return {"labels": labels, "low": d.array(np.full((7, 2), d.most)), "high": d.ints(0, 0, 7, 2)}


@algorithm(_labels, items=FEW_ITEMS)
def bounding_boxes(labels, low, high):
    y, x = ab.index()
    label = labels[y, x]
    if not exists(label):
        return
    ab.atomic_min(low, (label, 0), y)
    ab.atomic_min(low, (label, 1), x)
    ab.atomic_max(high, (label, 0), y)
    ab.atomic_max(high, (label, 1), x)


def _sieve(d: Draw) -> Inputs:
    return {"composite": d.ints(0, 0, d.number(1, 6))}


@algorithm(_sieve)
def sieve_into_bits(composite):
    p = ab.index() + 2
    for multiple in range(p * p, BITS * len(composite), p):
        ab.atomic_or(composite, multiple // BITS, T(1) << (multiple % BITS))
