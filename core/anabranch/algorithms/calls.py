"""The handling of arguments, `out=` and scratch arrays that all algorithms share."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from anabranch import dtypes
from anabranch.errors import Error, UnsupportedError
from anabranch.runtime.arrays import creation, importing, transfers, views
from anabranch.runtime.arrays.array import Array, array_of, view_of
from anabranch.runtime.base.layouts import DType, Shape
from anabranch.runtime.handles import devices
from anabranch.runtime.handles.devices import engine_of
from anabranch.runtime.scheduling import current


class Call:
    """One call of an algorithm, as a `with` block whose end puts the result into `out`.

    Scratch arrays need no care: the pool takes each back when its last reference goes, or a flow keeps it.
    """

    def __init__(self, name: str, *arguments: object, out: object) -> None:
        self.name = name
        self.out = None if out is None else self.destination(out, "out")
        arrays = [each for each in (*arguments, out) if isinstance(each, Array)]
        views.common_engine(map(view_of, arrays))
        self.context = arrays[0].context if arrays else devices.resolve(None)
        self.device = self.context.device
        self._inputs: list[views.View] = []
        self._borrowed: list[views.View] = []
        self._stand_in: Array | None = None
        self._flow = current.recording()
        self._first = 0 if self._flow is None else len(self._flow.work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_details: object) -> None:
        if failure is None and self.out is not None and self._stand_in is not None:
            self.out[...] = self._stand_in
        if self._flow is not None:
            self._flow.algorithms.append((self.name, range(self._first, len(self._flow.work))))
        if self._borrowed and failure is not KeyboardInterrupt:  # Its owner may change it as soon as we return.
            transfers.settle(engine_of(self.context), self._borrowed)

    def input(self, data: Any) -> Array:
        """The data as an array in the call's context."""
        array = data if isinstance(data, Array) else self._import(data)
        self._inputs.append(view_of(array))
        return array

    def ordered_input(self, data: Any) -> Array:
        """An input whose elements are to be compared."""
        array = self.input(data)
        if array.dtype.kind == "c":
            message = f"{self.name} cannot take {array.dtype}, since complex numbers have no order"
            hint = (
                f"for the real parts of an Array, pass a[..., None].view(ab.{dtypes.stored_as(array.dtype)[0]})[..., 0]"
            )
            raise UnsupportedError.also(TypeError)(message, code="unsupported-dtype", hint=hint)
        return array

    def destination(self, array: object, parameter: str) -> Array:
        if not isinstance(array, Array):
            message = f"the {parameter} of {self.name} must be an ab.Array, not {type(array).__name__}"
            raise Error.also(TypeError)(message, code="bad-out", hint="make one with ab.empty(shape, dtype)")
        view_of(array).writable_lease()
        return array

    def out_or_new(self, shape: Shape, dtype: DType) -> Array:
        """The array that the call returns. An `out` may have any dtype and strides, and overlap the inputs."""
        if self.out is None:
            return self.empty(shape, dtype)
        if dtype.kind == "c" and self.out.dtype.kind != "c":
            message = f"the result of {self.name} is complex, and out is of {self.out.dtype}"
            raise Error.also(TypeError)(message, code="bad-out")
        if self.out.shape != shape:
            message = f"the result of {self.name} has the shape {shape}, and out has {self.out.shape}"
            raise Error.also(ValueError)(message, code="bad-out")
        return self.out

    def result(self, shape: Shape, dtype: DType, *, partly_written: bool = False) -> Array:
        """The array for the result: contiguous, of this dtype, and apart from the inputs; `out` if it can be."""
        out = self.out_or_new(shape, dtype)
        view = view_of(out)
        if out.dtype == dtype and view.contiguous and not any(views.overlap(view, each) for each in self._inputs):
            return out
        self._stand_in = array_of(transfers.compact(view, dtype)) if partly_written else self.empty(shape, dtype)
        return self._stand_in

    def returned(self, result: Array) -> Array:
        return result if self.out is None else self.out

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return array_of(views.allocate(self.context, shape, dtype))

    def widest(self, kind: str) -> DType:
        """The device's widest dtype of the kind "i", "u", "f" or "c". NumPy's defaults give way to these."""
        wide = ("float64" if kind in "fc" else "int64") in self.device.capabilities
        return np.dtype(f"{kind}{(8 if wide else 4) * (2 if kind == 'c' else 1)}")

    def promoted(self, first: DType, second: DType | complex) -> DType:
        """The dtype that NumPy promotes them to, or the nearest that the device has. bfloat16 goes as float16 does."""
        given = [each for each in (first, second) if isinstance(each, np.dtype)]
        halves = {each for each in given if dtypes.is_half(each)}
        dtype = np.result_type(*(np.float16 if each in halves else each for each in (first, second)))
        if dtypes.is_half(dtype):
            return halves.pop() if len(halves) == 1 else np.dtype(np.float32)
        return self.widest(dtype.kind) if dtypes.stored_as(dtype)[0].itemsize == 8 else dtype

    def working_dtype(self, dtype: DType) -> DType:
        """The dtype of a result before it goes to `out`. As in NumPy, an `out` that holds more makes it wider."""
        if self.out is None:
            return dtype
        if (kind := dtypes.kind(self.out.dtype)) in "fc" and dtypes.kind(dtype) not in "fc":
            return self.widest(kind)
        if dtypes.is_half(dtype):  # It is computed in float32, and must not be rounded twice.
            return self.out.dtype if kind in "fc" else dtype
        return self.out.dtype if np.can_cast(dtype, self.out.dtype) else dtype

    def sum_dtype(self, array: Array, asked: Any) -> DType:
        kind = dtypes.kind(array.dtype)
        if asked is None:
            return self.working_dtype(array.dtype if kind in "fc" else self.widest("u" if kind == "u" else "i"))
        dtype = dtypes.resolve(asked)
        if kind == "c" and dtype.kind != "c":
            message = f"the {self.name} of complex numbers is complex, so its dtype cannot be {dtype}"
            raise Error.also(TypeError)(message, code="bad-argument")
        return dtype

    def require_range(self, array: Array | None, parameter: str, largest: int) -> None:
        """Refuse a destination for positions or counts that could not hold them all."""
        if array is None:
            return
        if array.dtype.kind not in "iu" or np.iinfo(array.dtype).max < largest:
            message = f"the {parameter} of {self.name} must hold integers up to {largest}, but it is of {array.dtype}"
            raise Error.also(TypeError)(message, code="bad-out")

    def _import(self, data: Any) -> Array:
        if isinstance(data, np.ndarray):
            current.refuse_in_flow(f"passing a NumPy array to {self.name}", "foreign array")
            if type(data) is not np.ndarray and isinstance(data, np.ma.MaskedArray):
                message = f"{self.name} cannot honour the mask of a masked array"
                raise Error.also(TypeError)(message, code="bad-data", hint="pass its .compressed() or its .filled()")
            # Waiting for the kernels is quicker than copying their input, but `out` promises no wait.
            if self.out is None and (borrowed := importing.borrow(self.context, np.asarray(data))) is not None:
                self._borrowed.append(borrowed)
                return array_of(borrowed)
        return creation.asarray(data, device=self.context)


def computed_as(dtype: DType) -> DType:
    """The dtype in which values of this one are combined, and kept between launches."""
    return np.dtype(np.float32) if dtypes.is_half(dtype) else dtype


def position_dtype(largest: int) -> DType:
    """The dtype of positions and counts in scratch memory."""
    return np.dtype(np.int32 if largest < 2**31 else np.int64)
