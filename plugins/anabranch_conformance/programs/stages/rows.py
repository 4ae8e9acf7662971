"""Stages in which each item has several elements: a row, or the channels of a pixel."""

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix
from anabranch_conformance.programs.stages.declaring import GATHER, MAY_SET, READ, SET, UPDATE, stage


@stage("h w", "h", out=SET("s"), y=READ("s"))
def whole_rows(x, y, out):
    i = ab.index()
    for k in range(x.shape[1]):
        out[i, k] = mix(x[i, k], y[i, k])


@stage("h w", "h", out=SET("s"))
def assign_rows(x, out):
    i = ab.index()
    out[i] = x[i] * 3


@stage("h w", "h", out=SET("s"))
def reverse_rows(x, out):
    i = ab.index()
    for k in range(x.shape[1]):
        out[i, k] = mix(x[i, -1 - k], k)


@stage("h w", "h")
def scan_rows(acc):
    i = ab.index()
    for k in range(1, acc.shape[1]):
        acc[i, k] = mix(acc[i, k], acc[i, k - 1])


@stage("h w", "h", k="among(0, w)", out=SET("s", at="a[:, :k]"))
def front_of_rows(x, out, k):
    i = ab.index()
    for column in range(k):
        out[i, column] = mix(x[i, column], 2)


@stage("h w", "h", out=SET("s", at="a[:, ::-2]"))
def every_other_column(x, out):
    i = ab.index()
    for k in range(x.shape[1] - 1, -1, -2):
        out[i, k] = mix(x[i, k], 5)


@stage("h w", "h", out=MAY_SET("s"))
def ragged_rows(x, out):
    i = ab.index()
    for k in range(min(i + 1, x.shape[1])):
        out[i, k] = mix(x[i, k], 6)


@stage("h w", "h", out=MAY_SET("s"))
def rows_until(x, out):
    i = ab.index()
    for k in range(x.shape[1]):
        if digit(x[i, k]) == 7:
            break
        out[i, k] = x[i, k]


@stage("h w", out=SET("h, w, 3"))
def to_channels(x, out):
    row, column = ab.index()
    for c in range(3):
        out[row, column, c] = mix(x[row, column], c)


@stage("h w", out=SET("h, w, 3", at="a[:, :, ::2]"))
def to_two_channels(x, out):
    row, column = ab.index()
    out[row, column, 0] = x[row, column]
    out[row, column, 2] = mix(x[row, column], 1)


@stage("h w c", y=GATHER("h, w"))
def weigh_channels(x, y, out):
    row, column, c = ab.index()
    out[row, column, c] = mix(x[row, column, c], y[row, column])


@stage("h w", "h, w, 3", x=GATHER)
def spread_over_channels(x, y, out):
    row, column, c = ab.index()
    out[row, column, c] = mix(y[row, column, c], mix(x[row, column], c))


@stage("h w c", x=GATHER)
def rotate_channels(x, out):
    row, column, c = ab.index()
    out[row, column, c] = mix(x[row, column, (c + 1) % x.shape[2]], x[row, column, 0])


@stage("h w c", "h, w", needs="c > 1")
def from_channels(x, out):
    row, column = ab.index()
    out[row, column] = mix(x[row, column, 0], x[row, column, -1])


@stage("h w c", "h, w", needs="c > 1", acc=UPDATE("s"))
def swap_channels(x, acc):
    row, column = ab.index()
    acc[row, column, 0] = mix(acc[row, column, 1], x[row, column, 0])
    acc[row, column, 1] = x[row, column, 1]
