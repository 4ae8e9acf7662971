"""Predicates for whether an item may be run again, as overlapping steps, speculation and branch compaction need."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.spi import ir


def is_idempotent(body: ir.Region) -> bool:
    """Whether an item that runs again only stores what it stored before."""
    effects = body.effects()
    return effects.writes is not None and not any(map(effects.may_read, _outside_item(effects.writes)))


def writes_outside_item(statement: ir.Statement) -> bool:
    """Whether a statement may write to memory that is not the item's private memory."""
    writes = ir.Region([statement]).effects().writes
    return writes is None or bool(_outside_item(writes))


def _outside_item(memories: Sequence[ir.Memory]) -> list[ir.Memory]:
    return [memory for memory in memories if memory.space is not ir.Space.PRIVATE]
