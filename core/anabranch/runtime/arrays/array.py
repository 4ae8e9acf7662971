"""`Array`, the user's handle on a view."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, SupportsIndex, overload

import numpy as np

from anabranch import dtypes
from anabranch.errors import Error
from anabranch.runtime.arrays import exporting, transfers
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import DType, Layout, Shape
from anabranch.runtime.handles import ipc
from anabranch.runtime.handles.devices import Context, Device, DeviceLike, pool_of, resolve
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.scheduling import current

if TYPE_CHECKING:
    from types import EllipsisType

    from typing_extensions import TypeVar

    from anabranch.runtime.scopes import Scope  # Only for the type of `Array.scope`.

    Scalar = TypeVar("Scalar", bound=np.generic, default=Any)
else:
    from typing import TypeVar

    Scalar = TypeVar("Scalar", bound=np.generic)


class Array(Generic[Scalar]):
    """An array on a device. It is a buffer, with no arithmetic. `ab.Array[ab.float32]` annotates a parameter.

    Fills, copies and read-backs run on the current stream of the array's context.
    """

    __slots__ = ("__weakref__", "_view")

    _view: View

    def __init__(self, *_args: object, **_options: object) -> None:
        hint = "use ab.asarray, ab.empty, ab.zeros or their kin"
        raise Error.also(TypeError)("an Array cannot be made directly", code="bad-data", hint=hint)

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def nbytes(self) -> int:
        return self._view.size * self._view.dtype.itemsize

    @property
    def strides(self) -> Shape:
        """The step along each axis in bytes, as in NumPy."""
        return tuple(stride * self._view.dtype.itemsize for stride in self._view.strides)

    @property
    def context(self) -> Context:
        return self._view.storage.context

    @property
    def device(self) -> Device:
        return self._view.storage.context.device

    @property
    def scope(self) -> Scope | None:
        """The scope that will release it, or None."""
        owner: Scope | None = self._view.storage.scope
        return owner

    @property
    def T(self) -> Self:
        return self._of(
            self._view.with_layout(Layout(self._view.offset, self._view.shape[::-1], self._view.strides[::-1]))
        )

    def transpose(self, *axes: Any) -> Self:
        """A view with the axes in this order, or reversed if none are given."""
        order = layouts.as_order(axes[0] if len(axes) == 1 else axes or None, self.ndim)
        return self._of(self._view.with_layout(layouts.transpose(self._view.layout, order)))

    def view(self, dtype: Any) -> Array[Any]:
        """A view of the same bytes as another dtype. One of another size changes the last extent."""
        return self._of(self._view.with_dtype(dtypes.resolve(dtype)))

    def astype(self, dtype: Any, *, copy: bool = True) -> Array[Any]:
        """A contiguous copy, converted as by a store. Without `copy`, an array of that dtype comes back as it is."""
        wanted = dtypes.resolve(dtype)
        return self._of(transfers.compact(self._view, wanted)) if copy or wanted != self.dtype else self

    def reshape(self, *shape: Any) -> Self:
        """A view of another shape, in which one extent may be -1. It raises if that would need a copy."""
        return self._of(
            self._view.with_layout(layouts.reshape(self._view.layout, shape[0] if len(shape) == 1 else shape))
        )

    @overload
    def __getitem__(self, key: slice | EllipsisType | None) -> Self: ...
    @overload
    def __getitem__(self, key: SupportsIndex | tuple[object, ...]) -> Any: ...
    def __getitem__(self, key: Any) -> Any:
        """A view. In a kernel an integer or a tuple may give a number, so those give `Any` to a type checker."""
        view, part = self._view, object.__new__(type(self))  # Spelled out, since launches on slices are common.
        part._view = View(view.storage, view.dtype, layouts.index(view.layout, key))
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        view = self._view
        transfers.assign(
            view if key is Ellipsis else view.with_layout(layouts.index(view.layout, key)), unwrapped(value)
        )

    def __len__(self) -> int:
        if not self._view.shape:
            raise Error.also(TypeError)("a 0-d array has no length", code="bad-shape", hint="use .item() for its value")
        return self._view.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> NoReturn:
        raise Error.also(TypeError)("an Array cannot be searched", code="bad-index", hint="search its .numpy()")

    def copy(self) -> Self:
        """A contiguous copy in the same context."""
        return self._of(transfers.compact(self._view))

    def to(self, device: DeviceLike) -> Self:
        """This array if it is in that context already, and otherwise a copy there, made through the host."""
        context = resolve(device)
        if self._view.lease().context is context:
            return self
        return self._of(transfers.from_host(context, transfers.to_host(self._view), borrow=True))

    def numpy(self) -> Host:
        """A fresh copy on the host. It waits for the work that it depends on, and raises that work's faults."""
        return transfers.to_host(self._view)

    def item(self) -> Any:
        """The only element, as a Python number. It waits, as `numpy` does."""
        if self._view.size != 1:
            message = f"only an array of one element is a number, and this has {self._view.size}"
            raise Error.also(ValueError)(message, code="bad-shape", hint="index it first, or use .numpy()")
        return transfers.to_host(self._view).item()

    def release(self) -> None:
        """Give up the memory of this array and all its views. Queued work, flows and exports keep what they use."""
        self._view.storage.release()

    def export(self) -> bytes:
        """A handle for `Array.open` in another process. The memory then lives until its context closes."""
        lease = self._view.lease()
        if not lease.shared:
            hint = "make it with ab.empty(..., interprocess=True)"
            raise Error.also(ValueError)("this array cannot be exported", code="not-interprocess", hint=hint)
        handle = ipc.interprocess_driver(lease.context, "exporting an array").export_buffer(lease.buffer)
        pool = pool_of(lease.context)
        pool.exported[handle] = pool.opened[handle] = lease
        return ipc.pack("array", self.device, handle, dtype=self._view.dtype.name, layout=self._view.layout)

    @classmethod
    def open(cls, handle: bytes, device: DeviceLike = None) -> Self:
        """The array that another process exported. Only events order work between the two."""
        with ipc.reading("array", handle):
            context, inner, header = ipc.unpack("array", bytes(handle), device)
            driver = ipc.interprocess_driver(context, "opening an array")
            offset, shape, strides = header["layout"]
            layout = Layout(operator.index(offset), layouts.as_shape(shape), tuple(map(operator.index, strides)))
            dtype, (start, stop) = dtypes.resolve(header["dtype"]), layouts.bounds(layout)
            # One lease for each buffer, however often it is opened, so that work on it here is ordered.
            lease = pool_of(context).opened.get(inner)
            if lease is None:
                buffer, nbytes = driver.open_buffer(inner)
                lease = pool_of(context).opened.setdefault(
                    inner, pool_of(context).adopt(context, buffer, driver.free, nbytes)
                )
            if start < 0 or stop * dtype.itemsize > lease.nbytes:
                raise ValueError("it describes more memory than was exported")
        return cls._of(View(Storage(lease), dtype, layout))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        if copy is False:
            hint = "allow the copy, or share the memory with np.from_dlpack"
            raise Error.also(ValueError)("NumPy gets an Array's data as a copy", code="cannot-share", hint=hint)
        current.refuse_in_flow("reading an array back for NumPy", "numpy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Share the memory. The consumer comes after the work now pending, and is not ordered with later work."""
        return exporting.export(self._view, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exporting.dlpack_device(self.context)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exporting.cuda_array_interface(self._view)

    def __eq__(self, other: object) -> bool:
        """Compare by identity. With a number that would make `a[0] == 0` false in silence, so it raises."""
        if isinstance(other, int | float | complex | np.generic):
            hint = "compare its .item() or its .numpy()"
            raise Error.also(TypeError)("an Array cannot be compared with a number", code="bad-data", hint=hint)
        return True if other is self else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(),)

    def __repr__(self) -> str:
        state = ", released" if self._view.storage.released else ""
        return f"<Array {self._view.shape} of {self._view.dtype} on {self.device}{state}>"

    def __str__(self) -> str:
        """The values, as NumPy shows them. It waits, and gives the `repr` where reading would raise."""
        from anabranch.runtime.arrays import showing

        return showing.text(self._view) or repr(self)

    def __format__(self, spec: str) -> str:
        from anabranch.runtime.arrays import showing

        return showing.formatted(self._view, spec) or repr(self)

    @classmethod
    def _of(cls, view: View) -> Self:
        array = object.__new__(cls)
        array._view = view
        return array


def _refuse_arithmetic(array: Array, other: object) -> Any:
    """Raise for a Python number or an `Array`. Any other operand, such as NumPy's, may know what to do."""
    if type(other) not in (bool, int, float, complex, Array):
        return NotImplemented
    elsewhere = "outside the flow or the fused function" if current.recording() else "on the host with its .numpy()"
    hint = f"compute in a kernel or with ab.algorithms, or {elsewhere}"
    raise Error.also(TypeError)("an Array has no arithmetic outside a kernel", code="bad-data", hint=hint)


for _name in ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"):
    setattr(Array, f"__{_name}__", _refuse_arithmetic)
    setattr(Array, f"__r{_name}__", _refuse_arithmetic)

array_of: Callable[[View], Array] = Array._of
"""A new `Array` of a view."""

VIEW_ATTRIBUTE = "_view"
"""Where an `Array` keeps its view, for generated code that has no time to call `view_of`."""

view_of: Callable[[Array], View] = operator.attrgetter(VIEW_ATTRIBUTE)
"""The view inside an `Array`."""


def unwrapped(value: Any) -> Any:
    """The view of an `Array`, and any other value as it is."""
    return value._view if isinstance(value, Array) else value


def _unpickle(host: Host) -> Array:
    """The array of a pickle, on the receiver's current device."""
    return array_of(transfers.from_host(resolve(), host))
