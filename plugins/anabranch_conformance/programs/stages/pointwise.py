"""Stages in which each item keeps to its own elements."""

import math

import numpy as np

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, is_whole, mix, tamed
from anabranch_conformance.programs.stages.declaring import CARRY, GATHER, MAY_SET, READ, SET, UPDATE, stage

TABLE = np.array([3, 1, 4, 15, 9, 26, 5, 35], np.int32)
WHOLE = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


@stage()
def identity(x, out):
    i = ab.index()
    out[i] = x[i]


@stage(k="among(0, 9)")
def offset(x, out, k):
    i = ab.index()
    out[i] = mix(x[i], k)


@stage()
def combine(x, y, out):
    i = ab.index()
    out[i] = mix(x[i], y[i])


@stage()
def multiply(x, y, out):
    """Its product must round before a later stage adds to it."""
    i = ab.index()
    out[i] = tamed(x[i]) * y[i]


@stage()
def add(x, y, out):
    i = ab.index()
    out[i] = x[i] + y[i]


@stage(factor="among(-9, 9) / 7")
def axpy(x, y, out, factor):
    i = ab.index()
    out[i] = mix(x[i], y[i]) if is_whole(x[i]) and is_whole(y[i]) else factor * tamed(x[i]) + y[i]


@stage()
def choose(x, y, z, out):
    i = ab.index()
    out[i] = y[i] if digit(x[i]) & 1 else z[i]


@stage()
def butterfly(x, y, out, other):
    i = ab.index()
    out[i] = mix(x[i], y[i])
    other[i] = mix(y[i], x[i])


@stage()
def accumulate(x, acc):
    i = ab.index()
    acc[i] = mix(acc[i], x[i])


@stage()
def accumulate_and_store(x, out, acc):
    i = ab.index()
    acc[i] = mix(acc[i], x[i])
    out[i] = acc[i]


@stage(acc=UPDATE(dtypes=("int32",)))
def add_atomically(x, acc):
    i = ab.index()
    ab.atomic_add(acc, i, digit(x[i]))


@stage()
def load_after_a_store(x, y, out):
    i = ab.index()
    out[i] = mix(y[i], 1)
    if digit(y[i]) > 1:
        out[i] = mix(out[i], x[i])


@stage()
def in_place(acc):
    i = ab.index()
    acc[i] = mix(acc[i], 3)


@stage()
def store_twice(x, out):
    i = ab.index()
    out[i] = x[i]
    if digit(out[i]) > 2:
        out[i] = mix(out[i], 1)


@stage()
def store_in_each_branch(x, out):
    i = ab.index()
    if digit(x[i]) < 3:
        out[i] = mix(x[i], 2)
    else:
        out[i] = x[i]


@stage(out=MAY_SET)
def store_some(x, out):
    i = ab.index()
    if digit(x[i]) & 1:
        out[i] = mix(x[i], 4)


@stage(other=MAY_SET)
def return_early(x, out, other):
    i = ab.index()
    out[i] = mix(x[i], 6)
    if digit(x[i]) < 4:
        return
    other[i] = x[i]


@stage(out=MAY_SET)
def store_in_a_loop(x, out):
    i = ab.index()
    for k in range(digit(x[i]) // 2):
        out[i] = mix(x[i], k)


@stage(k="among(1, 3)", out=MAY_SET)
def store_if_asked(x, out, k):
    i = ab.index()
    if k > 1:
        out[i] = mix(x[i], k)


@stage()
def iterate(x, out):
    i = ab.index()
    v, left = mix(x[i], 0), digit(x[i])
    while left > 0:
        v, left = mix(v, left), left - 2
    out[i] = v


@stage()
def look_up(x, out):
    i = ab.index()
    out[i] = mix(x[i], TABLE[digit(x[i])])


@stage()
def use_private(x, out):
    i = ab.index()
    counts = ab.private(8, np.int32)
    for k in range(8):
        counts[k] = k
    counts[digit(x[i])] += 9
    out[i] = mix(x[i], counts[3] + counts[digit(x[i]) // 2])


@stage()
def use_maths(x, out):
    i = ab.index()
    if is_whole(x[i]):
        out[i] = x[i] // 3 + x[i] % 7
    else:
        out[i] = math.sqrt(abs(x[i].real)) + 9 * math.exp(-abs(x[i].real) / 50)


@stage(y=GATHER("()"))
def scale(x, y, out):
    i = ab.index()
    out[i] = mix(x[i], y[()])


@stage(x=GATHER, k="among(0, 9)")
def generate(x, out, k):
    """It uses only the shape of its source."""
    out[ab.index()] = k + x.size % 5


@stage(x=READ(dtypes=WHOLE), options={"math": "fast"})
def under_fast_maths(x, out):
    """Its own result is exact, but its mode must not spread to the stages that it is merged with."""
    i = ab.index()
    out[i] = x[i] ^ (x[i] >> 2)


@stage(options={"math": "default"})
def under_default_maths(x, out):
    """The same, for floats."""
    i = ab.index()
    out[i] = x[i] * 2


@stage(options={"checked": False})
def unchecked(x, y, out):
    i = ab.index()
    out[i] = mix(y[i], x[i])


@stage(options={"float_type": np.float32})
def with_narrow_floats(x, out):
    i = ab.index()
    out[i] = mix(x[i], 7)


@stage(out=CARRY)
def latch(x, out, clock):
    i = ab.index()
    if clock[()] == 0:
        out[i] = x[i]


@stage(out=CARRY)
def running(x, out, clock):
    i = ab.index()
    out[i] = x[i] if clock[()] == 0 else mix(out[i], x[i])


@stage("n")
def use_index(x, out):
    i = ab.index()
    out[i] = mix(x[i], (i + ab.grid_size()) % 11 + int(ab.random.bits(1, i) & 3))


@stage("n", "n + 3", x=READ("n"), out=SET("n"))
def guard_the_end(x, out):
    i = ab.index()
    if i < len(out):
        out[i] = mix(x[i], 5)


@stage("n", k="among(0, n)", out=SET(at="a[:k]"))
def stop_at(x, out, k):
    i = ab.index()
    if i >= k:
        return
    out[i] = mix(x[i], 8)


@stage("h w")
def use_both_indices(x, out):
    row, column = ab.index()
    h, w = ab.grid_size()
    out[row][column] = mix(x[row, column], (3 * row + column + h + 2 * w) % 13)


@stage("h w", out=MAY_SET, k="among(0, 1)")
def chequer(x, out, k):
    row, column = ab.index()
    if (row + column) % 2 == k:
        out[row, column] = mix(x[row, column], 1)


@stage("h w", out=MAY_SET, k="among(-2, 2)")
def triangle(x, out, k):
    row, column = ab.index()
    if column <= row + k:
        out[row, column] = mix(x[row, column], 2)


@stage("h w", out=MAY_SET, k="among(0, h)")
def all_rows_but_one(x, out, k):
    row, column = ab.index()
    if row != k:
        out[row, column] = mix(x[row, column], 3)


@stage("h w", k="among(0, h)", out=SET(at="a[k:]"))
def from_a_row_on(x, out, k):
    row, column = ab.index()
    if row >= k:
        out[row, column] = mix(x[row, column], 4)
