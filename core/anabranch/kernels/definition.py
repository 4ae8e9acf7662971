"""`ab.kernel`, and the object that it makes."""

from __future__ import annotations

import copy
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeAlias, overload

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError, LaunchError
from anabranch.kernels import grids
from anabranch.kernels.options import KernelOptions
from anabranch.runtime.base.float_mode import in_default_mode

if TYPE_CHECKING:
    from os import PathLike

    from numpy.typing import DTypeLike

    from anabranch.frontend import Source
    from anabranch.kernels.launch import BaseDispatcher, Launch
    from anabranch.kernels.native.variants import Native

Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Body: TypeAlias = Callable[..., object]
NativeSources: TypeAlias = "Mapping[str, str | PathLike[str] | Native]"

_KEPT_GRIDS = 1024
_all_ints = frozenset({int}).issuperset


class Kernel:
    """A function that runs once for each item of a grid: `kernel[grid](*args)`. `ab.kernel` makes one."""

    __name__: str
    __qualname__: str
    __iter__ = None  # Otherwise Python would iterate by subscripting, for ever.

    def __init__(self, source: Source, options: KernelOptions) -> None:
        self._become(source, options)
        join_autoreload(_are_kernels, _update)

    def _become(self, source: Source, options: KernelOptions) -> None:
        self._dispatcher = _dispatcher_for(source, options)
        functools.update_wrapper(self, source.function, updated=())
        self._options = options
        self._launches: dict[object, Launch] = {}
        self._covers: dict[object, Launch] = {}
        self._revision = source.revision
        self._method = None
        first = next(iter(source.signature.parameters.values()), None)
        if first and first.name == "self" and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
            from anabranch.kernels.methods import Method

            self._method = Method(source, self._dispatcher.binder)

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        """The kernel as a method of an instance, if its first parameter is `self`, and otherwise the kernel itself."""
        return self if instance is None or self._method is None else _BoundKernel(self, instance)

    def _keep(self, launches: dict[object, Launch], grid: object, launch: Launch) -> Launch:
        if len(launches) >= _KEPT_GRIDS:
            launches.clear()
        launches[grid] = launch = launch if self._method is None else self._method.launch(launch)
        return launch

    def _follow_edits(self) -> None:
        captured = self._dispatcher.source
        if (current := captured.current()) is not captured:
            self._become(current, self._options)

    @property
    def _source(self) -> Source:
        self._follow_edits()
        return self._dispatcher.source

    def __getitem__(self, grid: Extents) -> Launch:
        """The launch of exactly this many items, on 1 to 8 axes. Call it with the kernel's arguments."""
        was = self._revision
        now = was.function  # The test is written out, here and in `cover`, since a call would cost as much again.
        if now.__code__ is not was.code or now.__defaults__ is not was.defaults or now.__kwdefaults__ or was.successor:
            self._follow_edits()
        # Only plain ints are looked up, since 4.0 and True would pass for the ints that they equal.
        if type(grid) is not int and not (isinstance(grid, tuple) and _all_ints(map(type, grid := tuple(grid)))):
            grid = grids.plain(grid)
        return self._launches.get(grid) or self._keep(self._launches, grid, self._dispatcher.over(grids.read(grid)))

    def cover(self, *grid: Extents) -> Launch:
        """The launch of the fewest whole groups that cover this grid."""
        was = self._revision
        now = was.function
        if now.__code__ is not was.code or now.__defaults__ is not was.defaults or now.__kwdefaults__ or was.successor:
            self._follow_edits()
        given: Any = grid[0] if len(grid) == 1 else grid
        if type(given) is not int and not (type(given) is tuple and _all_ints(map(type, given))):
            given = grids.plain(given)
        return self._covers.get(given) or self._keep(self._covers, given, self._dispatcher.cover(grids.read(given)))

    @property
    def native_backends(self) -> tuple[str, ...]:
        """The names of the backends for which it has native source."""
        return tuple(name for name, _ in self._options.native)

    def with_options(self, **options: Any) -> Kernel:
        """A copy with some of the options of `ab.kernel` changed."""
        return Kernel(self._source, self._options.changed(options))

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise LaunchError(
            f"the kernel {self.__name__} was called without a grid",
            code="no-grid",
            hint=f"write {self.__name__}[n](...), where n is the number of items",
        )

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__} at {self._dispatcher.source.location}>"


class _BoundKernel(Kernel):
    """A kernel that was taken from an instance of the class that holds it."""

    def __init__(self, kernel: Kernel, instance: object) -> None:
        self._kernel = kernel
        self.__self__ = instance

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kernel, name)

    __doc__ = property(lambda self: self._kernel.__doc__)

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        return self

    def _follow_edits(self) -> None:
        self._kernel._follow_edits()

    def __getitem__(self, grid: Extents) -> Launch:
        return self._bound(self._kernel[grid])

    def cover(self, *grid: Extents) -> Launch:
        return self._bound(self._kernel.cover(*grid))

    def _bound(self, launch: Launch) -> Launch:
        method = self._kernel._method
        return launch if method is None else method.bound(launch, self.__self__)

    def with_options(self, **options: Any) -> Kernel:
        return self._kernel.with_options(**options).__get__(self.__self__)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _BoundKernel):
            return self._kernel is other._kernel and self.__self__ is other.__self__
        return self._kernel is other

    def __hash__(self) -> int:
        return hash(self._kernel)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("__get__", self.__self__), (self._kernel,)

    def __deepcopy__(self, memo: Any) -> Kernel:
        return _BoundKernel(self._kernel, copy.deepcopy(self.__self__, memo))


def source_of(kernel: Kernel) -> Source:
    """The kernel's source, as it is after any edit that it follows."""
    return kernel._source


def options_of(kernel: Kernel) -> KernelOptions:
    return kernel._options


def _dispatcher_for(source: Source, options: KernelOptions) -> BaseDispatcher:
    """A kernel's dispatcher. Its module brings in the front end, which `import anabranch` must not."""
    if options.tune:
        from anabranch.kernels.tuning.tuner import Tuner

        return Tuner(source, options)
    from anabranch.kernels.launch import Dispatcher

    return Dispatcher(source, options)


def join_autoreload(applies: Callable[[Any, Any], bool], update: Callable[[Any, Any], None]) -> None:
    """Teach IPython's autoreload to update objects in place, as it does the old functions and classes of a module."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if isinstance(rules, list) and (applies, update) not in rules:
        rules.append((applies, update))


def _are_kernels(old: object, new: object) -> bool:
    return isinstance(old, Kernel) and isinstance(new, Kernel)


def _update(old: Kernel, new: Kernel) -> None:
    source = new._source
    if old._revision is not source.revision:
        old._revision.successor = source  # for its copies, and the launches that were kept
    old._become(source, new._options)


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
    native: NativeSources | None = None,
    tune: Iterable[Mapping[str, Any]] | None = None,
) -> Kernel: ...


@overload
def kernel(
    *,
    group: Extents | None = None,
    math: ir.MathMode = "default",
    float_type: DTypeLike = np.float64,
    checked: bool = True,
    flow_only: bool = False,
    native: NativeSources | None = None,
    tune: Iterable[Mapping[str, Any]] | None = None,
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
    native: NativeSources | None = None,
    tune: Iterable[Mapping[str, Any]] | None = None,
) -> Kernel | Callable[[Body], Kernel]:
    """Make a kernel of a function. Use it as `@ab.kernel` or `@ab.kernel(...)`.

    Args:
        group: The shape of a group of items, which may share memory and meet at barriers.
        math: "default" may fuse multiply-add, "strict" may not, and "fast" may reassociate and approximate.
        float_type: The type of the floats that no cast, annotation or argument gives a type.
        checked: Whether a bad index, a division by zero and the like raise `KernelError`.
        flow_only: Whether a launch outside a flow is an error.
        native: Hand-written code, by the name of its backend. The Python body serves the others.
        tune: Configurations of `group` and `Const` parameters. The first launch times them, and keeps the fastest.
    """
    plain = {"group": group, "math": math, "float_type": float_type, "checked": checked, "flow_only": flow_only}
    options = KernelOptions().changed({**plain, "native": native, "tune": tune})

    @in_default_mode
    def define(function: Body) -> Kernel:
        from anabranch import frontend

        return Kernel(function._source if isinstance(function, Kernel) else frontend.capture(function), options)

    return define if function is None else define(function)


@in_default_mode
def kernel_from_source(text: str, namespace: Mapping[str, Any] | None = None, **options: Any) -> Kernel:
    """Make a kernel of the last function in `text`, which is run with `ab`, `np`, `math` and `namespace` in scope."""
    from anabranch import frontend

    if not isinstance(text, str) or not isinstance(namespace, Mapping | None):
        raise CompileError.also(TypeError)(
            f"kernel_from_source takes a str and a mapping, not {type(text).__name__} and {type(namespace).__name__}",
            code="bad-option",
        )
    found = frontend.define(text, {"ab": sys.modules["anabranch"], "np": np, "math": math, **(namespace or {})})
    if isinstance(found, Kernel):
        return found.with_options(**options)
    return Kernel(frontend.capture(found), KernelOptions().changed(options))
