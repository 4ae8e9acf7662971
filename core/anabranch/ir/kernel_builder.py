"""Builds a whole kernel: its coordinates, buffers, fields and fault sites as well as its statements."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.ir.builder import Builder
from anabranch.ir.kernel import NARROW_LIMIT, Abi, Kernel, MathMode, Site, params_format, slots
from anabranch.ir.statements import Check
from anabranch.ir.types import Type
from anabranch.ir.values import Bounds, Coordinate, Field, Memory, Space, Value

_WIDE_LIMIT = 1 << 60


class KernelBuilder(Builder):
    """A launch passes the grid's extents, then the fields and buffers in the order that they were asked for here."""

    def __init__(
        self,
        name: str,
        ndim: int,
        *,
        group: tuple[int, ...] | None = None,
        math: MathMode = "default",
        wide: bool = False,
        short_row: int = 0,
        index_type: Type = Type.I64,
    ) -> None:
        """`short_row`, if given, is the grid's last extent, and the last two multiply to at most `NARROW_LIMIT`."""
        super().__init__(index_type=index_type)
        self.name = name
        self.group = group
        self.math: MathMode = math
        self.wide = wide
        self.limit = _WIDE_LIMIT if wide else NARROW_LIMIT
        """No extent, stride or element index is larger."""
        self.fields: list[Field] = []
        self.sites: list[Site] = []
        extents = [(1, self.limit)] * ndim
        if short_row:
            extents[-2:] = (1, NARROW_LIMIT // short_row), (short_row, short_row)
        self.grid = tuple(self.field(f"grid{axis}", index_type, bounds) for axis, bounds in enumerate(extents))
        self.index = tuple(
            Coordinate("item", axis, index_type, (0, most - 1)) for axis, (_, most) in enumerate(extents)
        )
        sizes = list(enumerate(group or ()))
        self.local_index = tuple(Coordinate("local", axis, index_type, (0, size - 1)) for axis, size in sizes)
        self.group_index = tuple(Coordinate("group", axis, index_type, (0, self.limit // size)) for axis, size in sizes)

    def field(self, name: str, type: Type, bounds: Bounds | None = None) -> Field:
        self.fields.append(Field(name, type, bounds))
        return self.fields[-1]

    def buffer(self, name: str, element: Type, *, may_alias: bool = False) -> Memory:
        self.memories.append(Memory(Space.GLOBAL, element, name, may_alias=may_alias))
        return self.memories[-1]

    def check(self, condition: Value, site: Site, values: Sequence[Value] = ()) -> None:
        self.sites.append(site._replace(value_types=tuple(value.type for value in values)))
        self.emit(Check(condition, len(self.sites) - 1, values))

    def watch(self) -> None:
        """Let a debug target report races and reads of unset memory, through a site that needs no check."""
        self.sites.append(Site("finding", "the device found a mistake", None, (Type.I64,)))

    def finish(self) -> Kernel:
        faults = self.buffer("faults", Type.U32) if self.sites else None
        fault_offset = self.field("fault_offset", self.index_type, (0, NARROW_LIMIT)) if self.sites else None
        memories, fields = tuple(self.memories), tuple(self.fields)
        return Kernel(
            name=self.name,
            body=self.current,
            abi=Abi(
                self.name, len(self.index), self.group, slots(self.current, memories, faults), params_format(fields)
            ),
            memories=memories,
            fields=fields,
            index=self.index,
            group=self.group,
            local_index=self.local_index,
            group_index=self.group_index,
            math=self.math,
            wide=self.wide,
            sites=tuple(self.sites),
            faults=faults,
            fault_offset=fault_offset,
        )
