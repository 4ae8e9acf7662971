"""Arrays as the oracle's kernels see them. Each holds a NumPy array of addresses, so NumPy does the indexing."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch_conformance.oracle.memory import READ, WRITE, Allocation, Parts, RunState, TrackedAllocation
from anabranch_conformance.oracle.numbers import FaultError, Numbers, UnspecifiedError, is_half

Shape = tuple[int, ...]


class TrackedArray:
    """A view of an allocation. Its methods that compute are in `array_functions`."""

    def __init__(self, allocation: Allocation, addresses: NDArray[np.intp]) -> None:
        self.allocation = allocation
        self.addresses = addresses
        self.shape: Shape = addresses.shape
        self.ndim = addresses.ndim
        self.size = addresses.size

    @classmethod
    def whole(cls, allocation: Allocation, shape: int | Shape) -> TrackedArray:
        return cls(allocation, np.arange(len(allocation.cells)).reshape(shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype. An expression of Python ints, such as a sum of bytes, has the one that holds those."""
        type_ = self.allocation.type_
        return np.dtype(type_ if issubclass(type_, np.generic) else self.allocation.numbers.default_type(type_))

    @property
    def T(self) -> TrackedArray:
        return TrackedArray(self.allocation, self.addresses.T)

    @property
    def real(self) -> TrackedArray:
        return TrackedArray(Parts(self.allocation, "real"), self.addresses) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> TrackedArray:
        if self.dtype.kind == "c":
            return TrackedArray(Parts(self.allocation, "imag"), self.addresses)
        return new_array(self.allocation.numbers, self.allocation.type_, self.shape, [0] * self.size)

    def __getattr__(self, name: str) -> Method:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return Method(self, name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        (value,) = self.values()
        return bool(value)

    def __getitem__(self, index: Any) -> Any:
        if index.__class__ is int and self.ndim == 1 and 0 <= index < self.size:  # The commonest access by far.
            return self.allocation.load(self.addresses.item(index))
        found = self._select(index)
        return TrackedArray(self.allocation, found) if isinstance(found, np.ndarray) else self.allocation.load(found)

    def __setitem__(self, index: Any, value: Any) -> None:
        found = self._select(index)
        if isinstance(found, np.ndarray):
            TrackedArray(self.allocation, found).assign(value)
        else:
            self.allocation.store(found, value[()] if isinstance(value, TrackedArray) else value)

    def view(self, index: Any) -> TrackedArray:
        """Returns the elements that an index stands for, as an array even if there is one."""
        return TrackedArray(self.allocation, np.asarray(self._select(index)))

    def _select(self, index: Any) -> int | NDArray[np.intp]:
        """Returns the address or the addresses that an index stands for, or faults if it is out of range."""
        parts = [_plain(part) for part in (index if isinstance(index, tuple) else (index,))]
        try:
            found = self.addresses[tuple(parts)]
        except (IndexError, OverflowError):
            on_axes = [part for part in parts if part is not None]
            if ... in on_axes:
                at = on_axes.index(...)
                on_axes[at : at + 1] = [...] * (self.ndim + 1 - len(on_axes))
            if len(on_axes) > self.ndim:
                raise TypeError("too many indices") from None
            pairs = zip(on_axes, self.shape, strict=False)
            raise FaultError(*(at for at, length in pairs if type(at) is int and not -length <= at < length)) from None
        except ValueError:  # The step of a slice is 0.
            raise FaultError from None
        return found if isinstance(found, np.ndarray) else int(found)

    def flat_addresses(self) -> list[int]:
        return list(self.addresses.ravel().tolist())

    def values(self, access: int = READ) -> list[Any]:
        """Reads all the elements, in the order of their indices."""
        return [self.allocation.load(address, access) for address in self.flat_addresses()]

    def assign(self, value: Any, access: int = WRITE) -> None:
        """Stores an array, a tuple or a number in every element. All of it is read first."""
        values = operand_of(value, self.shape)
        for address, each in zip(self.flat_addresses(), values, strict=True):
            self.allocation.store(address, each, access)


@dataclasses.dataclass(frozen=True)
class Method:
    """A method of an array, which has not been called yet."""

    array: TrackedArray
    name: str


def _plain(part: Any) -> Any:
    """Returns a part of an index, with a Python int for any integer."""
    return part if part is None or part is ... or part.__class__ is slice else operator.index(part)


def new_array(numbers: Numbers, type_: type, shape: int | Shape, values: Iterable[Any] | None = None) -> TrackedArray:
    """Returns an array of the item's own. Without `values`, no element has been written."""
    if values is None:
        cells = [None] * math.prod(shape if isinstance(shape, tuple) else (shape,))
    else:
        cells = [numbers.cast(type_, value) for value in values]
    return TrackedArray.whole(Allocation(type_, cells, numbers), shape)


def flattened(value: Any) -> tuple[Shape, list[Any], list[type]]:
    """Returns the shape of a number, an array or nested sequences of those, their elements, and their types."""
    if isinstance(value, TrackedArray):
        return value.shape, value.values(), [value.allocation.type_]
    if not isinstance(value, tuple | list | range):
        return (), [value], [type(value)]
    shapes, values, types = zip(*map(flattened, value), strict=True) if value else ([()], [], [[float]])
    if len(set(shapes)) > 1:
        raise FaultError
    return (len(value), *shapes[0]), [each for row in values for each in row], [each for row in types for each in row]


def common_type(numbers: Numbers, types: list[type]) -> type:
    """Returns the type of a new array of such elements, to which NumPy takes Python's numbers at their widest."""
    widest = np.result_type(*{numbers.default_type(each, each) for each in types})
    return numbers.default_type(np.dtype(widest.name).type, *types)


def as_array(numbers: Numbers, value: Any) -> TrackedArray:
    """Returns an array as it is, and makes one of anything else."""
    if isinstance(value, TrackedArray):
        return value
    shape, values, types = flattened(value)
    return new_array(numbers, common_type(numbers, types), shape, values)


def operand_of(value: Any, shape: Shape) -> list[Any]:
    """Returns the elements of a value, broadcast to a shape, or faults if it does not fit."""
    own, values, _ = flattened(value)
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if own == shape:
        return values
    try:
        return [values[at] for at in np.broadcast_to(np.arange(len(values)).reshape(own), shape).flat]
    except ValueError:
        raise FaultError from None


def sample_of(numbers: Numbers, value: Any) -> Any:
    """Returns a 1 of the type of a number, or of the elements of an array."""
    return numbers.cast(value.allocation.type_ if isinstance(value, TrackedArray) else type(value), 1)


def elementwise(numbers: Numbers, function: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function of numbers to arrays, sequences and numbers, with broadcasting."""
    operands = tuple(as_array(numbers, each) if isinstance(each, tuple | list) else each for each in operands)
    try:
        shape = np.broadcast_shapes(*(each.shape for each in operands if isinstance(each, TrackedArray)))
    except ValueError:
        raise FaultError from None
    columns = [operand_of(each, shape) for each in operands]
    try:
        results = [function(*row) for row in zip(*columns, strict=True)]
    except FaultError:
        raise UnspecifiedError("a fault in one element of an expression, whose others may have been stored") from None
    if not shape:
        return results[0]
    first = results[0] if results else function(*map(functools.partial(sample_of, numbers), operands))
    if isinstance(first, tuple):
        parts = enumerate(first)
        return tuple(new_array(numbers, type(part), shape, (each[at] for each in results)) for at, part in parts)
    return new_array(numbers, type(first), shape, results)


class HostArrays:
    """The launch's NumPy arrays as tracked ones, in which views of one array share their elements."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._tracked: dict[int, tuple[NDArray[Any], TrackedAllocation]] = {}

    def argument(self, value: Any) -> Any:
        """Returns an argument of the launch as the kernel gets it."""
        if isinstance(value, np.ndarray):
            return self._track(value)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.argument, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {each.name: self.argument(getattr(value, each.name)) for each in dataclasses.fields(value)}
            return dataclasses.replace(value, **fields)
        return self._state.numbers.number(value)

    def _track(self, view: NDArray[Any]) -> TrackedArray:
        base = view.base if isinstance(view.base, np.ndarray) else view
        if id(base) not in self._tracked:
            type_ = base.dtype.type
            flat = base.ravel("K").astype(np.float32) if is_half(type_) else base.ravel("K")
            cells = list(flat) if flat.itemsize >= 4 else flat.tolist()
            self._tracked[id(base)] = base, TrackedAllocation(type_, cells, self._state)
        addresses = np.full(view.shape, (view.ctypes.data - base.ctypes.data) // view.itemsize, np.intp)
        for axis, positions in enumerate(np.indices(view.shape)):
            addresses += positions * (view.strides[axis] // view.itemsize)
        return TrackedArray(self._tracked[id(base)][1], addresses)

    def doubtful(self, base: NDArray[Any]) -> list[int]:
        return sorted(self._tracked[id(base)][1].doubtful)

    def write_back(self) -> None:
        """Copies the results into the NumPy arrays."""
        for base, allocation in self._tracked.values():
            base.ravel("K")[:] = np.array(allocation.cells, base.dtype)
