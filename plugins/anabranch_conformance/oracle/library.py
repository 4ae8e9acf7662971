"""The global names of the oracle's kernels. Operators and functions here take any values, and pick the rule for them.

A kernel sees the real `np`, `math` and builtins. Each of its calls goes through `callee`, which swaps in the oracle's
version of a function that has one.
"""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from anabranch_conformance.oracle.array_functions import array_functions
from anabranch_conformance.oracle.arrays import Method, TrackedArray, elementwise, new_array
from anabranch_conformance.oracle.memory import ATOMIC
from anabranch_conformance.oracle.number_functions import Function, number_functions
from anabranch_conformance.oracle.numbers import NUMBER_TYPES, FaultError, Numbers, UnspecifiedError
from anabranch_conformance.oracle.operators import operators

_SPECIAL_NAMES = (
    {name: name.lower() for name in ("Add", "Sub", "FloorDiv", "Mod", "Pow", "LShift", "RShift", "Invert", "abs")}
    | {"Mult": "mul", "Div": "truediv", "BitAnd": "and", "BitOr": "or", "BitXor": "xor", "USub": "neg", "UAdd": "pos"}
    | {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}
)
"""The special method of each operator, without its underscores."""
_PYTHON_OPERATORS = {
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
}


@functools.cache
def library(numbers: Numbers) -> dict[str, Any]:
    """Returns the global names of a kernel, with the operators, but without `ab`."""
    on_numbers, on_arrays = operators(numbers), array_functions(numbers)
    operations = {name: _operator(numbers, special, on_numbers[name]) for name, special in _SPECIAL_NAMES.items()}
    extremes = {"min": _extreme(numbers, min), "max": _extreme(numbers, max)}
    versions: dict[Any, Function] = {
        **{real: _mapped(numbers, version) for real, version in number_functions(numbers).items()},
        **on_arrays,
        isinstance: lambda value, classes: issubclass(_class_of(value), classes),
        math.prod: lambda values, start=1: functools.reduce(operations["Mult"], values, start),
        range: _range,
        sum: lambda values, start=0: functools.reduce(operations["Add"], values, start),
        type: _class_of,
    }

    def callee(function: Any) -> Any:
        if function.__class__ is Method:
            version = on_arrays.get(function.name) or versions[getattr(np, function.name)]
            return functools.partial(version, function.array)
        if hasattr(function, "py_func"):
            return function.py_func
        if function.__hash__ is not None and function in versions:
            return versions[function]
        if isinstance(function, type) and (function in (bool, float) or issubclass(function, np.generic)):
            return functools.partial(_cast, numbers, function)
        return function

    def multiply_matrices(left: Any, right: Any) -> Any:
        has_array = isinstance(left, TrackedArray) or isinstance(right, TrackedArray)
        return on_arrays[np.matmul](left, right) if has_array else left @ right

    return {
        **operations,
        **extremes,
        **_PYTHON_OPERATORS,
        "MatMult": multiply_matrices,
        "Not": lambda value: on_numbers["Not"](value) if value.__class__ in NUMBER_TYPES else not value,
        "UnspecifiedError": UnspecifiedError,
        "as_fault": _as_fault,
        "as_index": np.s_,
        "callee": callee,
        "in_place": _in_place,
        "math": math,
        "np": np,
        "reduce_into": functools.partial(_reduce_into, numbers),
    }


def _class_of(value: Any) -> type:
    return np.ndarray if isinstance(value, TrackedArray) else type(value)


def _operator(numbers: Numbers, special: str, on_numbers: Function) -> Function:
    """Extends an operator on numbers to arrays, to enums of ints, and to whatever has its special method."""
    by_python = getattr(operator, f"__{special}__")

    def on_elements(*values: Any) -> Any:
        return not values[0] if special == "invert" and type(values[0]) is bool else on_numbers(*values)

    def apply(*values: Any) -> Any:
        left, right = values[0], values[-1]
        if left.__class__ in NUMBER_TYPES and right.__class__ in NUMBER_TYPES:
            return on_numbers(*values)
        if isinstance(left, TrackedArray) or (isinstance(right, TrackedArray) and not _is_record(left, special)):
            return elementwise(numbers, on_elements, *values)
        if all(isinstance(value, int) or value.__class__ in NUMBER_TYPES for value in values):
            return on_numbers(*(value if value.__class__ in NUMBER_TYPES else int(value) for value in values))
        if left.__class__ in NUMBER_TYPES and _is_record(right, f"r{special}"):  # NumPy would take it for an array.
            return getattr(right, f"__r{special}__")(left)
        return by_python(*values)

    return apply


def _is_record(value: Any, special: str) -> bool:
    """Returns whether the kernel's source gives the value's class a special method."""
    return hasattr(getattr(type(value), f"__{special}__", None), "__code__")


def _mapped(numbers: Numbers, on_numbers: Function) -> Function:
    """Extends a function of numbers to arrays and sequences."""

    def apply(*values: Any, **options: Any) -> Any:
        if any(isinstance(value, TrackedArray | tuple | list) for value in values):
            return elementwise(numbers, functools.partial(on_numbers, **options), *values)
        return on_numbers(*values, **options)

    return apply


def _cast(numbers: Numbers, type_: type, value: Any) -> Any:
    if isinstance(value, TrackedArray) and value.ndim and type_ not in (bool, float):
        return new_array(numbers, type_, value.shape, value.values())
    return numbers.cast(type_, value[()] if isinstance(value, TrackedArray) else value)


def _extreme(numbers: Numbers, choose: Function) -> Function:
    """Returns `min` or `max` as a kernel has it, with the operands converted to one type."""

    def apply(*operands: Any) -> Any:
        values: Iterable[Any] = operands if operands[1:] else list(operands[0])
        if not values:
            raise FaultError
        if all(value.__class__ is int for value in values):
            return choose(values)
        type_ = functools.reduce(numbers.join, map(type, values))
        return choose(numbers.cast(type_, value) for value in values)

    return apply


def _range(*bounds: Any) -> range:
    if len(bounds) == 3 and bounds[2] == 0:
        raise FaultError
    return range(*bounds)


def _in_place(operation: Function, target: Any, value: Any) -> Any:
    """Does an augmented assignment, and returns what its target is then to hold."""
    if isinstance(target, TrackedArray) and target.ndim:
        result = operation(target, value)
        if result.shape != target.shape:
            raise FaultError
        target.assign(result)
        return target
    if isinstance(target, list):
        target[:] = operation(target, value)
        return target
    return operation(target, value)


def _reduce_into(numbers: Numbers, operation: Function, target: Any, value: Any, index: Any = ...) -> Any:
    """Does an update in which all items may take part, and returns what the parameter is then to hold."""
    if not isinstance(target, TrackedArray):
        return operation(target, value)
    place = target.view(index)
    old = new_array(numbers, place.allocation.type_, place.shape, place.values(ATOMIC))
    place.assign(elementwise(numbers, operation, old, value), ATOMIC)
    return target


def _as_fault(raised: Any) -> FaultError:
    """Returns the fault for an exception, or a class of them, that a kernel raises."""
    class_ = raised if isinstance(raised, type) else type(raised)
    fault = FaultError()
    fault.raised = class_ if class_ in vars(builtins).values() else None
    return fault
