"""The functions of `np.linalg` for small matrices. Each handler reads the elements, and gives them to a routine."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anabranch.errors import CompileError
from anabranch.frontend.library.routine_calls import call_routine
from anabranch.frontend.values import elements, operator_dispatch
from anabranch.frontend.values.elements import DType
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator
from anabranch.frontend.values.tuple_values import SymbolicTuple

_ELIMINATED, _DECOMPOSED = range(1, 9), range(2, 4)
"""The sizes of the matrices that `elimination` and `decompositions` take."""
_MOST_COLUMNS = 16
"""Of the right side of `solve`."""
_TRUE, _FALSE, _LOWER = SymbolicNumber(True), SymbolicNumber(False), HostObject("L")


class _Operand(NamedTuple):
    """An array whose shape is known while compiling."""

    array: Symbolic
    shape: tuple[int, ...]
    dtype: DType

    def rows(self, cx: Translator, dtype: DType, triangle: str | None = None) -> Symbolic:
        """The elements, converted, as a tuple of rows. A vector is one column.

        With a `triangle`, "L" or "U", only that one is read, and the other is its mirror image.
        """

        @functools.cache
        def element(*index: int) -> Symbolic:
            position = SymbolicTuple(map(SymbolicNumber, index[: len(self.shape)]))
            return elements.convert(cx, self.array.subscript(cx, position, "the matrix"), dtype)

        def row(i: int) -> Symbolic:
            places = [sorted((i, j), reverse=triangle == "L") if triangle else (i, j) for j in range(width)]
            return SymbolicTuple(element(*place) for place in places)

        height, width = (*self.shape, 1)[:2]
        return SymbolicTuple(map(row, range(height)))


def _operand(cx: Translator, name: str, value: Symbolic, ranks: Sequence[int] = (2,)) -> _Operand:
    if issubclass(value.python_class, tuple | list):
        value = cx.frames[-1].invoke(np.array, [value])
    if not issubclass(value.python_class, np.ndarray):
        raise cx.error(code="bad-operand", message=f"`{name}` needs an array, not {value.describe()}")
    extents = value.attribute(cx, "shape", "shape").iterate(cx) or ()
    if len(extents) not in ranks:
        wanted = "a vector or a matrix" if 1 in ranks else "one matrix"
        hint = "give it one at a time, such as `a[i]`" if len(extents) > 2 else "give it two axes, with `.reshape`"
        raise cx.error(code="bad-shape", message=f"`{name}` needs {wanted}, not {value.describe()}", hint=hint)
    shape = tuple(cx.extent(extent, f"the shape of the argument of `{name}`") for extent in extents)
    dtype = value.attribute(cx, "dtype", "dtype").host
    assert isinstance(dtype, np.dtype)
    return _Operand(value, shape, dtype)


def _square(cx: Translator, name: str, value: Symbolic, sizes: range | None) -> _Operand:
    matrix = _operand(cx, name, value)
    height, width = matrix.shape
    if height != width:
        is_svd = name.startswith("svd") and max(matrix.shape) in _DECOMPOSED
        hint = "pad it with zeros, which adds singular values of zero" if is_svd else None
        message = f"in a kernel, `{name}` needs a square matrix, not one of {height} x {width}"
        raise cx.error(code="bad-shape", message=message, hint=hint)
    if sizes is not None and height not in sizes:
        low, high = sizes[0], sizes[-1]
        message = f"in a kernel, `{name}` takes matrices from {low} x {low} to {high} x {high}, not {height} x {width}"
        raise _leave_to_numpy(cx, "bad-shape", message, name)
    return matrix


def _leave_to_numpy(cx: Translator, code: str, message: str, name: str) -> CompileError:
    hint = f"store the matrices in one array, and call np.linalg.{name} on that outside the kernel"
    return cx.error(code=code, message=message, hint=hint)


def _working_dtype(cx: Translator, *operands: _Operand) -> DType:
    """The dtype of the results. As in NumPy, integers count as Python floats."""
    dtypes = [operand.dtype for operand in operands]
    floats = [cx.float_type.dtype if d.kind in "biu" else np.dtype(np.float32) if d.itemsize < 4 else d for d in dtypes]
    return np.result_type(*floats)


def _flag(cx: Translator, value: Symbolic, name: str) -> bool:
    return bool(cx.extent(value, f"`{name}`"))


def _eliminating(name: str) -> Handler:
    """The handler of a function of one matrix that has no options."""

    def handler(cx: Translator, a: Symbolic) -> Symbolic:
        matrix = _square(cx, name, a, _ELIMINATED)
        return call_routine(cx, f"elimination.{name}", matrix.rows(cx, _working_dtype(cx, matrix)))

    return handler


def _solve(cx: Translator, a: Symbolic, b: Symbolic) -> Symbolic:
    matrix, right = _square(cx, "solve", a, _ELIMINATED), _operand(cx, "solve", b, (1, 2))
    if right.shape[0] != matrix.shape[0]:
        raise cx.error(
            code="bad-shape",
            message=f"`solve` has a matrix of {matrix.shape[0]} rows, and a right side of {right.shape[0]}",
        )
    if not 1 <= (*right.shape, 1)[1] <= _MOST_COLUMNS:
        raise cx.error(
            code="bad-shape",
            message=f"in a kernel, `solve` takes from 1 to {_MOST_COLUMNS} right sides, not {right.shape[1]}",
            hint="solve for one column at a time, in a loop",
        )
    dtype = _working_dtype(cx, matrix, right)
    routine = "elimination.solve_vector" if len(right.shape) == 1 else "elimination.solve"
    return call_routine(cx, routine, matrix.rows(cx, dtype), right.rows(cx, dtype))


def _cholesky(cx: Translator, a: Symbolic, /, *, upper: Symbolic = _FALSE) -> Symbolic:
    matrix, is_upper = _square(cx, "cholesky", a, _ELIMINATED), _flag(cx, upper, "upper")
    rows = matrix.rows(cx, _working_dtype(cx, matrix), "U" if is_upper else "L")
    return call_routine(cx, "elimination.cholesky", rows, SymbolicNumber(is_upper))


def _matrix_power(cx: Translator, a: Symbolic, n: Symbolic) -> Symbolic:
    matrix, exponent = _square(cx, "matrix_power", a, None), cx.extent(n, "the exponent of `matrix_power`")
    invoke = cx.frames[-1].invoke
    if exponent == 0:
        return invoke(np.eye, [SymbolicNumber(matrix.shape[0])], {"dtype": HostObject(matrix.dtype)})
    base = result = (matrix.array if exponent > 0 else invoke(np.linalg.inv, [matrix.array])).kept(cx)
    for bit in bin(abs(exponent))[3:]:
        for factor in (result, base) if bit == "1" else (result,):
            result = operator_dispatch.binary(cx, Operation("@"), result, factor).kept(cx)
    return result


def _decompose(cx: Translator, name: str, a: Symbolic, triangle: str | None = None) -> Symbolic:
    matrix = _square(cx, name, a, _DECOMPOSED)
    if matrix.dtype.kind == "c":
        raise _leave_to_numpy(cx, "unsupported-type", f"in a kernel, `{name}` takes only real matrices", name)
    return call_routine(cx, f"decompositions.{name}", matrix.rows(cx, _working_dtype(cx, matrix), triangle))


def _svd(
    cx: Translator,
    a: Symbolic,
    full_matrices: Symbolic = _TRUE,  # makes no difference to a square matrix
    compute_uv: Symbolic = _TRUE,
    hermitian: Symbolic = _FALSE,
) -> Symbolic:
    name = "svd" if _flag(cx, compute_uv, "compute_uv") else "svdvals"
    return _decompose(cx, name, a, "L" if _flag(cx, hermitian, "hermitian") else None)


def _symmetric(name: str) -> Handler:
    """The handler of `eigh` or `eigvalsh`."""

    def handler(cx: Translator, a: Symbolic, UPLO: Symbolic = _LOWER) -> Symbolic:
        if not isinstance(UPLO.host, str) or UPLO.host.upper() not in ("L", "U"):
            raise cx.error(code="bad-call", message=f"the `UPLO` of `{name}` must be 'L' or 'U'")
        return _decompose(cx, name, a, UPLO.host.upper())

    return handler


FUNCTIONS: dict[object, Handler] = {
    **{getattr(np.linalg, name): _eliminating(name) for name in ("det", "slogdet", "inv")},
    np.linalg.solve: _solve,
    np.linalg.cholesky: _cholesky,
    np.linalg.matrix_power: _matrix_power,
    np.linalg.svd: _svd,
    np.linalg.svdvals: lambda cx, x, /: _decompose(cx, "svdvals", x),
    np.linalg.eigh: _symmetric("eigh"),
    np.linalg.eigvalsh: _symmetric("eigvalsh"),
}
"""The handler of each function."""
