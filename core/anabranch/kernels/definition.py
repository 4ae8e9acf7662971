"""`ab.kernel`, and the object that it makes."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeAlias, overload

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError, LaunchError
from anabranch.kernels import grids
from anabranch.kernels.options import KernelOptions

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from anabranch.compiler import Source
    from anabranch.kernels.launch import Launch

Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Body: TypeAlias = Callable[..., object]

_KEPT_GRIDS = 64
_all_ints = frozenset({int}).issuperset


class Kernel:
    """A function that runs once for each item of a grid: `kernel[grid](*args)`. `ab.kernel` makes one."""

    __name__: str
    __qualname__: str
    __iter__ = None  # Otherwise Python would iterate by subscripting, for ever.

    def __init__(self, source: Source, options: KernelOptions) -> None:
        from anabranch.kernels.launch import Dispatcher  # It brings in the compiler, which `import anabranch` must not.

        functools.update_wrapper(self, source.function, updated=())
        self._source = source
        self._options = options
        self._dispatcher = Dispatcher(source, options)
        self._launches: dict[object, Launch] = {}

    def __getitem__(self, grid: Extents) -> Launch:
        """The launch of exactly this many items, on 1 to 3 axes. Call it with the kernel's arguments."""
        # Only plain ints are looked up, since 4.0 and True would pass for the ints that they equal.
        if type(grid) is not int and not (type(grid) is tuple and _all_ints(map(type, grid))):
            grid = grids.exact(grid, self._options.group)
        launch = self._launches.get(grid)
        if launch is None:
            if len(self._launches) >= _KEPT_GRIDS:
                self._launches.clear()
            launch = self._launches[grid] = self._dispatcher.over(grids.exact(grid, self._options.group))
        return launch

    def cover(self, *grid: Extents) -> Launch:
        """The launch of the fewest whole groups that cover this grid."""
        return self[grids.covering(grid[0] if len(grid) == 1 else grid, self._options.group)]

    def with_options(self, **options: Any) -> Kernel:
        """A copy with some of the options of `ab.kernel` changed."""
        return Kernel(self._source, self._options.changed(options))

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise LaunchError(
            f"the kernel {self.__name__} was called without a grid",
            code="no-grid",
            hint=f"write {self.__name__}[n](...), where n is the number of items",
        )

    def __reduce__(self) -> str:
        """A kernel is pickled by name, as a function is."""
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__} at {self._source.location}>"


@overload
def kernel(
    function: Body,
    /,
    *,
    group: Extents | None = None,
    math: ir.MathMode = "default",
    float_type: DTypeLike = np.float64,
    checked: bool = True,
    flow_only: bool = False,
) -> Kernel: ...


@overload
def kernel(
    *,
    group: Extents | None = None,
    math: ir.MathMode = "default",
    float_type: DTypeLike = np.float64,
    checked: bool = True,
    flow_only: bool = False,
) -> Callable[[Body], Kernel]: ...


def kernel(
    function: Body | None = None,
    /,
    *,
    group: Extents | None = None,
    math: ir.MathMode = "default",
    float_type: DTypeLike = np.float64,
    checked: bool = True,
    flow_only: bool = False,
) -> Kernel | Callable[[Body], Kernel]:
    """Make a kernel of a function. Use it as `@ab.kernel` or `@ab.kernel(...)`.

    Args:
        group: The shape of a group of items, which may share memory and meet at barriers.
        math: "default" may fuse multiply-add, "strict" may not, and "fast" may reassociate and approximate.
        float_type: The type of the floats that no cast, annotation or argument gives a type.
        checked: Whether a bad index, a division by zero and the like raise `KernelError`.
        flow_only: Whether a launch outside a flow is an error.
    """
    options = KernelOptions().changed(
        {"group": group, "math": math, "float_type": float_type, "checked": checked, "flow_only": flow_only}
    )

    def define(function: Body) -> Kernel:
        from anabranch import compiler

        return Kernel(function._source if isinstance(function, Kernel) else compiler.capture(function), options)

    return define if function is None else define(function)


def kernel_from_source(text: str, namespace: Mapping[str, Any] | None = None, **options: Any) -> Kernel:
    """Make a kernel of the last function in `text`, which is run with `ab`, `np`, `math` and `namespace` in scope."""
    from anabranch import compiler

    if not isinstance(text, str) or not isinstance(namespace, Mapping | None):
        raise CompileError.also(TypeError)(
            f"kernel_from_source takes a str and a mapping, not {type(text).__name__} and {type(namespace).__name__}",
            code="bad-option",
        )
    found = compiler.define(text, {"ab": sys.modules["anabranch"], "np": np, "math": math, **(namespace or {})})
    if isinstance(found, Kernel):
        return found.with_options(**options)
    return Kernel(compiler.capture(found), KernelOptions().changed(options))
