"""Turns the entries of a print log into text."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from anabranch.ir import Type, messages
from anabranch.ir.print_log import FIRST_ENTRY, NBYTES, Line

_HEADER = struct.Struct("<IQ")
_ENTRY_HEAD = struct.Struct("<II")

_numbers = itertools.count(1)
_keys: dict[tuple[Line, ...], int] = {}
_forms: dict[tuple[int, int], tuple[Line, np.dtype[Any]]] = {}
"""For a kernel's key and a position, the line and the layout of its values."""


def key_of(lines: tuple[Line, ...]) -> int:
    """The number by which a kernel with these lines marks its entries. It is passed to each launch."""
    key = _keys.setdefault(lines, next(_numbers))
    for position, line in enumerate(lines):
        # A bool is the low byte of its word.
        sizes = [4 if type is Type.BOOL else type.nbytes for type in line.types]
        *offsets, size = itertools.accumulate(sizes, initial=_ENTRY_HEAD.size)
        formats = [type.dtype.newbyteorder("<") for type in line.types]
        names = [str(offset) for offset in offsets]
        _forms[key, position] = (
            line,
            np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size}),
        )
    return key


def dropped(log: memoryview) -> int:
    """How many entries found no room."""
    count: int = _HEADER.unpack_from(log)[1]
    return count


def text(log: memoryview) -> str:
    """All that the log says. An item's pieces of a line are held back until the line, or the kernel's entries, end."""
    pieces = []
    for _, entries in itertools.groupby(_entries(log), lambda entry: entry[0]):
        unfinished: dict[tuple[np.generic, ...], str] = {}
        for _, item, piece in entries:
            if not item:
                pieces.append(piece)
                continue
            whole, newline, rest = (unfinished.pop(item, "") + piece).rpartition("\n")
            pieces.append(whole + newline)
            if rest:
                unfinished[item] = rest
        # Where entries were dropped, what is left may lack its end.
        pieces += () if dropped(log) else unfinished.values()
    return "".join(pieces)


def _entries(log: memoryview) -> Iterator[tuple[int, tuple[np.generic, ...], str]]:
    """Each entry's key, item and text."""
    at = 4 * FIRST_ENTRY
    end = min(at + 4 * _HEADER.unpack_from(log)[0], NBYTES)
    while at + _ENTRY_HEAD.size <= end and (head := _ENTRY_HEAD.unpack_from(log, at)) in _forms:
        line, layout = _forms[head]
        values = tuple(np.frombuffer(log, layout, 1, at)[0])
        yield head[0], values[: line.coordinates], messages.fill(line.template, values[line.coordinates :])[0]
        at += layout.itemsize
