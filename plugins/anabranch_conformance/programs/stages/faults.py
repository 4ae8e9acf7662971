"""Stages in which one item, `item`, faults or skips its store: always, in one run, or once its input is changed."""

import anabranch as ab
from anabranch_conformance.programs.stages.arithmetic import digit, mix
from anabranch_conformance.programs.stages.declaring import ATOMIC, GATHER, READ, SET, Use, stage

ANY = "any_item()"
TRAP = READ(made_by='ab.zeros({s}, "int32")')
"""Zeros. The generator may store a 1 at `item`, before any run."""


@stage(item=ANY, when="among(0, 3)")
def fail_an_assertion(x, out, clock, item, when):
    i = ab.index()
    assert i != item or clock[()] != when, f"run {clock[()]} met {digit(x[i])}"
    out[i] = mix(x[i], 1)


@stage(item=ANY, when="among(0, 2)")
def raise_between_stores(x, out, other, clock, item, when):
    i = ab.index()
    out[i] = mix(x[i], 2)
    if i == item and clock[()] >= when:
        raise ValueError(f"{digit(x[i])} is too late in run {clock[()]}")
    other[i] = x[i]


@stage(item=ANY, trap=TRAP)
def divide(x, trap, out, item):
    i = ab.index()
    out[i] = mix(x[i], 9 // (1 - trap[i]))


@stage(item=ANY, trap=TRAP)
def divide_in_place(acc, trap, item):
    i = ab.index()
    acc[i] = mix(acc[i], 9 % (1 - trap[i]))


@stage(item=ANY, trap=TRAP)
def only_check(x, trap, item):
    i = ab.index()
    assert trap[i] == 0, f"it is {digit(x[i])}"


@stage(item=ANY, trap=TRAP, total=ATOMIC("1"))
def check_and_add_up(x, trap, total, item):
    i = ab.index()
    if trap[i]:
        raise KeyError("not counted")
    total[0] += digit(x[i])


@stage(item=ANY)
def skip_an_item(x, out, item):
    """It has no fault of its own, but sim finds that of a stage that reads what it left unset."""
    i = ab.index()
    if i != item:
        out[i] = mix(x[i], 3)


@stage("n", needs="n > 1", out=Use("race", at=None))
def race(x, out):
    i = ab.index()
    out[i] = x[i]
    if i == 1:
        out[0] = mix(out[0], 1)


@stage("n", x=GATHER, item="n - 1")
def load_past_the_end(x, out, item):
    i = ab.index()
    out[i] = mix(x[i], x[i + 1])


@stage("n", "n + 1", x=GATHER, out=SET("n"), item="n")
def one_item_too_many(x, out, item):
    i = ab.index()
    out[i] = mix(x[i], 4)


@stage("n", needs="n > 1", out=SET("n - 1"), item="n - 1")
def store_past_the_end(x, out, item):
    i = ab.index()
    out[i] = mix(x[i], 5)


@stage("n", x=GATHER, item=ANY, trap=TRAP)
def gather_astray(x, trap, out, item):
    i = ab.index()
    out[i] = x[i - 3 * len(x) * trap[i]]


@stage("h w", x=GATHER, item=ANY, trap=TRAP)
def stencil_astray(x, trap, out, item):
    row, column = ab.index()
    out[row, column] = mix(x[max(row - 1, 0), column], x[row + len(x) * trap[row, column], column])


@stage("h w", x=GATHER, item="h - 1, w - 1")
def miss_a_corner(x, out, item):
    row, column = ab.index()
    h, w = x.shape
    out[row, column] = mix(x[row, column], x[min(row + 1, h - 1), column + (row == h - 1 and column == w - 1)])


@stage("h w", "h", item=ANY, trap=READ(made_by='ab.zeros({h}, "int32")'), out=SET("s"))
def stop_in_a_row(x, trap, out, item):
    i = ab.index()
    for k in range(x.shape[1]):
        assert not trap[i] or 2 * k < x.shape[1] - 1
        out[i, k] = mix(x[i, k], k)
