"""Checks the arguments of a launch, and finds the types that its kernel is specialised for."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import numbers
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from anabranch import dtypes, ir
from anabranch.errors import LaunchError, user_location
from anabranch.frontend import (
    NUMBER_METHODS,
    Annotation,
    ArgumentType,
    ArrayType,
    Constant,
    Path,
    ScalarType,
    Source,
    TupleType,
    constant_key,
    first_defined,
    records,
)
from anabranch.kernels.binding import Values
from anabranch.kernels.scalars import NUMBERS, is_number, scalar_type
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.arrays.views import ArraySignature, View
from anabranch.runtime.base import layouts
from anabranch.runtime.interop import producers

_UNANNOTATED = Annotation("any", None)
_FIELD = Annotation("any", "field")
"""For a field of a dataclass, which is compiled in if it is None, a string, a dtype or a function."""
_ATTRIBUTE = Annotation("any", "attribute")
"""For an attribute of a method's `self`, which is compiled in if it cannot be passed."""
_PYTHON_CONSTANTS: dict[object, tuple[type, ...]] = {
    bool: (bool, np.bool_),
    int: (int, np.integer),
    float: (int, float, np.integer, np.floating),
    complex: (int, float, complex, np.number),
}
_TO_ARRAY = "make it an array with ab.asarray(...)"
_element_type = functools.cache(lambda dtype: ir.Type.of(dtypes.stored_as(dtype)[0]))


class Argument(NamedTuple):
    """An argument, or a member of a tuple in one."""

    name: str
    value: Any
    type: ArgumentType


class Arguments:
    """The arguments of one launch. NumPy arrays may stand in for ours if nothing will run."""

    def __init__(self, source: Source, values: Values) -> None:
        self.parts: dict[Path, Argument] = {}
        """Each argument and each member of a tuple, by its path. Members come before their tuple."""
        self.arrays: dict[Path, ArraySignature] = {}
        self.owners: dict[Path, int] = {}
        """For each array, a number that is equal for those in one buffer."""
        self.views: dict[Path, View] = {}
        """The views of the arrays that are ours."""
        self._source = source
        self._slots: dict[tuple[int, ir.Type], int] = {}
        self._aliased: set[int] = set()
        self._unconverted: set[Path] = set()
        self.types = self._describe_all(values)
        self.foreign_overlaps = self._foreign_overlaps()
        """Each pair of arrays that are in other libraries' memory and in different slots, and whether they overlap."""
        self._aliased = self._overlapping_slots()
        if self._aliased:
            self.types = self._describe_all(values)

    @property
    def wide(self) -> bool:
        return any(signature.wide for signature in self.arrays.values())

    @property
    def pattern(self) -> tuple[object, ...]:
        """All that a launcher assumes of these arguments beyond their `types`."""
        spellings = tuple(
            constant_key(part.value) if isinstance(part.type, Constant) else type(part.value)
            for part in self.parts.values()
        )
        owners = list(self.owners.values())
        return spellings, tuple(self.arrays.values()), tuple(map(owners.index, owners)), self.foreign_overlaps

    def slot(self, path: Path) -> int:
        found = self.parts[path].type
        assert isinstance(found, ArrayType)
        return found.slot

    def warn_of_lost_operators(self) -> None:
        """Warn of numbers whose classes define operators, since only the value is passed."""
        for path in sorted(self._unconverted):
            name, value, _ = self.parts[path]
            if method := first_defined(type(value), NUMBER_METHODS):
                place = user_location() or self._source.location
                message = (
                    f"the kernel {self._source.name} gets only the value of the argument {name}, "
                    f"and not `{type(value).__name__}.{method}`; {_as_plain_number(value, len(path) == 1)}"
                )
                warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)

    def _foreign_overlaps(self) -> tuple[tuple[Path, Path, bool], ...]:
        foreign = [path for path, signature in self.arrays.items() if signature.foreign]
        return tuple(
            (first, second, _overlap(self.parts[first].value, self.parts[second].value))
            for first, second in itertools.combinations(foreign, 2)
            if self.slot(first) != self.slot(second)
        )

    def _overlapping_slots(self) -> set[int]:
        owners = [owner for owner, _ in self._slots]
        retyped = {slot for slot, owner in enumerate(owners) if owners.count(owner) > 1}
        return retyped | {self.slot(path) for *pair, overlap in self.foreign_overlaps if overlap for path in pair}

    def _describe_all(self, values: Values) -> tuple[ArgumentType, ...]:
        types = []
        for position, (parameter, value) in enumerate(
            zip(self._source.signature.parameters.values(), values, strict=True)
        ):
            annotation = self._source.annotations[parameter.name]
            if value is None and parameter.default is None:
                annotation = Annotation("const", None)
            if parameter.kind is parameter.VAR_POSITIONAL and annotation.kind != "const":
                types.append(self._describe((position,), parameter.name, value, _UNANNOTATED, members=annotation))
            else:
                types.append(self._describe((position,), parameter.name, value, annotation))
        return tuple(types)

    def _describe(
        self, path: Path, name: str, value: Any, annotation: Annotation, members: Annotation = _UNANNOTATED
    ) -> ArgumentType:
        found: ArgumentType
        if annotation.kind == "const":
            found = Constant(self._constant(name, value, annotation.type))
        elif isinstance(value, Array | np.ndarray):
            found = self._array(path, name, value, annotation)
        elif annotation.kind in ("array", "in"):
            raise self._mismatch(name, value, "an array", _TO_ARRAY if _is_array_like(value) else None)
        elif is_number(value):
            found = self._scalar(name, value, annotation)
            if annotation.kind != "scalar" and (isinstance(value, NUMBERS) or not isinstance(value, enum.Flag)):
                self._unconverted.add(path)
        elif annotation.kind == "scalar":
            raise self._mismatch(name, value, "a number")
        elif (items := records.members(value)) is not None:
            found = self._tuple(
                path, name, type(value), items, annotation if annotation in (_FIELD, _ATTRIBUTE) else members
            )
        elif isinstance(value, enum.Enum) or annotation is _ATTRIBUTE or (annotation is _FIELD and _is_name(value)):
            found = Constant(value)
        else:
            raise self._mismatch(name, value, "an array, a number or a tuple", _conversion_hint(value, len(path) == 1))
        self.parts[path] = Argument(name, value, found)
        return found

    def _array(self, path: Path, name: str, array: Any, annotation: Annotation) -> ArrayType:
        signature = self.arrays[path] = _signature_of(array)
        if isinstance(array, Array):
            self.views[path] = view_of(array)
        if annotation.kind == "scalar":
            if signature.ndim:
                raise self._mismatch(name, array, "a number or a 0-d array")
        elif annotation.kind != "any" and annotation.type is not None and signature.dtype != np.dtype(annotation.type):
            dtype = np.dtype(annotation.type)
            raise self._mismatch(name, array, f"an array of {dtype}", f"convert it with ab.asarray(..., ab.{dtype})")
        element = _element_type(signature.dtype)
        owner = self.owners.setdefault(path, id(self.views[path].storage.lease if path in self.views else array))
        slot = self._slots.setdefault((owner, element), len(self._slots))
        layout = signature.unit, signature.empty, signature.short_row
        seen = None if element.dtype == signature.dtype else signature.dtype
        return ArrayType(element, signature.ndim, slot, slot in self._aliased, *layout, seen)

    def _scalar(self, name: str, value: Any, annotation: Annotation) -> ScalarType:
        given = scalar_type(type(value))
        if annotation.kind != "scalar":
            return given
        if np.iscomplexobj(value) and not issubclass(annotation.type, complex | np.complexfloating):
            raise self._mismatch(name, value, "a real number", "pass its .real, or annotate the parameter with complex")
        return scalar_type(annotation.type)

    def _tuple(self, path: Path, name: str, cls: type, items: list[Any], members: Annotation) -> TupleType:
        if issubclass(cls, records.Snapshot):
            members = _ATTRIBUTE
        elif members is _UNANNOTATED and not issubclass(cls, tuple):
            members = _FIELD
        labelled = enumerate(zip(records.labels(cls, len(items)), items, strict=True))
        return TupleType(
            tuple(self._describe((*path, at), name + label, item, members) for at, (label, item) in labelled), cls
        )

    def _constant(self, name: str, value: Any, wanted: Any) -> Any:
        if isinstance(value, Array):
            raise self._mismatch(name, value, "known when the kernel is compiled", "pass a Python or NumPy value")
        if wanted in _PYTHON_CONSTANTS:
            accepted = _PYTHON_CONSTANTS[wanted]
        elif isinstance(wanted, type) and issubclass(wanted, np.generic):
            accepted = _PYTHON_CONSTANTS[type(wanted().item())]
        else:
            return value
        if isinstance(value, np.generic) and dtypes.is_bfloat16(value.dtype):
            value = value.item()
        if not isinstance(value, accepted):
            raise self._mismatch(name, value, f"a constant {wanted.__name__}")
        try:
            return wanted(value.item() if isinstance(value, np.generic) else value)
        except OverflowError:
            raise self._mismatch(name, value, f"in the range of {wanted.__name__}") from None

    def _mismatch(self, name: str, value: Any, expected: str, hint: str | None = None) -> LaunchError:
        if isinstance(value, Array | np.ndarray):
            signature = _signature_of(value)
            given = f"a {signature.ndim}-d array of {signature.dtype}"
        else:
            given = "None" if value is None else f"of type {type(value).__name__}"
        return LaunchError(
            f"the argument {name} of {self._source.name} must be {expected}, but it is {given}",
            code="argument-type",
            hint=hint,
            related=[("the kernel is defined here", self._source.location)],
        )


def _is_array_like(value: object) -> bool:
    return not isinstance(value, (*NUMBERS, bytes)) and (
        isinstance(value, list | range) or producers.offers_numpy(value)
    )


def _as_plain_number(value: object, is_parameter: bool) -> str:
    if isinstance(value, np.generic):
        return f"convert it with np.{value.dtype.name}(...)"
    base = next(base for base in (int, float, complex) if isinstance(value, base))
    conversion = f"convert it with {base.__name__}(...)"
    return conversion + ", or annotate the parameter with ab.Const to keep its operators" * is_parameter


def _conversion_hint(value: object, is_parameter: bool) -> str:
    """A hint for an argument, or a member of one, that is no array, number or tuple."""
    if _is_array_like(value):
        return _TO_ARRAY + ", or a tuple" * isinstance(value, list)
    if isinstance(value, bytes):
        return "make it an array with np.frombuffer(..., np.uint8)"
    if isinstance(value, numbers.Number):
        return "convert it with float(...) or int(...)"
    if isinstance(value, Collection) and not isinstance(value, str):
        return "pass its values as a tuple, a NamedTuple or an array"
    alone = "" if is_parameter else "pass it as an argument of its own, and "
    compiled_in = f"to compile the value into the kernel, {alone}annotate the parameter with ab.Const"
    if _is_name(value):
        return compiled_in
    if dataclasses.is_dataclass(value):
        return f"declare it with @dataclass(frozen=True); or, if it holds only constants, {compiled_in}"
    return f"pass its arrays and numbers in a NamedTuple; or, if it holds only constants, {compiled_in}"


def _is_name(value: object) -> bool:
    """Whether a kernel can only name a value, and compare it or call it."""
    return value is None or callable(value) or isinstance(value, str | np.dtype)


def _signature_of(array: Array | np.ndarray[Any, Any]) -> ArraySignature:
    if isinstance(array, Array):
        return view_of(array).signature
    unit = array.ndim == 0 or array.shape[-1] <= 1 or array.strides[-1] == array.itemsize
    low, high = np.lib.array_utils.byte_bounds(array)
    wide = max([(high - low) // array.real.itemsize, *array.shape]) > ir.NARROW_LIMIT
    readonly, short_row = not array.flags.writeable, layouts.short_row(array.shape, array.strides, array.itemsize)
    return ArraySignature(
        dtypes.resolve(array.dtype), array.ndim, unit, wide, readonly, True, not array.size, short_row
    )


def _overlap(first: Any, second: Any) -> bool:
    if isinstance(first, Array) and isinstance(second, Array):
        return views.overlap(view_of(first), view_of(second))
    return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.may_share_memory(first, second)
