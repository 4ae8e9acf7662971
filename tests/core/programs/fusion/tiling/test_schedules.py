"""Plans for random chains of stencils, followed row by row on a model of memory, give what the chain gives in order."""

import functools
import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest

from anabranch.programs.fusion import rules
from anabranch.programs.fusion.tiling.footprints import Accesses, Footprint
from anabranch.programs.fusion.tiling.grouping import Member, Planner
from anabranch.programs.fusion.tiling.placement import Version

ROW_BYTES = 96
ROWS = (24, 24, 24, 24, 12, 12)
"""The height of each array. A row is one cell of the model."""


class Stage(NamedTuple):
    """Each unit reads some rows of some arrays, and writes its own row of others."""

    units: int
    reads: dict[int, list[list[int]]]
    writes: list[int]
    skips_border: bool = False

    @property
    def arrays(self):
        return list(dict.fromkeys([*self.reads, *self.writes]))

    def written(self, unit):
        return [] if self.skips_border and unit in (0, self.units - 1) else [unit]

    def footprint(self):
        own = [self.written(unit) for unit in range(self.units)]
        uses = [*((at, False, rows) for at, rows in self.reads.items()), *((at, True, own) for at in self.writes)]
        accesses = []
        for array, writes, rows in uses:
            piece, row = np.array([(unit, row) for unit, each in enumerate(rows) for row in each]).T
            accesses.append(Accesses(self.arrays.index(array), writes, piece, row * ROW_BYTES, (row + 1) * ROW_BYTES))
        return Footprint(np.arange(self.units + 1), accesses)

    def run(self, number, unit, place):
        """`place` gives the dict and the key of a row of an array."""
        cells = [place(array, row, False) for array, rows in self.reads.items() for row in rows[unit]]
        value = hash((number, unit, *(memory.get(key, "unset") for memory, key in cells)))
        for memory, key in (place(array, row, True) for array in self.writes for row in self.written(unit)):
            memory[key] = value


def random_stage(rng):
    target = rng.randrange(len(ROWS))
    units, reads = ROWS[target], {}
    writes = list({target, rng.choice([at for at, rows in enumerate(ROWS) if rows == units] + [target] * 12)})
    for source in rng.sample(range(len(ROWS)), rng.choice([0, 1, 1, 1, 2])):
        height, edge = ROWS[source], rng.choice(["clamp"] * 6 + ["wrap", "wrap", "flip"])
        taps = [0] if source in writes else rng.sample(range(-2, 3), rng.randint(1, 3))
        rows = [[unit * height // units + tap for tap in taps] for unit in range(units)]
        fit = (lambda row, h=height: row % h) if edge == "wrap" else (lambda row, h=height: min(max(row, 0), h - 1))
        reads[source] = [sorted(set(map(fit, each))) for each in rows][:: -1 if edge == "flip" and taps != [0] else 1]
    return Stage(units, reads, writes, rng.random() < 0.15)


def members_of(stages, held):
    live, members = set(held), []
    for stage in reversed(stages):
        dead = frozenset(stage.arrays) - live
        live = live - set([] if stage.skips_border else stage.writes) | stage.reads.keys()
        born = frozenset(stage.arrays) - live
        members.append(Member(stage.footprint(), tuple(stage.arrays), born, dead, 1e-3, False))
    return members


def follow(rows, plan, stages, memory):
    """Runs one task, and returns the cells of real memory that it uses, each with whether it is written."""
    scratch, origins, uses = {}, {}, set()

    def place(number, array, row, writes):
        where = plan.memories[number][stages[number].arrays.index(array)]
        if isinstance(where, Version):
            assert 0 <= origins[where] + row * ROW_BYTES <= plan.scratch_bytes - ROW_BYTES
            return scratch, origins[where] + row * ROW_BYTES
        uses.add(((array, row), writes))
        return memory, (array, row)

    for kind, one, other, nbytes in rows.tolist():
        if kind == -1:
            origins[plan.windows[one]] = other
        elif kind == -2:
            assert 0 <= min(one, other) <= max(one, other) <= plan.scratch_bytes - nbytes
            scratch.update({one + at: scratch.get(other + at) for at in range(0, nbytes, 32)})
        else:
            for unit in range(one, other):
                stages[kind].run(kind, unit, functools.partial(place, kind))
    return uses


def check(seed):
    """Plans and follows one random chain, and returns its plan."""
    rng = random.Random(seed)
    stages, held = [random_stage(rng) for _ in range(rng.randint(2, 7))], rng.sample(range(len(ROWS)), 2)
    members = members_of(stages, held)
    plan = Planner(2, 1 << 20, is_eager=True).in_tiles(lambda at: members[at] if at < len(members) else None)
    if plan is not None:
        assert len(plan.memories) == len(stages)
        memory = {(array, row): (array, row) for array, rows in enumerate(ROWS) for row in range(rows)}
        expected = dict(memory)
        for number, stage in enumerate(stages):
            for unit in range(stage.units):
                stage.run(number, unit, lambda array, row, _: (expected, (array, row)))
        for tasks in plan.phases:
            for one, other in itertools.permutations([follow(rows, plan, stages, memory) for rows in tasks], 2):
                assert {cell for cell, writes in one if writes}.isdisjoint(cell for cell, _ in other)
        assert [cell for cell in memory if cell[0] in held and memory[cell] != expected[cell]] == []
    return plan


def test_random_chains_give_the_results_of_running_in_order():
    plans = [plan for seed in range(250) if (plan := check(seed))]
    assert {len(plan.phases) for plan in plans} == {1, 2, 3}
    assert sum(any((rows[:, 0] == -2).any() for rows in plan.phases[-1]) for plan in plans) > 20


@pytest.mark.parametrize("rule", ["reads", "overwrites", "seams", "repeats", "halos", "births", "deaths"])
def test_each_rule_is_needed(rule, monkeypatch):
    assert f"tile-{rule}" in rules.RULES
    monkeypatch.setattr(rules, "switched_off", {f"tile-{rule}"})
    with pytest.raises(AssertionError):
        list(map(check, range(250)))
