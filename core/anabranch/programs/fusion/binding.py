"""Makes one stage of several: decides its buffers and parameters, and has its kernel spliced unless it is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from anabranch import ir
from anabranch.programs.fusion.memo import remembered
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import RECORDS
from anabranch.runtime.faults.stages import in_stage
from anabranch.runtime.scheduling.allocation import Allocation, Spans
from anabranch.runtime.scheduling.commands import KernelCode
from anabranch.transforms.splicing import InBuffer, Outline, Piece, Place, splice

_WIDE = 1 << 61


class Binder:
    """Gathers the buffers and the parameters of a new launch, as its pieces ask for them."""

    def __init__(self) -> None:
        self._slots: dict[Allocation, int] = {}
        self._elements: list[ir.Type] = []
        self._parameters: list[tuple[ir.Type, ir.Bounds | None]] = []
        self._values: list[Any] = []
        self._bases: dict[tuple[Allocation, int], int] = {}
        self._stages: list[Stage] = []

    def piece(self, stage: Stage, elsewhere: Mapping[int, Place], has_own_record: bool = False) -> Piece:
        """A stage as a piece. `elsewhere` has the place of each of its bases that is not to be in a buffer."""
        summary = stage.known
        self._stages.append(stage)
        places = [elsewhere[at] if at in elsewhere else self._in_buffer(stage, at) for at in range(len(summary.bases))]
        parameters = [self._field(stage, at) for at in summary.used_fields]
        record = self._field(stage, -1) if has_own_record else None
        return Piece(summary, tuple(places), tuple(parameters), record)

    def stage(
        self, pieces: Sequence[Piece], grid: tuple[int, ...], origins: tuple[int, ...], last: Stage | None
    ) -> Stage:
        """The launch of the pieces over a grid, with no summary. `last` is the last of its stages that may fault."""
        outline = Outline(tuple(pieces), grid, tuple(self._elements), tuple(self._parameters))
        slots, fields = tuple(self._slots), (*grid, *self._values)
        if last is not None:
            slots, fields = (*slots, RECORDS), (*fields, last.fields[-1])
        reads, writes = (self._spans([getattr(each, use) for each in self._stages]) for use in ("reads", "writes"))
        code = remembered(outline, lambda: _code_of(outline, tuple(self._bases.values())))
        return Stage(None, None, slots, fields, reads, writes, origins, code=code)

    def _in_buffer(self, stage: Stage, base: int) -> InBuffer:
        kernel, slot, value = stage.known.kernel, stage.known.bases[base].slot, stage.bases[base]
        allocation = stage.slots[slot]
        if allocation not in self._slots:
            self._slots[allocation] = len(self._elements)
            self._elements.append(kernel.abi.slots[slot].element)
        if (allocation, value) not in self._bases:
            is_narrow = 0 <= value <= ir.NARROW_LIMIT and not kernel.wide
            bounds = (0, ir.NARROW_LIMIT) if is_narrow else (-_WIDE, _WIDE) if kernel.index[0].type.bits > 32 else None
            self._bases[allocation, value] = self._parameter(kernel.index[0].type, bounds, value)
        return InBuffer(self._slots[allocation], self._bases[allocation, value])

    def _field(self, stage: Stage, at: int) -> int:
        field = stage.known.kernel.fields[at]
        return self._parameter(field.type, field.bounds, stage.fields[at])

    def _parameter(self, type: ir.Type, bounds: ir.Bounds | None, value: Any) -> int:
        self._parameters.append((type, bounds))
        self._values.append(value)
        return len(self._values) - 1

    def _spans(self, lists: Sequence[Spans]) -> Spans:
        return tuple(dict.fromkeys([span for spans in lists for span in spans if span[0] in self._slots]))


def _code_of(outline: Outline, offsets: tuple[int, ...]) -> KernelCode:
    kernel, first = splice(outline, in_stage), len(outline.grid)
    positions = frozenset(first + at for at in offsets)
    return KernelCode(kernel, positions, frozenset(range(first, first + len(outline.parameters))) - positions)
