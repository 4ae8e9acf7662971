"""Ways to try many expressions, or a small function, with one kernel. A compile costs far more than a launch."""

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

ROW = 150
"""Enough items for two steps of the widest vectors, and a ragged end."""


def _batch(expressions: list[str], operands: Iterable[str], prelude: str) -> str:
    """Each result is stored both as an int and as a float, which between them tell any two values apart."""
    names = list(operands)
    lines = ["i = ab.index()", *(f"{name} = {name}_column[i]" for name in names), textwrap.dedent(prelude).strip()]
    for row, expression in enumerate(expressions):
        lines += [f"result = {expression}", f"ints[{row}, i] = result", f"floats[{row}, i] = result"]
    parameters = ", ".join(["ints", "floats", *(f"{name}_column" for name in names)])
    return f"def batch({parameters}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def _results(rows: int, count: int) -> list[NDArray[Any]]:
    return [np.zeros((rows, count), np.int64), np.zeros((rows, count), np.float64)]


def check_expressions(expressions: Iterable[str], prelude: str = "", **columns: NDArray[Any]) -> None:
    """Each expression must give what the oracle does, for the operands in every row of the columns."""
    listed = list(expressions)
    source, count = _batch(listed, columns, prelude), len(next(iter(columns.values())))
    found, expected = _results(len(listed), count), _results(len(listed), count)
    assert not oracle.run(source, (count,), [*expected, *(column.copy() for column in columns.values())]).faults
    ab.kernel_from_source(source, math="strict")[count](*found, *columns.values())
    wrong = differs(found[0], expected[0]) | differs(found[1], expected[1])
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
    """Each expression must have the given value, in every item. The operands are NumPy scalars, read from arrays."""
    kernel = ab.kernel_from_source(_batch(list(expected), operands, prelude), **{"math": "strict", **(options or {})})
    ints, floats = _results(len(expected), ROW)
    kernel[ROW](ints, floats, *(np.full(ROW, operand) for operand in operands.values()))
    problems = []
    for row, (expression, value) in enumerate(expected.items()):
        found = (floats if isinstance(value, float | np.floating) else ints)[row]
        wrong = differs(found, np.full(ROW, value).astype(found.dtype)) | differs(
            floats[row], np.full(ROW, float(value))
        )
        if wrong.any():
            at = wrong.argmax()
            problems.append(f"{expression}: got {ints[row, at]} or {floats[row, at]}, expected {value!r}")
    assert not problems, "\n".join(problems)


def check_like_python(function: Callable[[int, int], int], rows: Iterable[tuple[int, int]] | None = None) -> None:
    """A function of two small ints must give the same in a kernel as when Python calls it."""
    pairs = list(rows or ((a, b) for a in range(-6, 13) for b in range(-4, 7)))

    def apply(out: Any, a: Any, b: Any) -> None:
        i = ab.index()
        out[i] = function(int(a[i]), int(b[i]))

    out = np.zeros(len(pairs), np.int32)
    ab.kernel(apply)[len(pairs)](out, *np.array(pairs, np.int32).T.copy())
    assert dict(zip(pairs, out.tolist(), strict=True)) == {pair: function(*pair) for pair in pairs}


def refusal(body: str, *, error: type[ab.Error] = ab.CompileError, group: int | None = None, **arrays: Any) -> ab.Error:
    """The error from launching `body`, which has `i`, `out` and the arrays. It must point at the line marked "here"."""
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
    """The text of the line that an error points at, which must be in the calling rule's file."""
    assert error.location is not None
    assert error.location.filename == inspect.stack(0)[1].filename
    return linecache.getline(error.location.filename, error.location.lineno).strip()
