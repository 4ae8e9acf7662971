"""The functions of `np.linalg` for small matrices. Each handler reads the elements, and gives them to a routine."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from anabranch.errors import CompileError
from anabranch.frontend.arrays.operands import FALSE, as_array, call, common_dtype, flag
from anabranch.frontend.library.routine_calls import call_routine, unless_rare
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue
from anabranch.frontend.values.ndarrays.new_arrays import constant_shape
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_ELIMINATED, _DECOMPOSED = range(1, 9), range(2, 4)
"""The sizes of the matrices that `elimination` and `decompositions` take."""
_MOST_COLUMNS = 16
"""Of the right side of `solve`."""
_TRUE, _LOWER = SymbolicNumber(True), HostObject("L")


def _shape(cx: Translator, name: str, array: ArrayValue, ranks: Sequence[int] = (2,)) -> tuple[int, int]:
    """The numbers of rows and columns, which are compiled in. A vector is one column."""
    if array.ndim not in ranks:
        wanted = "a vector or a matrix" if 1 in ranks else "one matrix"
        hint = "give it one at a time, such as `a[i]`" if array.ndim > 2 else "give it its axes, with np.reshape"
        raise cx.error(code="bad-shape", message=f"`{name}` needs {wanted}, not {array.describe()}", hint=hint)
    shape = constant_shape(cx, array.shape, f"the shape of the argument of `{name}`")
    return shape[0], shape[1] if array.ndim == 2 else 1


def _square(cx: Translator, name: str, value: Symbolic, sizes: range | None) -> tuple[ArrayValue, int]:
    """A square matrix, and its size."""
    matrix = as_array(cx, value)
    height, width = _shape(cx, name, matrix)
    if height != width:
        message = f"`{name}` needs a square matrix, not one of {height} x {width}"
        if name.startswith("svd"):
            raise _leave_to_numpy(cx, "bad-shape", f"in a kernel, {message}", name)
        raise cx.error(code="bad-shape", message=message)
    if sizes is not None and height not in sizes:
        low, high = sizes[0], sizes[-1]
        message = f"in a kernel, `{name}` takes matrices from {low} x {low} to {high} x {high}, not {height} x {width}"
        raise _leave_to_numpy(cx, "bad-shape", message, name)
    return matrix, height


def _leave_to_numpy(cx: Translator, code: str, message: str, name: str) -> CompileError:
    hint = f"store the matrices in one array, and call np.linalg.{name} on that outside the kernel"
    return cx.error(code=code, message=message, hint=hint)


def _working_dtype(cx: Translator, *arrays: ArrayValue) -> elements.DType:
    """The dtype of the results. Integers count as Python floats, and halves as the float32s that they are read as."""
    dtypes = [elements.dtype_of(cx, array.sample(cx)) for array in arrays]
    return common_dtype(cx, [dtype if dtype.kind in "fc" else cx.float_type.dtype for dtype in dtypes])


def _rows(cx: Translator, array: ArrayValue, dtype: elements.DType, half: str | None = None) -> Symbolic:
    """The elements, converted, as a tuple of rows. If a `half`, "L" or "U", is given, the other is its mirror image."""
    height, width = (*constant_shape(cx, array.shape, "the shape of a matrix"), 1)[:2]

    @functools.cache
    def element(*index: int) -> Symbolic:
        return elements.convert(cx, array.at(cx, index[: array.ndim]), dtype)

    def row(i: int) -> Symbolic:
        places = [sorted((i, j), reverse=half == "L") if half else [i, j] for j in range(width)]
        return SymbolicTuple(element(*place) for place in places)

    return SymbolicTuple(map(row, range(height)))


def _eliminate(cx: Translator, name: str, size: int, dtype: elements.DType, *arrays: ArrayValue) -> Symbolic:
    """The result of `det`, `inv` or `solve`: from cofactors where those serve, and otherwise by elimination."""
    rows = [_rows(cx, array, dtype) for array in arrays]
    if size not in (2, 3) or dtype.kind == "c":
        return call_routine(cx, f"elimination.{name}", *rows)
    usual, is_accurate = call_routine(cx, f"cofactors.{name}", *rows).parts or ()
    return unless_rare(
        cx, cx.not_(is_accurate.truth(cx)), usual, lambda: call_routine(cx, f"elimination.{name}", *rows)
    )


def _det(cx: Translator, a: Symbolic) -> Symbolic:
    matrix, size = _square(cx, "det", a, _ELIMINATED)
    return _eliminate(cx, "det", size, _working_dtype(cx, matrix), matrix)


def _slogdet(cx: Translator, a: Symbolic) -> Symbolic:
    matrix, _ = _square(cx, "slogdet", a, _ELIMINATED)
    return call_routine(cx, "elimination.slogdet", _rows(cx, matrix, _working_dtype(cx, matrix)))


def _inv(cx: Translator, a: Symbolic) -> Symbolic:
    matrix, size = _square(cx, "inv", a, _ELIMINATED)
    dtype = _working_dtype(cx, matrix)
    return call(cx, np.array, _eliminate(cx, "inv", size, dtype, matrix), HostObject(dtype))


def _solve(cx: Translator, a: Symbolic, b: Symbolic) -> Symbolic:
    (matrix, size), right = _square(cx, "solve", a, _ELIMINATED), as_array(cx, b)
    height, width = _shape(cx, "solve", right, (1, 2))
    if height != size:
        raise cx.error(code="bad-shape", message=f"`solve` has a matrix of {size} rows, and a right side of {height}")
    if not 1 <= width <= _MOST_COLUMNS:
        raise cx.error(
            code="bad-shape",
            message=f"in a kernel, `solve` takes a right side of 1 to {_MOST_COLUMNS} columns, not {width}",
            hint="solve for one column at a time, in a loop",
        )
    dtype = _working_dtype(cx, matrix, right)
    rows = _eliminate(cx, "solve", size, dtype, matrix, right)
    if right.ndim == 1:
        rows = SymbolicTuple(row.subscript(cx, ZERO, "a row") for row in rows.parts or ())
    return call(cx, np.array, rows, HostObject(dtype))


def _cholesky(cx: Translator, a: Symbolic, /, *, upper: Symbolic = FALSE) -> Symbolic:
    (matrix, _), is_upper = _square(cx, "cholesky", a, _ELIMINATED), flag(cx, upper, "upper")
    dtype = _working_dtype(cx, matrix)
    rows = _rows(cx, matrix, dtype, "U" if is_upper else "L")
    return call(
        cx, np.array, call_routine(cx, "elimination.cholesky", rows, SymbolicNumber(is_upper)), HostObject(dtype)
    )


def _matrix_power(cx: Translator, a: Symbolic, n: Symbolic) -> Symbolic:
    (matrix, size), exponent = _square(cx, "matrix_power", a, None), cx.extent(n, "the exponent of `matrix_power`")
    if exponent == 0:
        return cx.frames[-1].invoke(np.eye, [SymbolicNumber(size)], {"dtype": HostObject(matrix.dtype)})
    base = result = (matrix if exponent > 0 else call(cx, np.linalg.inv, matrix)).kept(cx)
    for bit in bin(abs(exponent))[3:]:
        for factor in (result, base) if bit == "1" else (result,):
            result = call(cx, operator.matmul, result, factor).kept(cx)
    return result


def _decompose(cx: Translator, name: str, a: Symbolic, half: str | None = None) -> Symbolic:
    matrix, _ = _square(cx, name, a, _DECOMPOSED)
    if matrix.dtype.kind == "c":
        raise _leave_to_numpy(cx, "unsupported-type", f"in a kernel, `{name}` takes only real matrices", name)
    return call_routine(cx, f"decompositions.{name}", _rows(cx, matrix, _working_dtype(cx, matrix), half))


def _svd(
    cx: Translator,
    a: Symbolic,
    full_matrices: Symbolic = _TRUE,  # makes no difference to a square matrix
    compute_uv: Symbolic = _TRUE,
    hermitian: Symbolic = FALSE,
) -> Symbolic:
    name = "svd" if flag(cx, compute_uv, "compute_uv") else "svdvals"
    return _decompose(cx, name, a, "L" if flag(cx, hermitian, "hermitian") else None)


def _symmetric(name: str) -> Handler:
    """The handler of `eigh` or `eigvalsh`."""

    def handler(cx: Translator, a: Symbolic, UPLO: Symbolic = _LOWER) -> Symbolic:
        if not isinstance(UPLO.host, str) or UPLO.host.upper() not in ("L", "U"):
            raise cx.error(code="bad-call", message=f"the `UPLO` of `{name}` must be 'L' or 'U'")
        return _decompose(cx, name, a, UPLO.host.upper())

    return handler


FUNCTIONS: dict[object, Handler] = {
    np.linalg.det: _det,
    np.linalg.slogdet: _slogdet,
    np.linalg.inv: _inv,
    np.linalg.solve: _solve,
    np.linalg.cholesky: _cholesky,
    np.linalg.matrix_power: _matrix_power,
    np.linalg.svd: _svd,
    np.linalg.svdvals: lambda cx, x, /: _decompose(cx, "svdvals", x),
    np.linalg.eigh: _symmetric("eigh"),
    np.linalg.eigvalsh: _symmetric("eigvalsh"),
}
"""The handler of each function."""
