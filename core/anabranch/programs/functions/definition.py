"""`ab.fuse`, and the object that it makes."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, Concatenate, Generic, Never, NoReturn, ParamSpec, Self, TypeVar, overload

from anabranch.errors import CompileError, LaunchError
from anabranch.frontend import MISSING
from anabranch.kernels.definition import Kernel, join_autoreload
from anabranch.programs.functions.signatures import Signatures
from anabranch.runtime.interop import dynamo
from anabranch.runtime.scheduling.current import innermost, recording

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")


class Fused(Generic[P, R]):
    """A function that is recorded and fused once for each signature, and then replayed. `ab.fuse` makes one."""

    __name__: str
    __qualname__: str
    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._signatures = Signatures(function)
        self._recent = self._signatures.recent
        join_autoreload(_are_fused, _update)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if innermost().flow is not None and recording() is not None:
            return self.__wrapped__(*args, **kwargs)
        result: R
        for call in self._recent:
            if (result := call(args, kwargs)) is not MISSING:
                return result
        result = self._signatures.call(args, kwargs)
        return result

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Say what a call with these arguments would merge and drop, and why not the rest. It runs no kernel."""
        return self._signatures.explain(args, kwargs)

    def __getitem__(self, grid: Never) -> NoReturn:
        raise _takes_no_grid()

    __iter__ = None  # Otherwise `__getitem__` would make it iterable.

    def __set_name__(self, owner: type, name: str) -> None:
        self._signatures.is_method = True

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self: Fused[Concatenate[Any, Q], R], instance: object, owner: type | None = None) -> Fused[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By its name, as a function is, if that leads here."""
        found: Any = inspect.getmodule(self)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        return self.__qualname__ if found is self else (fuse, (self.__wrapped__,))

    def __repr__(self) -> str:
        return f"<fused function {self._signatures.name}>"


class _Method(functools.partial[Any]):
    """A fused function that was taken from an instance of the class that holds it."""

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        return Fused.explain(self.func, *self.args, *args, **kwargs)  # type: ignore[arg-type]

    def __getitem__(self, grid: Never) -> NoReturn:
        raise _takes_no_grid()

    __iter__ = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return getattr(self.func, name)


def _takes_no_grid() -> LaunchError:
    hint = "call it as a plain function; or, if its body is the work of one item, make it an @ab.kernel"
    return LaunchError.also(TypeError)("a fused function takes no grid", code="bad-grid", hint=hint)


def _are_fused(old: object, new: object) -> bool:
    return isinstance(old, Fused) and isinstance(new, Fused)


def _update(old: Fused[..., Any], new: Fused[..., Any]) -> None:
    sys.modules["IPython.extensions.autoreload"].update_generic(old.__wrapped__, new.__wrapped__)


@overload
def fuse(function: Callable[P, R], /) -> Fused[P, R]: ...
@overload
def fuse() -> Callable[[Callable[P, R]], Fused[P, R]]: ...
def fuse(function: Any = None, /) -> Any:
    """Make a function of launches run as one fused flow. Use it as `@ab.fuse`.

    It is recorded once for each signature: the shapes, dtypes, layouts, overlaps and context of its arrays, and the
    values of its other arguments and of the globals that it reads. Each call replays that on its own arrays.
    """
    if function is None:
        return fuse
    if isinstance(function, staticmethod | classmethod):
        return type(function)(fuse(function.__func__))
    is_resumed = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if isinstance(function, Kernel) or not callable(function) or any(test(function) for test in is_resumed):
        what = "a generator or a coroutine" if inspect.isfunction(function) else f"a {type(function).__name__}"
        raise CompileError.also(TypeError)(
            f"ab.fuse takes a plain function, not {what}",
            code="not-a-function",
            hint="put @ab.fuse above a `def` that launches kernels, and returns when it has",
        )
    return Fused(function)


dynamo.hide_callees(__name__)
