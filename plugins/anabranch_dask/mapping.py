"""`map_blocks`: checks what it can on the client, and builds the graph."""

from __future__ import annotations

import inspect
import linecache
import math
import sys
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import DTypeLike

import anabranch as ab
from anabranch import spi
from anabranch_dask import packing, workers
from anabranch_dask.blocks import BlockTask

_BOUNDARIES = ("none", "nearest", "periodic", "reflect")


def map_blocks(
    kernel: ab.Kernel,
    *args: Any,
    dtype: DTypeLike,
    depth: Any = 0,
    boundary: Any = "none",
    device: str | ab.Device | ab.Context | None = None,
) -> da.Array:
    """A lazy array, each block of which is the `out` of `kernel[block.shape](*args, out)`.

    Args:
        args: Each Dask array, also in a tuple or a dataclass, is replaced by its block. The rest goes to every launch.
        dtype: The dtype of `out`, which starts as zeros.
        depth: The halo around each block, as in `dask.array.map_overlap`. It is trimmed from `out`.
        boundary: The contents of the halo at the array's edges, as in `dask.array.map_overlap`.
        device: A spec for the workers to read. By default each uses its own device.
    """
    frame = sys._getframe(1)
    filename, lineno = frame.f_code.co_filename, frame.f_lineno
    caller = spi.Location(filename, lineno, line=linecache.getline(filename, lineno).rstrip())
    found = dict(packing.arrays_in(args))
    lazy = {path: array for path, array in found.items() if isinstance(array, da.Array)}
    whole = {path: np.array(array, order="C") for path, array in found.items() if path not in lazy}
    try:
        _check_call(kernel, args)
        ndim = _check_arrays(list(lazy.values()))
        _check_halo(depth, boundary, ndim)
        dtype = _supported_dtype(dtype)
        spec = None if device is None else workers.spec_of(device)
        frozen = packing.freeze(kernel, packing.with_parts(args, dict.fromkeys(found)))
        task = BlockTask(kernel.__name__, frozen, tuple(lazy), tuple(whole), dtype, spec, caller)
        options: dict[str, Any] = {"dtype": dtype, "meta": np.empty((0,) * ndim, dtype)}
        if whole:  # As a task of their own, they go to each worker once.
            options["whole"] = delayed(tuple(whole.values()), traverse=False, pure=True)
        return _overlap(task, list(lazy.values()), depth, boundary, options)
    except ab.Error as error:
        error.location = caller
        raise


def _overlap(task: BlockTask, arrays: list[da.Array], depth: Any, boundary: Any, options: dict[str, Any]) -> da.Array:
    try:
        result: da.Array = da.map_overlap(task, *arrays, depth=depth, boundary=boundary, **options)  # type: ignore[no-untyped-call]
    except (TypeError, ValueError, NotImplementedError) as error:
        raise _bad_blocks(f"Dask cannot cut the arrays into blocks with this depth and boundary: {error}") from error
    return result


def _check_call(kernel: object, args: tuple[Any, ...]) -> None:
    if not isinstance(kernel, ab.Kernel):
        raise _bad_blocks(f"map_blocks takes a kernel, not a {type(kernel).__name__} object", "put @ab.kernel above it")
    try:
        inspect.signature(kernel).bind(*args, None)
    except TypeError as error:
        raise ab.LaunchError(
            f"the kernel {kernel.__name__} cannot take these {len(args)} arguments and then `out`: {error}",
            code="argument-binding",
            hint="map_blocks makes the output, and passes it last",
        ) from None


def _check_arrays(arrays: list[da.Array]) -> int:
    """Refuse arrays that cannot make a grid, and return the number of the result's dimensions."""
    if not arrays:
        raise _bad_blocks("map_blocks needs a Dask array among its arguments", "make one with dask.array.from_array")
    for array in arrays:
        _supported_dtype(array.dtype)
    shapes = [array.shape for array in arrays]
    ndim = max(map(len, shapes))
    if not 1 <= ndim <= 8:
        raise _bad_blocks(f"a grid has 1 to 8 dimensions, and the blocks have {ndim}", "reshape the array")
    if not any(math.isnan(extent) for shape in shapes for extent in shape):
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            message = f"the Dask arrays have shapes that do not match: {', '.join(map(str, shapes))}"
            raise _bad_blocks(message, "pass an array that every block needs whole as a NumPy array") from None
    return ndim


def _check_halo(depth: Any, boundary: Any, ndim: int) -> None:
    """Refuse a bad depth or boundary, which Dask would take for something else, and fail late or not at all."""
    for option in (depth, boundary):
        axes = option if isinstance(option, dict) else range(len(option)) if isinstance(option, tuple) else ()
        for axis in (axis for axis in axes if axis not in range(ndim)):
            raise _bad_blocks(f"the blocks have no axis {axis!r}", "number the axes of depth and boundary from 0")
    for size in _leaves(depth):
        if size is not None and not (isinstance(size, int | np.integer) and size >= 0):
            raise _bad_blocks(f"a depth is an integer that is not negative, not {size!r}")
    for rule in _leaves(boundary):
        if isinstance(rule, str) and rule not in _BOUNDARIES:
            raise _bad_blocks(f"there is no boundary {rule!r}", f"use a number, or one of {', '.join(_BOUNDARIES)}")


def _leaves(option: Any) -> list[Any]:
    """The values in an option, at any depth of dicts, lists and tuples."""
    parts = option.values() if isinstance(option, dict) else option
    return [leaf for part in parts for leaf in _leaves(part)] if isinstance(option, dict | list | tuple) else [option]


def _supported_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The dtype in the host's byte order, or `UnsupportedError` if kernels have no such type."""
    try:
        name = dtype if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name
        scalar: type[np.generic] = getattr(ab, "bool_" if name == "bool" else name)
        return np.dtype(scalar)
    except (AttributeError, TypeError, ValueError):
        message = f"the dtype {dtype} is not supported"
        hint = "use one of those that anabranch names, such as ab.float32"
        raise ab.UnsupportedError.also(TypeError)(message, code="unsupported-dtype", hint=hint) from None


def _bad_blocks(message: str, hint: str | None = None) -> ab.LaunchError:
    return ab.LaunchError(message, code="bad-blocks", hint=hint)
