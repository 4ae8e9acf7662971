"""The kernels that fill and copy views, and how a pair of layouts is turned into a fast launch of one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from anabranch import dtypes, ir
from anabranch.errors import user_site
from anabranch.runtime.arrays.views import ArraySignature, View
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import DType, Layout, Shape
from anabranch.runtime.cache import compilation
from anabranch.runtime.handles.devices import Context, engine_of, state_of
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.scheduling.commands import KernelCode, LoadedKernel
from anabranch.runtime.scheduling.submission import submit
from anabranch.spi import Driver

_TILE = 16
"""How far an item goes along the looped axis. Fewer elements than this also make an axis too short to run fastest."""


class _Variant(NamedTuple):
    """All that the code of a fill or a copy depends on."""

    target: DType
    source: DType | None
    """The dtype that is read, or None for a fill."""
    outer: int
    """How many axes there are besides the looped and the fastest. They share the grid's first dimension."""
    looped: bool
    """Whether each item runs over a tile of the last axis but one."""
    steps: tuple[int | None, ...]
    """For the target and the source, the stride of the fastest axis if it is one that needs no gather."""
    same_buffer: bool
    wide: bool


_loaded: dict[tuple[Driver, _Variant], LoadedKernel] = {}


def fill(target: View, value: Host) -> None:
    """Set each element to the only one of an array of the view's dtype."""
    lease = target.writable_lease()
    variant, grid, fields = _plan((target.layout,), target.signature, None, False)
    loaded = _loaded_kernel(lease.context, variant)
    parts = value.reshape(1).view(dtypes.stored_as(target.dtype)[0]).tolist()
    args = grid, (lease.buffer,), loaded.pack(*grid, *fields, *parts)
    submit(lease.engine, loaded, (), (target.span,), user_site(), args)


def copy(target: View, source: View, layout: Layout) -> None:
    """Copy and convert, reading the source by a layout of the target's shape. The two do not overlap."""
    lease, origin = target.writable_lease(), source.lease()
    same_buffer = lease is origin and target.dtype == source.dtype
    variant, grid, fields = _plan((target.layout, layout), target.signature, source.signature, same_buffer)
    loaded = _loaded_kernel(lease.context, variant)
    buffers = (lease.buffer,) if same_buffer else (lease.buffer, origin.buffer)
    submit(
        lease.engine,
        loaded,
        (source.span,),
        (target.span,),
        user_site(),
        (grid, buffers, loaded.pack(*grid, *fields)),
    )


@lru_cache(maxsize=256)
def _plan(
    sides: tuple[Layout, ...], target: ArraySignature, source: ArraySignature | None, same_buffer: bool
) -> tuple[_Variant, Shape, Shape]:
    """The kernel, its grid, and its fields: the extent and the strides of each axis, and then the offsets."""
    offsets, axes = _simplify(sides)
    axes, looped = _arrange(axes)
    outer = axes[: len(axes) - 1 - looped]
    grid = [math.prod(axis[0] for axis in outer)] if outer else []
    grid += [-(-axes[-2][0] // _TILE)] if looped else []
    variant = _Variant(
        target.dtype,
        None if source is None else source.dtype,
        len(outer),
        looped,
        tuple(stride if -1 <= stride <= 1 else None for stride in axes[-1][1:]),
        same_buffer,
        target.wide or (source is not None and source.wide),
    )
    return variant, (*grid, axes[-1][0]), (*(number for axis in axes for number in axis), *offsets)


def _simplify(sides: tuple[Layout, ...]) -> tuple[list[int], list[Shape]]:
    """As few axes as can be, each an extent and a stride for each side, that run forwards through the target."""
    offsets = [side.offset for side in sides]
    axes = []
    for extent, *strides in zip(sides[0].shape, *(side.strides for side in sides), strict=True):
        if strides[0] < 0:
            offsets = [offset + (extent - 1) * stride for offset, stride in zip(offsets, strides, strict=True)]
            strides = [-stride for stride in strides]
        axes.append((extent, *strides))
    axes.sort(key=lambda axis: -axis[1])
    merged = layouts.merge_axes(*zip(*axes, strict=True)) if axes else []
    return offsets, merged or [(1,) * (1 + len(sides))]


def _arrange(axes: list[Shape]) -> tuple[list[Shape], bool]:
    """Put the fastest axis last, and before it one for each item to loop over, if that suits the cache better."""
    *others, last = axes
    if not others:
        return axes, False
    longest = max(others)
    if last[0] < min(_TILE, longest[0]):
        others.remove(longest)
        return [*others, last, longest], True
    # In a transposition the source runs fastest along another axis, so each item reads a run of it.
    nearest = min(others, key=lambda axis: abs(axis[-1]) or math.inf)
    if 0 < abs(nearest[-1]) < abs(last[-1]):
        others.remove(nearest)
        return [*others, nearest, last], True
    return axes, False


def _loaded_kernel(context: Context, variant: _Variant) -> LoadedKernel:
    engine = engine_of(context)
    loaded = _loaded.get((engine.driver, variant))
    if loaded is None:
        if dtypes.is_half(variant.target) and variant.source in ("float64", "complex128"):
            state_of(context.device).require("int64", f"converting {variant.source} to {variant.target}")
        kernel = _build(variant, ir.Type.I64 if "int64" in engine.target.capabilities else ir.Type.I32)
        binary = compilation.compile_kernel(kernel, state_of(context.device).backend, engine.target)
        first_offset = kernel.ndim + (1 + len(variant.steps)) * (variant.outer + variant.looped + 1)
        first_value = first_offset + len(variant.steps)
        code = KernelCode(
            kernel, frozenset(range(first_offset, first_value)), frozenset(range(first_value, len(kernel.fields)))
        )
        made = LoadedKernel(engine.driver, binary, kernel.abi, kind=kernel.name, code=code)
        loaded = _loaded.setdefault((engine.driver, variant), made)
    return loaded


def _build(variant: _Variant, index_type: ir.Type) -> ir.Kernel:
    ndim = 1 + variant.looped + bool(variant.outer)
    b = ir.KernelBuilder("fill" if variant.source is None else "copy", ndim, wide=variant.wide, index_type=index_type)
    sides = range(len(variant.steps))
    extents: list[ir.Value] = []
    strides: list[list[ir.Value]] = []
    for axis in range(variant.outer + variant.looped + 1):
        extents.append(b.field(f"extent{axis}", index_type, (1, b.limit)))
        strides.append([b.field(f"stride{axis}_{side}", index_type, (-b.limit, b.limit)) for side in sides])
    for side, known in enumerate(variant.steps):
        if known is not None:
            strides[-1][side] = ir.Const(known, index_type)
    places: list[ir.Value] = [b.field(f"offset{side}", index_type, (0, b.limit)) for side in sides]
    element, count = _stored_as(variant.target)
    target = source = b.buffer("target", element)
    if variant.source is None:
        filling = [b.field(name, ir.Type.I32 if element.bits < 32 else element) for name in ("value", "imag")[:count]]
    elif not variant.same_buffer:
        source = b.buffer("source", _stored_as(variant.source)[0])

    def step(places: list[ir.Value], position: ir.Value, axis: int) -> list[ir.Value]:
        return [b.add(place, b.mul(position, stride)) for place, stride in zip(places, strides[axis], strict=True)]

    def move(places: list[ir.Value]) -> None:
        at = step(places, b.index[-1], -1)
        parts: Sequence[ir.Value]
        if variant.source is None:
            parts = [b.convert(part, element.loaded) for part in filling]
        else:
            loaded = [b.load(source, index) for index in _indices(b, at[1], variant.source)]
            parts = _convert(b, loaded, variant.source, variant.target)
        for index, part in zip(_indices(b, at[0], variant.target), parts, strict=True):
            b.store(target, index, part)

    remaining: ir.Value = b.index[0]
    for axis in reversed(range(1, variant.outer)):
        places = step(places, b.op(ir.Opcode.REM, remaining, extents[axis]), axis)
        remaining = b.op(ir.Opcode.QUOT, remaining, extents[axis])
    if variant.outer:
        places = step(places, remaining, 0)
    if variant.looped:
        first = b.mul(b.index[-2], _TILE)
        b.for_(first, b.min(b.add(first, _TILE), extents[-2]), lambda position: move(step(places, position, -2)))
    else:
        move(places)
    return b.finish()


def _stored_as(dtype: DType) -> tuple[ir.Type, int]:
    stored, count = dtypes.stored_as(dtype)
    return ir.Type.of(stored), count


def _indices(b: ir.Builder, place: ir.Value, dtype: DType) -> list[ir.Value]:
    """Where each part of an element lies in its buffer."""
    if dtype.kind != "c":
        return [place]
    real = b.mul(place, 2)
    return [real, b.add(real, 1)]


def _convert(b: ir.Builder, parts: Sequence[ir.Value], source: DType, target: DType) -> Sequence[ir.Value]:
    """The parts of an element as another dtype. A real dtype takes the real part, as in NumPy."""
    if source == target:
        return parts
    from anabranch.ir import halves  # few programs convert on the device

    element, count = _stored_as(target)
    if dtypes.is_half(source):
        parts = [halves.widen(b, parts[0], source)]
    if dtypes.is_half(target):
        return [halves.narrow(b, parts[0], target)]
    if element is ir.Type.BOOL:
        return [reduce(b.or_, [b.convert(part, element) for part in parts])]
    return [*(_convert_real(b, part, element) for part in parts[:count]), ir.Const(0, element.loaded)][:count]


def _convert_real(b: ir.Builder, value: ir.Value, element: ir.Type) -> ir.Value:
    """Convert as a store in a kernel does: integers wrap, and floats saturate."""
    if not (value.type.is_float and element.is_integer):
        return b.convert(value, element.loaded)
    whole = b.saturate(value, element.loaded)
    return whole if element is element.loaded else b.max(b.min(whole, element.highest), element.lowest)
