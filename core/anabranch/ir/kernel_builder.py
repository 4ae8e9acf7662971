"""The builder of a whole kernel: its coordinates, buffers, fields and fault sites as well as its statements."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.ir.builder import Builder
from anabranch.ir.kernel import NARROW_LIMIT, Abi, Kernel, MathMode, Site, params_format, slots
from anabranch.ir.statements import Check
from anabranch.ir.types import Type
from anabranch.ir.values import Bounds, Coordinate, Field, Memory, Space, Value

_WIDE_LIMIT = 1 << 60


class KernelBuilder(Builder):
    """A `Builder` that also makes the fields, buffers and checks of a whole kernel, such as a driver's own.

    A launch passes the grid's extents, then the fields and buffers in the order in which they were asked for here.

    ```python
    from anabranch.spi import ir

    b = ir.KernelBuilder("double", 1, index_type=ir.Type.I32)
    data = b.buffer("data", ir.Type.F32)
    b.store(data, b.index[0], b.mul(b.load(data, b.index[0]), 2))
    print(ir.to_text(b.finish()))
    ```
    """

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
        """Begin a kernel over a grid of `ndim` axes, whose extents and coordinates have the type `index_type`.

        `short_row`, if given, promises that it is the grid's last extent, and that the last two extents multiply to at
        most `NARROW_LIMIT`.
        """
        super().__init__(index_type=index_type)
        self.name = name
        """The kernel's name."""
        self.group = group
        """The shape of a group, or None."""
        self.math: MathMode = math
        """The kernel's math mode."""
        self.wide = wide
        """Whether an extent, stride or element index may pass `NARROW_LIMIT`."""
        self.limit = _WIDE_LIMIT if wide else NARROW_LIMIT
        """The largest that an extent, stride or element index can be."""
        self.fields: list[Field] = []
        """The members of the parameter block so far."""
        self.sites: list[Site] = []
        """The fault sites so far."""
        extents = [(1, self.limit)] * ndim
        if short_row:
            extents[-2:] = (1, NARROW_LIMIT // short_row), (short_row, short_row)
        self.grid = tuple(self.field(f"grid{axis}", index_type, bounds) for axis, bounds in enumerate(extents))
        """The fields that hold the grid's extents."""
        self.index = tuple(
            Coordinate("item", axis, index_type, (0, most - 1)) for axis, (_, most) in enumerate(extents)
        )
        """The item's place in the grid on each axis."""
        sizes = list(enumerate(group or ()))
        self.local_index = tuple(Coordinate("local", axis, index_type, (0, size - 1)) for axis, size in sizes)
        """The item's place in its group on each axis, if there are groups."""
        self.group_index = tuple(Coordinate("group", axis, index_type, (0, self.limit // size)) for axis, size in sizes)
        """The place of the item's group in the grid on each axis, if there are groups."""

    def field(self, name: str, type: Type, bounds: Bounds | None = None) -> Field:
        """Add a member to the parameter block, and return it. Every launch must keep to its `bounds`."""
        self.fields.append(Field(name, type, bounds))
        return self.fields[-1]

    def buffer(self, name: str, element: Type, *, may_alias: bool = False) -> Memory:
        """Add a slot for a buffer of the launch, and return its global memory."""
        self.memories.append(Memory(Space.GLOBAL, element, name, may_alias=may_alias))
        return self.memories[-1]

    def check(self, condition: Value, site: Site, values: Sequence[Value] = ()) -> None:
        """Append a `Check` with a site of its own. Unless `condition` holds, the item faults and reports `values`."""
        self.sites.append(site._replace(value_types=tuple(value.type for value in values)))
        self.emit(Check(condition, len(self.sites) - 1, values))

    def watch(self) -> None:
        """Add a site that has no check, through which a debug target reports races and reads of unset memory."""
        self.sites.append(Site("finding", "the device found a mistake", None, (Type.I64,)))

    def finish(self) -> Kernel:
        """Return the kernel. If it has sites, it gains the buffer and the field of the fault record."""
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
