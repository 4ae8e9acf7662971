"""Marks on the lines of a kernel that is merged from several, by which a driver's finding tells which made it.

A finding gives nothing of the kernel back but its locations, and those must survive the IR's serialised forms. So the
mark is an ending on the name of the file.
"""

from __future__ import annotations

from anabranch.errors import Location
from anabranch.spi import Finding

_MARK = " <stage> "


def in_stage(where: Location | None, stage: int) -> Location:
    """The place of a statement, marked with the position of its launch among those that are merged."""
    where = _unmarked(where) or Location("", 0)
    return where._replace(filename=f"{where.filename}{_MARK}{stage}")


def stage_of(where: Location | None) -> int | None:
    return None if where is None or _MARK not in where.filename else int(where.filename.rpartition(_MARK)[2])


def without_marks(finding: Finding) -> Finding:
    related = tuple((caption, _unmarked(where)) for caption, where in finding.related)
    return finding._replace(location=_unmarked(finding.location), related=related)


def _unmarked(where: Location | None) -> Location | None:
    if where is None or _MARK not in where.filename:
        return where
    return where._replace(filename=where.filename.rpartition(_MARK)[0]) if where.lineno else None
