"""The race finder keeps three accesses for each element. It must agree with a model that keeps them all."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sim_rig import Rig

from anabranch import ir, spi
from anabranch.ir import Type

ITEMS, CELLS = 6, 2
SKIP = -1
accesses = st.tuples(
    st.sampled_from(["load", "load", "store", "atomic"]),
    st.dictionaries(st.integers(0, ITEMS - 1), st.integers(0, CELLS - 1), min_size=1, max_size=3),
)


def build(steps, group, alone):
    """Each step is a barrier, or an access by some of the items. Every store is of a different value."""
    b = ir.KernelBuilder("steps", 1, group=(group,))
    b.watch()
    x, (i,) = b.buffer("x", Type.I64), b.index
    if alone:
        b.if_(ir.Const(False, Type.BOOL), lambda: b.emit(ir.Breakpoint({}, [])) and None)
    for line, step in enumerate(steps, 1):
        b.where = spi.Location("steps.py", line)
        if step == "barrier":
            b.emit(ir.Barrier())
            continue
        kind, cells = step
        table = np.array([cells.get(item, SKIP) for item in range(ITEMS)], "<i8")
        cell = b.load(b.table(Type.I64, table.tobytes(), "cells"), i)
        with b.inside() as taken:
            if kind == "load":
                b.load(x, cell)
            elif kind == "store":
                b.store(x, cell, b.add(i, 100 * line))
            else:
                b.atomic("add", x, cell, 0)
        b.emit(ir.If(b.ne(cell, SKIP), taken, ir.Region()))
    return b.finish()


def races(steps, group):
    """The start of the message for every race, both ways round."""
    verbs = {"load": "reads", "store": "writes", "atomic": "atomically updates"}
    uses = [
        (cell, item, step[0], steps[:line].count("barrier"), line)
        for line, step in enumerate(steps, 1)
        if step != "barrier"
        for item, cell in step[1].items()
    ]
    return {
        f"race on x[{cell}]: item {a} {verbs[kind]} it on line {line}, and item {b} {verbs[kind2]} it on line {line2}"
        for (cell, a, kind, epoch, line), (cell2, b, kind2, epoch2, line2) in itertools.permutations(uses, 2)
        if cell == cell2
        and a != b
        and (kind != kind2 or kind == "store")
        and (a // group != b // group or epoch == epoch2)
    }


@settings(max_examples=600, deadline=None, database=None)
@given(
    steps=st.lists(st.one_of(st.just("barrier"), accesses), max_size=7),
    group=st.sampled_from([1, 2, 3, 6]),
    alone=st.booleans(),
    seed=st.integers(0, 9),
)
def test_a_race_is_reported_exactly_when_there_is_one(steps, group, alone, seed):
    rig = Rig(seed)
    finding = rig.finding(rig.run(build(steps, group, alone), (ITEMS,), np.zeros(CELLS, np.int64)))
    expected = races(steps, group)
    assert finding.message in expected if finding else not expected
