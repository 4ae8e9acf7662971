"""Minimax polynomials by Remez's exchange on a fixed grid, with coefficients that a float can hold."""

from functools import reduce
from itertools import groupby

import mpmath
from mpmath import mp, mpf

POINTS = 400
PASSES = 30


def rounded(number, bits, rounding="n"):
    """`number` with a significand of `bits` bits. With `rounding="d"`, it moves towards zero."""
    return mpmath.fadd(number, 0, prec=bits, rounding=rounding)


def fit(function, weight, start, stop, count, bits):
    """`count` coefficients, lowest first, with the least peak of `weight * |polynomial - function|`; and the peak."""
    angles = [mp.pi * (index + mpf(0.5)) / POINTS for index in range(POINTS)]
    grid = [(start + stop) / mpf(2) - (stop - start) / mpf(2) * mp.cos(angle) for angle in angles]
    samples = [(x, function(x), abs(weight(x))) for x in grid]
    coefficients = _round_in_turn(_exchange(samples, count), samples, bits)
    return coefficients, max(map(abs, _errors(coefficients, samples)))


def _value(coefficients, x):
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _errors(coefficients, samples):
    return [weight * (_value(coefficients, x) - y) for x, y, weight in samples]


def _exchange(samples, count):
    nodes = [samples[(2 * index + 1) * len(samples) // (2 * count + 2)] for index in range(count + 1)]
    for _ in range(PASSES):
        rows = [
            [x**power for power in range(count)] + [(-1) ** index / weight]
            for index, (x, _, weight) in enumerate(nodes)
        ]
        *coefficients, _ = mp.lu_solve(rows, [y for _, y, _ in nodes])
        peaks = [samples[index] for index in _peaks(_errors(coefficients, samples), count + 1)]
        if peaks == nodes:
            return coefficients
        nodes = peaks
    raise ArithmeticError("the exchange did not settle")


def _peaks(errors, count):
    """The positions of `count` extremes that alternate in sign, the largest among them."""

    def size(index):
        return abs(errors[index])

    peaks = range(len(errors))
    while True:
        peaks = [max(run, key=size) for _, run in groupby(peaks, key=lambda index: errors[index] > 0)]
        if len(peaks) <= count:
            return peaks
        # Losing an inner peak merges its neighbours, so it takes two away.
        peaks.remove(min(peaks if len(peaks) > count + 1 else (peaks[0], peaks[-1]), key=size))


def _round_in_turn(coefficients, samples, bits):
    """Round from the lowest power up, letting the higher ones make good each change by least squares."""
    count = len(coefficients)
    moments = [mp.fsum(weight**2 * x**power for x, _, weight in samples) for power in range(2 * count)]
    for power in range(count):
        change = rounded(coefficients[power], bits) - coefficients[power]
        coefficients[power] = rounded(coefficients[power], bits)
        rest = range(power + 1, count)
        if rest:
            gram = [[moments[row + column] for column in rest] for row in rest]
            shifts = mp.lu_solve(gram, [-change * moments[row + power] for row in rest])
            for row, shift in zip(rest, shifts, strict=True):
                coefficients[row] += shift
    return coefficients
