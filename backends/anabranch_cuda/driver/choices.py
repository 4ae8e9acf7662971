"""Decides on the host, for each launch of a generated kernel, which entry runs and where its pointers point."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cuda.binary import CudaBinary
from anabranch_cuda.driver.launch_shapes import LaunchShapes

_MOST_CACHED = 256
_WARP = 32


class Function(NamedTuple):
    """An entry that is loaded."""

    handle: int
    shapes: LaunchShapes
    shared_bytes: int


class Choice(NamedTuple):
    """All that follows from a launch's deciding fields."""

    shifts: Sequence[int]
    """The bytes to add to each slot's pointer, or nothing if all are 0."""
    function: Function
    if_aligned: Function | None
    """The function to run instead, if the pointers are aligned for it."""


class Choices(dict[tuple[int, ...], Choice]):
    """Maps the deciding fields of a launch to a choice. It is a dict, so that a repeat costs one look-up."""

    def __init__(self, compiled: CudaBinary, abi: ir.Abi, functions: Sequence[Function]) -> None:
        self._compiled, self._abi, self._functions = compiled, abi, functions
        self._test = None if compiled.test is None else codegen.LaunchTest(compiled.test)
        positions = itertools.count()
        codes = (
            code if code in "<x" or next(positions) in compiled.deciding else f"{struct.calcsize('<' + code)}x"
            for code in abi.params_format
        )
        self._layout = struct.Struct("".join(codes))
        self.key = self._layout.unpack
        """The function that reads the key from a parameter block."""

    def __missing__(self, key: tuple[int, ...]) -> Choice:
        compiled, fields = self._compiled, dict(zip(self._compiled.deciding, key, strict=True))
        shifts = [0] * len(self._abi.slots)
        for slot, field, nbytes in compiled.offsets:
            shifts[slot] = fields[field] * nbytes
        if self._test is not None and not self._test.passes(self._layout.pack(*key)):
            function, if_aligned = self._functions[-1], None
        else:
            first, row = compiled.entries[0], fields[self._abi.ndim - 1]
            function = self._functions[1 if first.masks else 0]
            # The thread at a row's ragged end runs its items one by one, which pays only if few threads do.
            ragged_row = _WARP * first.items_per_thread if row % first.items_per_thread else 0
            pays = row >= max(ragged_row, first.shortest_row)
            fits = first.masks and pays and not any(fields[field] % each for field, each in first.multiples)
            if_aligned = self._functions[0] if fits else None
        if len(self) >= _MOST_CACHED:
            self.clear()
        self[key] = choice = Choice(shifts if any(shifts) else (), function, if_aligned)
        return choice
