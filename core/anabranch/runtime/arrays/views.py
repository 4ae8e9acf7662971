"""Views: storage with a dtype and a layout, and all that a launch needs of those worked out in advance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from anabranch import dtypes, ir
from anabranch.codegen import settings
from anabranch.errors import CallSite, ContextError, Error, locate
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import DType, Layout, Shape
from anabranch.runtime.handles import ipc
from anabranch.runtime.handles.devices import Context, engine_of, pool_of, state_of
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.allocation import Span
from anabranch.runtime.scheduling.engine import Engine


class ArraySignature(NamedTuple):
    """All about a view that compiled code may depend on. Equal signatures are one object."""

    dtype: DType
    ndim: int
    unit: bool
    """Whether the last stride may be taken to be one element."""
    wide: bool
    """Whether an index into it may need 64 bits."""
    readonly: bool
    foreign: bool
    """Whether it may overlap memory that has another lease."""
    empty: bool
    short_row: int
    """Its last extent if that is worth compiling in, and otherwise 0."""


_signatures: dict[tuple[Any, ...], ArraySignature] = {}
_capability = lru_cache(maxsize=64)(dtypes.capability)


@lru_cache(maxsize=1024)
def measure(
    dtype: DType, layout: Layout, readonly: bool, foreign: bool, low: bool
) -> tuple[int, int, int, ArraySignature]:
    """A view's size, the bytes that bound it, and its signature."""
    _, shape, strides = layout
    size, (start, stop) = math.prod(shape), layouts.bounds(layout)
    unit = not shape or strides[-1] == 1 or shape[-1] <= 1
    wide = max((stop, size, *shape, *map(abs, strides))) * dtypes.stored_as(dtype)[1] > ir.NARROW_LIMIT
    key = (
        dtype,
        len(shape),
        unit,
        wide,
        readonly,
        foreign,
        not size,
        layouts.short_row(shape, strides, low_threshold=low),
    )
    return (
        size,
        start * dtype.itemsize,
        stop * dtype.itemsize,
        _signatures.get(key) or _signatures.setdefault(key, ArraySignature(*key)),
    )


class View:
    """Some elements of a storage: all that is inside an `Array`. It never changes."""

    __slots__ = ("dtype", "layout", "offset", "shape", "signature", "size", "span", "storage", "strides")

    def __init__(self, storage: Storage, dtype: DType, layout: Layout) -> None:
        lease = storage.usable_lease()
        self.storage, self.dtype, self.layout = storage, dtype, layout
        self.offset, self.shape, self.strides = layout
        low = len(layout.shape) > 1 and settings.current().low_thresholds
        self.size, start, stop, self.signature = measure(dtype, layout, storage.readonly, lease.foreign, low)
        allocation = lease.allocation
        self.span: Span = allocation, allocation.base + start, allocation.base + stop

    def with_layout(self, layout: Layout) -> View:
        return View(self.storage, self.dtype, layout)

    def with_dtype(self, dtype: DType) -> View:
        """The same bytes as elements of another dtype."""
        require_dtype(self.lease().context, dtype)
        base = self.span[0].base
        return View(self.storage, dtype, layouts.resized(self.layout, self.dtype.itemsize, dtype.itemsize, base))

    def lease(self) -> Lease:
        """The lease, to hold while submitting work. It raises if the array is released or its context is closed."""
        return self.storage.usable_lease()

    def writable_lease(self) -> Lease:
        """The lease, for work that writes. It also raises if the array is read-only."""
        if self.storage.readonly:
            raise Error.also(ValueError)("this array is read-only", code="read-only-array", hint="write to its .copy()")
        return self.storage.usable_lease()

    @property
    def contiguous(self) -> bool:
        return layouts.is_contiguous(self.shape, self.strides)

    @property
    def byte_offset(self) -> int:
        return self.offset * self.dtype.itemsize


def view_maker(dtype: DType, layout: Layout, readonly: bool) -> Callable[[Storage], View]:
    """A function that makes such a view of memory that is fresh from the pool, in half the time that `View` takes."""
    (offset, shape, strides), new = layout, object.__new__
    low = len(shape) > 1 and settings.current().low_thresholds
    size, start, stop, signature = measure(dtype, layout, readonly, False, low)

    def make(storage: Storage) -> View:
        view = new(View)
        view.storage, view.dtype, view.layout = storage, dtype, layout
        view.offset, view.shape, view.strides = offset, shape, strides
        view.size, view.signature, view.span = size, signature, (storage.lease.allocation, start, stop)
        return view

    return make


def allocate(
    context: Context,
    shape: Shape,
    dtype: DType,
    *,
    interprocess: bool = False,
    made: CallSite | None = None,
    at_once: bool = False,
) -> View:
    """A view of new memory: contiguous, and not initialised. In a fused function it has none, unless `at_once`."""
    pool = pool_of(context)
    if (capability := _capability(dtype)) is not None and capability not in pool.engine.target.capabilities:
        require_dtype(context, dtype)
    shared = ipc.interprocess_driver(context, "an interprocess array").allocate_shared if interprocess else None
    nbytes = math.prod(shape) * dtype.itemsize
    flow: Any = None if current.innermost().flow is None else current.recording()
    if flow is not None and flow.is_of_function and not at_once:
        return View(flow.new_storage(context, nbytes, interprocess, made), dtype, layouts.contiguous(shape))
    lease = pool.lease(context, nbytes, shared)
    lease.shared = interprocess
    if flow is not None and flow.engine is lease.engine:
        flow.made(lease.allocation)
    return View(Storage(lease, made=made), dtype, layouts.contiguous(shape))


def supports_dtype(context: Context, dtype: DType) -> bool:
    return _lacking(context, dtype) is None


def require_dtype(context: Context, dtype: DType) -> None:
    if (capability := _lacking(context, dtype)) is not None:
        state_of(context.device).require(capability, f"an array of {dtype.type.__name__}")


def _lacking(context: Context, dtype: DType) -> str | None:
    """The capability that the dtype needs, if the device lacks it."""
    capability = _capability(dtype)
    return None if capability is None or capability in engine_of(context).target.capabilities else capability


def overlap(a: View, b: View) -> bool:
    """Whether the ranges that bound two views of one context share any memory."""
    (first, a_start, a_stop), (second, b_start, b_stop) = a.span, b.span
    return first.accesses is second.accesses and max(a_start, b_start) < min(a_stop, b_stop)


def common_engine(views: Iterable[View]) -> Engine | None:
    """The one engine of these usable arrays, or None if there are no arrays."""
    first: View | None = None
    for view in views:
        context = view.lease().context
        first = view if first is None else first
        if context is not first.storage.context:
            other = first.storage.context
            where = "two contexts on " if other.device is context.device else f"{other.device} and "
            places = (("one was made here", first.storage.made), ("and the other here", view.storage.made))
            raise ContextError(
                f"arrays of {where}{context.device} cannot be used together",
                code="mixed-contexts",
                related=[(caption, locate(site)) for caption, site in places],
                hint="copy one across with a.to(b.context)",
            )
    return None if first is None else engine_of(first.storage.context)
