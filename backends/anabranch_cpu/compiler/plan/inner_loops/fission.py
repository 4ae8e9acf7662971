"""Splits an item's body into *stages*, where some of its loops are best as lanes, and others need the items as lanes.

A row's mean is a sum in order, so the lanes must be rows, while taking it from the row is best done along the row. A
block of items runs one stage and then the next, and keeps in the thread's memory what a later stage needs.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.slicing import inputs

LONGEST_BLOCK = 64
"""The most items of a step, and so of a block."""


class _Guard(NamedTuple):
    """A condition that all the rest of the body is under."""

    condition: ir.Value
    holds: bool


Part = ir.Statement | _Guard


def split_into_stages(
    b: codegen.Rewriter,
    body: ir.Region,
    place: Callable[[ir.Builder], ir.Value],
    kind: Callable[[ir.Statement], bool | None],
) -> list[ir.Region]:
    """Returns the bodies of the stages, or none if there would be only one. Their memory is added to that of `b`.

    A stage's statements all have one `kind`, or None. `place` builds the item's position in its block.
    """
    stages: list[list[Part]] = []
    pending: list[Part] = []
    last = None
    for part in _parts(body):
        pending.append(part)
        if not isinstance(part, _Guard) and (own := kind(part)) is not None:
            stages += [[]] * (own is not last)
            stages[-1], pending, last = stages[-1] + pending, [], own
    if len(stages) < 2:
        return []
    stages[-1] += pending
    return _Fission(b, body, place).build(stages)


def _parts(region: ir.Region) -> Iterator[Part]:
    last = region.statements[-1] if region.statements else None
    if isinstance(last, ir.If) and not last.results and not all(side.statements for side in last.regions):
        holds = bool(last.then.statements)
        yield from region.statements[:-1]
        yield _Guard(last.condition, holds)
        yield from _parts(last.then if holds else last.otherwise)
    else:
        yield from region.statements


class _Fission:
    """Builds the stages. Each marks the items that get to its end, and the next runs only those."""

    def __init__(self, b: codegen.Rewriter, body: ir.Region, place: Callable[[ir.Builder], ir.Value]) -> None:
        self._b = b
        self._effects = body.effects()
        self._place = place
        self._definers: dict[ir.Value, tuple[codegen.Rewriter, ir.Value]] = {}
        """The builder of the stage that has each value, and the item's place there."""
        self._spills: dict[ir.Value, ir.Memory] = {}

    def build(self, stages: Sequence[Sequence[Part]]) -> list[ir.Region]:
        marks = [None, *(self._allocate(ir.Type.I32) for _ in stages[1:]), None]
        return [self._stage(parts, *ends) for parts, ends in zip(stages, itertools.pairwise(marks), strict=True)]

    def _allocate(self, type: ir.Type) -> ir.Memory:
        return self._b.allocate(ir.Space.SHARED, type, LONGEST_BLOCK, "kept")

    def _stage(self, parts: Sequence[Part], entered: ir.Memory | None, passed: ir.Memory | None) -> ir.Region:
        stage = _Copier(self._b.kernel)
        body, place = stage.current, self._place(stage)
        if passed:
            stage.store(passed, place, 0)
        if entered:
            stage.enter(stage.ne(stage.load(entered, place), 0))
        for part in parts:
            for value in [part.condition] if isinstance(part, _Guard) else inputs(part):
                self._fetch(value, stage, place)
            if isinstance(part, _Guard):
                stage.enter(stage.get(part.condition) if part.holds else stage.not_(stage.get(part.condition)))
            else:
                stage.splice(ir.Region([part]))
        if passed:
            stage.store(passed, place, 1)
        for part in parts:
            self._definers.update(dict.fromkeys(() if isinstance(part, _Guard) else part.defines(), (stage, place)))
        return body

    def _fetch(self, value: ir.Value, stage: codegen.Rewriter, place: ir.Value) -> None:
        """Makes a value of an earlier stage available. Indices are computed again, so that their strides are known."""
        if value not in self._definers or value in stage.new:
            return
        is_unchanged = isinstance(value, ir.Load) and not self._effects.may_change(value.memory)
        if isinstance(value, ir.Statement) and (is_unchanged or (isinstance(value, ir.Op) and not value.type.is_float)):
            for arg in value.args:
                self._fetch(arg, stage, place)
            stage.splice(ir.Region([value]))
            return
        if value not in self._spills:
            definer, its_place = self._definers[value]
            self._spills[value] = self._allocate(value.type)
            definer.store(self._spills[value], its_place, definer.get(value))
        stage.new[value] = stage.claim(stage.load(self._spills[value], place), value.bounds)


class _Copier(codegen.Rewriter):
    """Builds one stage."""

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def enter(self, condition: ir.Value) -> None:
        """Puts all that is built from now on under a condition."""
        self.current = self.emit(ir.If(condition, ir.Region(), ir.Region())).then
