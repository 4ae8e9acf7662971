"""Stages that read the neighbours of an element, with each way of meeting a border."""

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix
from anabranch_conformance.programs.stages.declaring import GATHER, SET, stage


def clamp(i, n):
    return min(max(i, 0), n - 1)


def mirror(i, n):
    if i < 0:
        return -i
    return 2 * n - 2 - i if i >= n else i


@stage("n", x=GATHER, k="among(-9, 9)")
def clamped(x, out, k):
    i = ab.index()
    out[i] = mix(x[clamp(i + k, len(x))], x[i])


@stage("n", "n - 2", needs="n > 2", x=GATHER)
def valid(x, out):
    i = ab.index()
    out[i] = mix(mix(x[i], x[i + 1]), x[i + 2])


@stage("n", "n - k", k="among(0, min(n - 1, 5))", x=GATHER)
def shifted(x, out, k):
    i = ab.index()
    out[i] = mix(x[i + k], 1)


@stage("n", x=GATHER, out=SET(at="a[1:-1]"), needs="n > 2")
def interior(x, out):
    i = ab.index()
    if 0 < i < len(x) - 1:
        out[i] = mix(x[i - 1], x[i + 1])


@stage("n", x=GATHER)
def periodic(x, out):
    i = ab.index()
    out[i] = mix(x[(i - 1) % len(x)], x[(i + 1) % len(x)])


@stage("n", x=GATHER, k="among(1, min(n, 3))")
def wrapping(x, out, k):
    i = ab.index()
    out[i] = mix(x[i - k], x[i])


@stage("n", x=GATHER, k="among(1, 6)")
def window(x, out, k):
    i = ab.index()
    total = mix(x[i], 0)
    for j in range(max(i - k, 0), min(i + k + 1, len(x))):
        total = mix(total, x[j])
    out[i] = total


@stage("n", x=GATHER)
def displaced(x, out):
    i = ab.index()
    out[i] = mix(x[clamp(i + digit(x[i]) - 4, len(x))], 2)


@stage("h w", x=GATHER)
def blur_across(x, out):
    row, column = ab.index()
    w = x.shape[1]
    out[row, column] = mix(mix(x[row, max(column - 1, 0)], x[row, column]), x[row, min(column + 1, w - 1)])


@stage("h w", x=GATHER)
def blur_down(x, out):
    row, column = ab.index()
    h = x.shape[0]
    out[row, column] = mix(mix(x[max(row - 1, 0), column], x[row, column]), x[min(row + 1, h - 1), column])


@stage("h w", x=GATHER, down="among(-5, 5)", across="among(-2, 2)")
def clamped_2d(x, y, out, down, across):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[clamp(row + down, h), clamp(column + across, w)], y[row, column])


@stage("h w", "h - 2, w - 2", needs="min(s) > 2", x=GATHER)
def valid_2d(x, out):
    row, column = ab.index()
    total = mix(x[row, column], 0)
    for down in range(3):
        for across in range(3):
            total = mix(total, x[row + down, column + across])
    out[row, column] = total


@stage("h w", "h - 2, w - 2", needs="min(s) > 2", x=GATHER, out=SET("s", at="a[1:-1, 1:-1]"))
def into_the_interior(x, out):
    row, column = ab.index()
    out[row + 1, column + 1] = mix(mix(x[row, column + 1], x[row + 2, column + 1]), x[row + 1, column])


@stage("h w", needs="min(s) > 2", x=GATHER, out=SET(at="a[1:-1, 1:-1]"))
def interior_2d(x, out):
    row, column = ab.index()
    h, w = x.shape
    if row == 0 or column == 0 or row == h - 1 or column == w - 1:
        return
    out[row, column] = mix(mix(x[row - 1, column], x[row + 1, column]), mix(x[row, column - 1], x[row, column + 1]))


@stage("h w", x=GATHER)
def guarded(x, out):
    row, column = ab.index()
    h, w = x.shape
    if 1 <= row < h - 1 and 1 <= column < w - 1:
        out[row, column] = mix(x[row - 1, column + 1], x[row + 1, column - 1])
    else:
        out[row, column] = x[row, column]


@stage("h w", x=GATHER, k="among(1, 3)")
def zero_padded(x, out, k):
    row, column = ab.index()
    total = mix(x[row, column], 0)
    for down in range(-k, k + 1):
        if 0 <= row + down < len(x):
            total = mix(total, x[row + down, column])
    out[row, column] = total


@stage("h w", needs="min(s) > 2", x=GATHER)
def mirrored(x, out):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[mirror(row - 2, h), column], x[mirror(row + 2, h), mirror(column + 1, w)])


@stage("h w", x=GATHER)
def periodic_2d(x, out):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[(row + 1) % h, column], x[(row - 1) % h, (column + 1) % w])


@stage("h w", x=GATHER)
def wrapping_2d(x, out):
    row, column = ab.index()
    out[row, column] = mix(x[row - 1, column], x[row, column - 1])


@stage("h w", x=GATHER)
def displaced_2d(x, out):
    row, column = ab.index()
    out[row, column] = mix(x[clamp(row + digit(x[row, column]) - 3, len(x)), column], 3)


@stage("h w", x=GATHER, y=GATHER)
def gradients(x, y, out, other):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[min(row + 1, h - 1), column], y[row, column])
    other[row, column] = mix(x[row, min(column + 1, w - 1)], y[max(row - 2, 0), column])


@stage("h w", x=GATHER)
def relax(x, acc):
    row, column = ab.index()
    acc[row, column] = mix(acc[row, column], mix(x[max(row - 1, 0), column], x[min(row + 1, len(x) - 1), column]))


@stage("h w", "h", x=GATHER, out=SET("s"))
def blur_by_rows(x, out):
    row = ab.index()
    for column in range(x.shape[1]):
        out[row, column] = mix(x[max(row - 1, 0), column], x[row, max(column - 1, 0)])


@stage("d h w", x=GATHER)
def blur_3d(x, out):
    plane, row, column = ab.index()
    d, h, _ = x.shape
    above, below = x[max(plane - 1, 0), row, column], x[min(plane + 1, d - 1), min(row + 1, h - 1), column]
    out[plane, row, column] = mix(above, below)


@stage("d h w", "h, w", needs="d < 9", x=GATHER, out=SET("s", at="a.transpose(1, 2, 0)"))
def blur_each_plane(x, out):
    row, column = ab.index()
    for plane in range(len(x)):
        out[plane, row, column] = mix(x[plane, max(row - 1, 0), column], x[plane - 1, row, column])


@stage("n", "h, w", w="divisor(n)", h="n // w", x=GATHER, out=SET("n", at="a.reshape(-1, w)"))
def flat_blur(x, out, h, w):
    row, column = ab.index()
    out[row * w + column] = mix(x[max(row - 1, 0) * w + column], x[min(row + 1, h - 1) * w + min(column + 1, w - 1)])


@stage("h w", "h * w", x=GATHER, out=SET("s", at=None))
def blur_by_flat_items(x, out):
    row, column = divmod(ab.index(), x.shape[1])
    out[row, column] = mix(x[max(row - 1, 0), column], x[row, column])
