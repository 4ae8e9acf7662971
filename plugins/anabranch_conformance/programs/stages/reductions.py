"""Stages that combine many elements: in loops, by atomics, and in groups."""

import numpy as np

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix, tamed
from anabranch_conformance.programs.stages.declaring import ATOMIC, GATHER, SCATTER, SET, UPDATE, Use, stage

FLAG = Use("may set", "1", at=None)


@stage("h w", "h")
def sum_rows(x, out):
    i = ab.index()
    total = 0
    for k in range(x.shape[1]):
        total += x[i, k]
    out[i] = tamed(total)


@stage("h w", "w", x=GATHER)
def fold_columns(x, out):
    i = ab.index()
    total = mix(x[0, i], 0)
    for k in range(1, len(x)):
        total = mix(total, x[k, i])
    out[i] = total


@stage("h w", "h", out=SET("s"))
def normalise_rows(x, out):
    i = ab.index()
    total = tamed(x[i].sum())
    for k in range(x.shape[1]):
        out[i, k] = mix(x[i, k], total)


@stage("h w", "h")
def fold_in_memory(x, out):
    i = ab.index()
    out[i] = 0
    for k in range(x.shape[1]):
        out[i] = mix(out[i], x[i, k])


@stage("h w c", "h, w")
def sum_last_axis(x, out):
    out[ab.index()] = tamed(np.sum(x[ab.index()]))


@stage("h w", "h, m", needs="w < 300", m="extent()", x=GATHER, y=GATHER("w, m"))
def product(x, y, out):
    row, column = ab.index()
    total = 0
    for k in range(x.shape[1]):
        total += x[row, k] * y[k, column]
    out[row, column] = tamed(total)


@stage("n", "1", x=GATHER, out=SCATTER("()"))
def fold_in_one_item(x, out):
    total = mix(x[0], 0)
    for k in range(1, len(x)):
        total = mix(total, x[k])
    out[()] = total


@stage("", "1", x=GATHER, y=GATHER("()"), out=SCATTER("()"))
def combine_numbers(x, y, out):
    out[()] = mix(x[()], y[()])


@stage("", "n", n="extent()", x=GATHER)
def broadcast_a_number(x, y, out):
    i = ab.index()
    out[i] = mix(y[i], x[()])


@stage("", "1", acc=UPDATE(at=None, dtypes=("int32",)))
def tick(acc):
    acc[()] += 1


@stage(total=ATOMIC("1"))
def add_up(x, total):
    total[0] += digit(x[ab.index()])


@stage(total=ATOMIC("()"))
def add_up_and_store(x, total, out):
    i = ab.index()
    out[i] = mix(x[i], 1)
    total[()] += digit(out[i])


@stage(needs="size < 2**20", total=ATOMIC("()", dtypes=(), made_by='ab.zeros((), "float32")'))
def add_up_floats(x, total):
    """Its sums are whole numbers, so their order does not matter."""
    total[()] += np.float32(digit(x[ab.index()]) - 3)


@stage(total=ATOMIC("1"))
def greatest(x, total):
    total[0] = max(total[0], total.dtype.type(digit(x[ab.index()]) * 0x0FFF_FFFF))


@stage(total=ATOMIC("1"))
def toggle(x, total):
    ab.atomic_xor(total, 0, digit(x[ab.index()]) * 77)


@stage(total=ATOMIC("8"))
def histogram(x, total):
    ab.atomic_add(total, digit(x[ab.index()]), 1)


@stage("h w", total=ATOMIC("h"))
def add_up_each_row(x, total):
    row, column = ab.index()
    ab.atomic_add(total, row, digit(x[row, column]))


@stage("h w", total=ATOMIC("w"))
def add_up_each_column(x, total):
    row, column = ab.index()
    ab.atomic_add(total, column, digit(x[row, column]))


@stage(acc=UPDATE(dtypes=("int32",)))
def use_old_values(x, acc, out):
    i = ab.index()
    out[i] = ab.atomic_add(acc, i, digit(x[i]))


@stage(total=ATOMIC("1"), counter=ATOMIC("1", made_by='ab.zeros(1, "int32")'))
def take_tickets(x, out, total, counter):
    """Any item may get any ticket, but each is given once."""
    out[ab.index()] = mix(x[ab.index()], 2)
    total[0] += int(ab.atomic_add(counter, 0, 1))


@stage(found=FLAG)
def raise_a_flag(x, found):
    if digit(x[ab.index()]) == 5:
        found[0] = 1


@stage("n", "-(-n // 8) * 8", x=GATHER, out=SCATTER("n"), options={"group": 8})
def through_shared_memory(x, out):
    i, place = ab.index(), ab.local_index()
    tile = ab.shared(8, np.int32)
    tile[place] = digit(x[min(i, len(x) - 1)])
    ab.barrier()
    if i < len(x):
        out[i] = mix(x[i], tile[7 - place])


@stage("n", "-(-n // 4) * 4", x=GATHER, out=SCATTER("-(-n // 4)"), options={"group": 4})
def sum_groups(x, out):
    i = ab.index()
    part = ab.group_sum(digit(x[i]) if i < len(x) else 0)
    if ab.local_index() == 0:
        out[ab.group_index()] = part


@stage("n", needs="n % 4 == 0", options={"group": 4})
def scan_groups(x, out):
    i = ab.index()
    out[i] = mix(x[i], ab.group_cumsum(digit(x[i])))


@stage("h w", needs="h % 2 == w % 2 == 0", options={"group": (2, 2)})
def use_local_indices(x, out):
    row, column = ab.local_index()
    out[ab.index()] = mix(x[ab.index()], 2 * row + column + ab.group_index()[0])


@stage("h w", needs="h % 2 == w % 2 == 0", options={"group": (2, 2)})
def sum_squares(x, out):
    i = ab.index()
    out[i] = mix(x[i], ab.group_sum(digit(x[i])))
