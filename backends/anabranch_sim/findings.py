"""The wording of each mistake that the simulator reports."""

from __future__ import annotations

from typing import NamedTuple

from anabranch import spi
from anabranch.spi import ir

_VERBS = {ir.Load: "reads", ir.Store: "writes", ir.Atomic: "atomically updates"}


class ItemAccess(NamedTuple):
    """One item's execution of one access."""

    item: int | tuple[int, ...]
    group: int
    access: ir.Access

    @property
    def verb(self) -> str:
        return _VERBS[type(self.access)]

    @property
    def on_line(self) -> str:
        return f" on line {self.access.where.lineno}" if self.access.where else ""


class Element(NamedTuple):
    """An array's element as the kernel's source names it."""

    array: str
    indices: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.array}[{', '.join(map(str, self.indices)) or '()'}]"


def race(use: ItemAccess, other: ItemAccess, element: Element, grouped: bool) -> spi.Finding:
    """Returns the finding for two accesses that race. `grouped` says whether the kernel has groups."""
    note = "items run in any order, so the result is unspecified"
    hint = "give each item its own element, write to another array, or use an atomic such as ab.atomic_add"
    if use.group == other.group:
        note = "the two items are in one group, and there is no barrier between these accesses"
        hint = f"put ab.barrier() between them, or else {hint}"
    elif grouped:
        note = "the two items are in different groups, which no barrier can order"
    if ir.Atomic in (type(use.access), type(other.access)):
        hint = "make both accesses atomic (ab.atomic_add(a, i, 0) reads), or move the plain one to another launch"
    return spi.Finding(
        f"race on {element}: item {use.item} {use.verb} it{use.on_line}, "
        f"and item {other.item} {other.verb} it{other.on_line}",
        code="race",
        location=use.access.where,
        values=element.indices,
        related=((f"item {other.item} {other.verb} it here", other.access.where),),
        note=note,
        hint=hint,
    )


def unset_read(use: ItemAccess, element: Element) -> spi.Finding:
    """Returns the finding for a read of memory that nothing has written."""
    space = use.access.memory.space
    maker = "ab.empty" if space is ir.Space.GLOBAL else f"ab.{space}"
    return spi.Finding(
        f"item {use.item} {use.verb} {element}, which was never written",
        code="unset-read",
        location=use.access.where,
        values=element.indices,
        note=f"{maker} gives uninitialised memory, whose contents differ between devices and between runs",
        hint={
            ir.Space.GLOBAL: "fill the array first, or make it with ab.zeros",
            ir.Space.SHARED: "write the element first, with ab.barrier() in between if another item writes it",
            ir.Space.PRIVATE: "write the element first",
        }[space],
    )


def outside(use: ItemAccess, element: Element) -> spi.Finding:
    """Returns the finding for an access outside its buffer that no check caught."""
    return spi.Finding(
        f"item {use.item} {use.verb} {element}, which is out of range: it lies outside the array's memory",
        code="outside-memory",
        location=use.access.where,
        values=element.indices,
        note="nothing checks this index, so on another device it could crash or corrupt memory",
        hint="correct the index, or test it first",
    )


def divergence(item: int | tuple[int, ...], barrier: ir.Statement) -> spi.Finding:
    """Returns the finding for a barrier that only some items of a group reach."""
    return spi.Finding(
        f"item {item} reaches a barrier that others of its group do not",
        code="barrier-missed",
        location=barrier.where,
        hint="make all items of a group reach each barrier and group operation",
    )
