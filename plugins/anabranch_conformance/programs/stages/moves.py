"""Stages that take elements to other places: resampling, transposes, broadcasts, gathers and scatters."""

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix
from anabranch_conformance.programs.stages.declaring import GATHER, MAY_SET, READ, SCATTER, SET, UPDATE, stage

ORDER = "ab.asarray(permutation({n}))"


@stage("n", "n // 2", needs="n > 1", x=GATHER)
def halve(x, out):
    i = ab.index()
    out[i] = mix(x[2 * i], x[2 * i + 1])


@stage("n", "2 * n", x=GATHER)
def double(x, out):
    i = ab.index()
    out[i] = mix(x[i // 2], i & 1)


@stage("n", out=SET("2 * n", at="a.reshape(n, 2)"))
def interleave(x, y, out):
    i = ab.index()
    out[2 * i] = x[i]
    out[2 * i + 1] = y[i]


@stage("n", k="among(0, 1)", out=SET("2 * n", at="a[k::2]"))
def spread(x, out, k):
    i = ab.index()
    out[2 * i + k] = mix(x[i], k)


@stage("n", k="among(0, 3)", out=SET("n + k", at="a[k:]"))
def store_shifted(x, out, k):
    i = ab.index()
    out[i + k] = mix(x[i], 1)


@stage("n", out=SET(at="a[::-1]"))
def store_reversed(x, out):
    i = ab.index()
    out[-1 - i] = mix(x[i], 2)


@stage("n", x=READ(at="a[::-1]"))
def load_reversed(x, out):
    i = ab.index()
    out[i] = mix(x[len(x) - 1 - i], 3)


@stage("n", out=SCATTER, k="among(0, n)")
def rotate(x, out, k):
    i = ab.index()
    out[(i + k) % len(out)] = mix(x[i], 4)


@stage("n", out=SCATTER)
def store_wrapping(x, out):
    i = ab.index()
    out[i - 1] = mix(x[i], 5)


@stage("n", order=READ(made_by=ORDER), out=SCATTER)
def scatter(x, order, out):
    i = ab.index()
    out[order[i]] = mix(x[i], 6)


@stage("n", x=GATHER, order=READ(made_by=ORDER))
def permute(x, order, out):
    i = ab.index()
    out[i] = x[order[i]]


@stage("n", x=GATHER)
def gather(x, y, out):
    i = ab.index()
    out[i] = x[(digit(y[i]) * 7 + 3 * i) % len(x)]


@stage("n", out=MAY_SET("2 * n", at="a.reshape(n, 2)"))
def store_either(x, out):
    i = ab.index()
    out[2 * i + digit(x[i]) % 2] = x[i]


@stage("n", x=GATHER, k="among(-n, n - 1)")
def less_one_element(x, out, k):
    i = ab.index()
    out[i] = mix(x[i], x[k])


@stage("n", "n, m", m="extent()", x=GATHER, y=GATHER("m"))
def outer(x, y, out):
    row, column = ab.index()
    out[row, column] = mix(x[row], y[column])


@stage("n", "n // w, w", w="divisor(n)", x=READ(at="a.reshape(-1, w)"), out=SET("n", at="a.reshape(-1, w)"))
def flat(x, out, w):
    row, column = ab.index()
    out[row * w + column] = mix(x[row * w + column], column)


@stage("n", "n // w, w", w="divisor(n)", x=READ(at="a.reshape(-1, w)"), out=SET("n", at="a.reshape(w, -1).T"))
def flat_transpose(x, out, w):
    row, column = ab.index()
    out[column * (len(x) // w) + row] = mix(x[row * w + column], 7)


@stage("n", m="among(2, 3)", k="among(0, m - 1)", out=SET("m, n", at="a[k]"))
def into_a_row(x, out, k):
    i = ab.index()
    out[k, i] = mix(x[i], k)


@stage("h w", "w", k="among(0, h - 1)", x=READ(at="a[k]"))
def from_a_row(x, out, k):
    i = ab.index()
    out[i] = mix(x[k, i], k)


@stage("h w", "w", needs="h > 1", k="among(1, h - 1)", acc=UPDATE(at="a[k - 1 : k + 1].T"))
def next_row(acc, k):
    i = ab.index()
    acc[k, i] = mix(acc[k, i], acc[k - 1, i])


@stage("h w", "w", acc=UPDATE(at="a[:: max(h - 1, 1)].T"))
def wrap_the_border(acc):
    i = ab.index()
    acc[0, i] = mix(acc[-1, i], 1)


@stage("h w", "w, h", x=READ(at="a.T"))
def load_transposed(x, out):
    row, column = ab.index()
    out[row, column] = mix(x[column, row], 1)


@stage("h w", out=SET("w, h", at="a.T"))
def store_transposed(x, out):
    row, column = ab.index()
    out[column, row] = mix(x[row, column], 2)


@stage("h w", out=SET(at="a[::-1]"))
def flip(x, out):
    row, column = ab.index()
    out[len(out) - 1 - row, column] = mix(x[row, column], 3)


@stage("h w", "(h + 1) // 2, (w + 1) // 2", x=GATHER)
def downsample(x, out):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[2 * row, 2 * column], x[min(2 * row + 1, h - 1), min(2 * column + 1, w - 1)])


@stage("h w", "2 * h, 2 * w", x=GATHER)
def upsample(x, y, out):
    row, column = ab.index()
    out[row, column] = mix(
        mix(x[row // 2, column >> 1], x[min((row + 1) // 2, len(x) - 1), column // 2]), y[row, column]
    )


@stage("h w", "m, w", m="among(h // 2 + 1, 2 * h)", x=GATHER)
def resample(x, out):
    row, column = ab.index()
    place = max((row + 0.5) * (len(x) / len(out)) - 0.5, 0.0)
    above = min(int(place), len(x) - 1)
    out[row, column] = mix(x[above, column], x[min(above + 1, len(x) - 1), column])


@stage("n", x=GATHER, k="among(0, n.bit_length() - 1)")
def use_bits_of_the_index(x, out, k):
    i = ab.index()
    out[i] = mix(x[(i + 1) & ((1 << k) - 1)], x[min(i ^ (1 << k), len(x) - 1)])


@stage("h w", out=SET("2 * h, w", at="a.reshape(h, 2, w).transpose(0, 2, 1)"))
def store_two_rows(x, out):
    row, column = ab.index()
    out[2 * row, column] = x[row, column]
    out[2 * row + 1, column] = mix(x[row, column], 4)


@stage("h w", y=GATHER("h"))
def by_row(x, y, out):
    row, column = ab.index()
    out[row, column] = mix(x[row, column], y[row])


@stage("h w", y=GATHER("w"))
def by_column(x, y, out):
    row, column = ab.index()
    out[row, column] = mix(x[row, column], y[column])


@stage("h w", out=SET("h", at=None))
def store_once_a_row(x, out):
    row, column = ab.index()
    if column == 0:
        out[row] = mix(x[row, column], 5)


@stage("h w", out=SET("h", at=None))
def all_store_the_same(x, other, out):
    row, column = ab.index()
    other[row, column] = x[row, column]
    out[row] = row % 7
