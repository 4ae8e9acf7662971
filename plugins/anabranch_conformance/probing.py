"""Checks that try many expressions, or a small function, with one kernel. A compile costs far more than a launch."""

from __future__ import annotations

import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import anabranch as ab
from anabranch_conformance import oracle
from anabranch_conformance.comparing import differs
from anabranch_conformance.oracle.numbers import numbers_for

ROW = 150
"""The usual length of a grid: enough items for two steps of the widest vectors, and a ragged end."""


def _batch(expressions: list[str], operands: Iterable[str], prelude: str, for_oracle: bool = False) -> str:
    """Returns the source of a kernel that evaluates all the expressions.

    Each result is stored both as an int and as a float, which between them tell any two values apart. The oracle's
    version also marks, in `fixed`, the results that the contract fixes on this device.
    """
    names = list(operands)
    lines = ["i = ab.index()", *(f"{name} = {name}_column[i]" for name in names), textwrap.dedent(prelude).strip()]
    for row, expression in enumerate(expressions):
        steps = [f"result = {expression}", f"ints[{row}, i] = result", f"floats[{row}, i] = result"]
        if for_oracle:
            steps[2:] = [f"fixed[0, {row}, i] = 1", steps[2], f"fixed[1, {row}, i] = 1"]
            steps = [f"try: {'; '.join(steps)}", "except UnspecifiedError: pass"]
        lines += steps
    parameters = ", ".join([*["fixed"] * for_oracle, "ints", "floats", *(f"{name}_column" for name in names)])
    return f"def batch({parameters}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def result_arrays(rows: int, count: int) -> list[NDArray[Any]]:
    """Returns two arrays of zeros, of the device's widest int and its widest float."""
    numbers = numbers_for(ab.current_device().capabilities)
    return [np.zeros((rows, count), type_) for type_ in (numbers.int_type, numbers.float_type)]


def usable(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Returns a mask of the operands that the current device is bound to treat as NumPy does."""
    numbers = numbers_for(ab.current_device().capabilities)
    if values.dtype.kind != "f" or numbers.has_specials:
        return np.ones(values.shape, bool)
    subnormal = (values != 0) & (abs(values) < np.finfo(values.dtype).smallest_normal)
    return np.asarray(~subnormal & np.isfinite(values))


def check_expressions(expressions: Iterable[str], prelude: str = "", **columns: NDArray[Any]) -> None:
    """Asserts that each expression gives what the oracle does, for the operands in every row of the columns.

    Operands and results are left out where the device's capabilities leave them open.
    """
    kept = np.all([usable(column) for column in columns.values()], axis=0)
    columns = {name: column[kept] for name, column in columns.items()}
    listed, count, capabilities = list(expressions), int(kept.sum()), ab.current_device().capabilities
    found, expected = result_arrays(len(listed), count), result_arrays(len(listed), count)
    fixed = np.ones((2, len(listed), count), bool)
    arguments = [*expected, *(column.copy() for column in columns.values())]
    if is_partial := not capabilities >= {"strict-math", "ieee-specials", "int64"}:
        arguments.insert(0, fixed := np.zeros_like(fixed))
    assert not oracle.run(_batch(listed, columns, prelude, is_partial), (count,), arguments, None, capabilities).faults
    assert fixed.any(), "the rule checks nothing on this device"
    ab.kernel_from_source(_batch(listed, columns, prelude), math="strict")[count](*found, *columns.values())
    wrong = (differs(found[0], expected[0]) & fixed[0]) | (differs(found[1], expected[1]) & fixed[1])
    problems = []
    for row in np.flatnonzero(wrong.any(axis=1)):
        at = int(wrong[row].argmax())
        operands = ", ".join(f"{name} = {column[at]!r}" for name, column in columns.items() if name in listed[row])
        got, wanted = (f"{ints[row, at]} or {floats[row, at]}" for ints, floats in (found, expected))
        problems.append(f"{listed[row]} with {operands} (item {at}): got {got}, expected {wanted}")
    assert not problems, "\n".join(problems)


def check_values(
    expected: Mapping[str, float], prelude: str = "", options: Mapping[str, Any] | None = None, **operands: Any
) -> None:
    """Asserts that each expression has the given value, in every item.

    The operands are NumPy scalars, read from arrays.
    """
    kernel = ab.kernel_from_source(_batch(list(expected), operands, prelude), **{"math": "strict", **(options or {})})
    ints, floats = result_arrays(len(expected), ROW)
    kernel[ROW](ints, floats, *(np.full(ROW, operand) for operand in operands.values()))
    rounds_exactly = "strict-math" in ab.current_device().capabilities
    problems = []
    for row, (expression, value) in enumerate(expected.items()):
        as_float = np.full(ROW, value, floats.dtype)
        wrong = differs(floats[row], as_float)
        if not isinstance(value, float | np.floating):
            wrong &= rounds_exactly or float(as_float[0]) == value
            wrong |= differs(ints[row], np.full(ROW, value).astype(ints.dtype))
        if wrong.any():
            at = wrong.argmax()
            problems.append(f"{expression}: got {ints[row, at]} or {floats[row, at]}, expected {value!r}")
    assert not problems, "\n".join(problems)


def check_like_python(function: Callable[[int, int], int], rows: Iterable[tuple[int, int]] | None = None) -> None:
    """Asserts that a function of two small ints gives the same in a kernel as when Python calls it."""
    pairs = list(rows or ((a, b) for a in range(-6, 13) for b in range(-4, 7)))

    def apply(out: Any, a: Any, b: Any) -> None:
        i = ab.index()
        out[i] = function(int(a[i]), int(b[i]))

    out = np.zeros(len(pairs), np.int32)
    ab.kernel(apply)[len(pairs)](out, *np.array(pairs, np.int32).T.copy())
    assert dict(zip(pairs, out.tolist(), strict=True)) == {pair: function(*pair) for pair in pairs}


GROUPS = {
    "int32": (3, 7),
    "uint32": (1, 64),
    "int64": (2, 50),
    "uint64": (8, 8),
    "float32": (5, 33),
    "float64": (16, 2),
}
"""A shape of group for each dtype. Rules that share them share their compiled kernels."""


def group_results(rows: NDArray[Any], group: tuple[int, int]) -> NDArray[Any]:
    """Returns each item's sum, running sum, minimum and maximum, when each row is the operands of a group."""

    def combine(out: Any, x: Any) -> None:
        at = ab.index()
        out[0][at], out[1][at] = ab.group_sum(x[at]), ab.group_cumsum(x[at])
        out[2][at], out[3][at] = ab.group_min(x[at]), ab.group_max(x[at])

    out = np.zeros((4, len(rows) * group[0], group[1]), rows.dtype)
    ab.kernel(combine, group=group)[out.shape[1:]](out, rows.reshape(out.shape[1:]))
    return out.reshape(4, *rows.shape)


def refusal(body: str, *, error: type[ab.Error] = ab.CompileError, group: int | None = None, **arrays: Any) -> ab.Error:
    """Launches `body`, which must fail at the line marked "# here", and returns the error.

    The body can use `i`, `out` and the arrays.
    """
    lines = ["i = ab.index()", *textwrap.dedent(body).strip().splitlines()]
    source = f"def refused({', '.join(['out', *arrays])}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
    out = np.zeros(8, np.int32)
    with pytest.raises(error) as caught:
        ab.kernel_from_source(source, group=group)[8](out, *(np.full(8, value) for value in arrays.values()))
    assert caught.value.location is not None
    assert "# here" in source.splitlines()[caught.value.location.lineno - 1], caught.value
    assert not out.any()
    return caught.value


def faulting_line(error: ab.Error) -> str:
    """Returns the text of the line that an error points at, which must be in the calling rule's file."""
    assert error.location is not None
    assert error.location.filename == inspect.stack(0)[1].filename
    return linecache.getline(error.location.filename, error.location.lineno).strip()
