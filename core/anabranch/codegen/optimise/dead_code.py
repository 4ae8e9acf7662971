"""Dead code elimination: removes what no side effect depends on."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from anabranch import ir

Node: TypeAlias = ir.Statement | ir.Value
T = TypeVar("T")

SMALL_SPACES = (ir.Space.CONSTANT, ir.Space.PRIVATE)
"""The spaces of tables and private arrays, which passes may replace by constants and values."""


def remove_dead_code(region: ir.Region) -> None:
    """Remove, in place, all that a region's side effects and yields do not need. A `While` loop always stays."""
    needs: dict[Node, list[Node]] = {}
    pending: list[Node] = [*region.yields]
    _collect(region, [], needs, pending)
    live: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += needs.get(node, ())
    _prune(region, live)


def without_unused_arrays(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel without the tables and private arrays that its body does not use."""
    effects = kernel.body.effects()
    used = (
        m for m in kernel.memories if m.space not in SMALL_SPACES or effects.may_read(m) or m in (effects.writes or ())
    )
    return dataclasses.replace(kernel, memories=tuple(used))


def _collect(region: ir.Region, parent: list[Node], needs: dict[Node, list[Node]], effects: list[Node]) -> None:
    """Record in `needs` what each statement and value depends on, and in `effects` the statements that must stay."""
    for statement in region.statements:
        if isinstance(statement, ir.Op):
            needs[statement] = [*parent, *statement.args]
            continue
        _, writes, synchronises, stops = statement.effects
        if writes != () or synchronises or stops or isinstance(statement, ir.While):
            effects.append(statement)
        if isinstance(statement, ir.Loop):
            needs[statement] = [*parent, *_loop_control(statement)]
            for carried, init, next_value, result in zip(
                statement.carried, statement.inits, statement.body.yields, statement.results, strict=True
            ):
                needs[carried] = [statement, init, next_value]
                needs[result] = [carried]
        elif isinstance(statement, ir.If):
            needs[statement] = [*parent, *statement.args]
        else:
            needs.update({value: [statement] for value in statement.defines()})
            needs[statement] = [*parent, *statement.uses()]
        if isinstance(statement, ir.If):
            for result, *sides in zip(
                statement.results, statement.then.yields, statement.otherwise.yields, strict=True
            ):
                needs[result] = [statement, *sides]
        for inner in statement.regions:
            _collect(inner, [statement], needs, effects)


def _loop_control(loop: ir.Loop) -> list[ir.Value]:
    """Return the values that decide a loop's trip count."""
    if isinstance(loop, ir.For):
        return [loop.start, loop.stop, *([loop.proceed] if loop.proceed else [])]
    return list(loop.regions[0].yields)


def _prune(region: ir.Region, live: set[Node]) -> None:
    """Remove the statements, results and carried variables that are not live."""
    region.statements = [statement for statement in region.statements if statement in live]
    for statement in region.statements:
        if not statement.regions:
            continue
        if isinstance(statement, ir.If):
            wanted = [result in live for result in statement.results]
            statement.results = _only(statement.results, wanted)
            for side in statement.regions:
                side.yields = _only(side.yields, wanted)
        elif isinstance(statement, ir.Loop):
            wanted = [carried in live for carried in statement.carried]
            statement.args = statement.args[: len(statement.args) - len(wanted)] + _only(statement.inits, wanted)
            statement.carried = _only(statement.carried, wanted)
            statement.results = _only(statement.results, wanted)
            statement.body.yields = _only(statement.body.yields, wanted)
        for inner in statement.regions:
            _prune(inner, live)


def _only(items: Sequence[T], wanted: Sequence[bool]) -> tuple[T, ...]:
    return tuple([item for item, keep in zip(items, wanted, strict=True) if keep])
