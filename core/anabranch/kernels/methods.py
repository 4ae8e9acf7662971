"""Launches of a kernel whose first parameter is `self`."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from anabranch.errors import user_location
from anabranch.frontend import Source, definition_of, records
from anabranch.kernels.binding import Binder, Values
from anabranch.kernels.compiled import CompiledKernel, TargetLike
from anabranch.kernels.launch import Launch
from anabranch.kernels.snapshots import Snapshots
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.interop import dynamo, producers

T = TypeVar("T")

_UNBOUND = object()


class Method:
    """What the launches of one such kernel share."""

    def __init__(self, source: Source, binder: Binder) -> None:
        self._source = source
        self._binder = binder
        self._snapshots = None if source.annotations["self"].kind == "const" else Snapshots()
        self._readings: dict[tuple[object, ...], tuple[bool, bool]] = {}
        self._attributes = {
            node.attr
            for node in ast.walk(definition_of(source.revision.function).node)
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self"
        }

    def launch(self, launch: Launch) -> Launch:
        """The launch, made to take an ordinary object for `self`."""
        return _MethodLaunch(self, launch, _UNBOUND)

    def bound(self, launch: Launch, instance: object) -> Launch:
        """One of these launches, made to supply `self` if a call leaves it out."""
        assert isinstance(launch, _MethodLaunch)
        return _MethodLaunch(self, launch.plain, instance)

    def run(self, action: Callable[..., T], instance: object, args: Values, kwargs: dict[str, Any]) -> T:
        """Launch or compile, and start again for as long as the kernel wants more attributes of `self`."""
        if instance is not _UNBOUND and self._leaves_out(instance, args, kwargs):
            args = (instance, *args)
        while self._snapshots is not None and (args or "self" in kwargs):
            try:
                if args:
                    return action(self._snapshots.take(args[0]), *args[1:], **kwargs)
                return action(**kwargs | {"self": self._snapshots.take(kwargs["self"])})
            except records.MoreAttributesWanted:
                pass
        return action(*args, **kwargs)

    def _leaves_out(self, instance: object, args: Values, kwargs: dict[str, Any]) -> bool:
        key = (len(args), *kwargs)
        if key not in self._readings:
            self._readings[key] = self._binder.fits(args, kwargs), self._binder.fits((instance, *args), kwargs)
        fits_as_given, fits_bound = self._readings[key]
        if not (fits_as_given and fits_bound):
            return not fits_as_given and "self" not in kwargs and not (args and args[0] is instance and not fits_bound)
        # Defaults or `*args` let the call be read both ways, so the first argument decides.
        first = args[0]
        if first is instance:
            return False
        if not self._attributes or isinstance(first, type(instance)):
            self._warn_of_doubt()
            return False
        if not all(hasattr(first, name) for name in self._attributes):
            return True
        is_like = isinstance(first, Array | np.ndarray) or producers.is_offered(first)
        return is_like and all(hasattr(instance, name) for name in self._attributes)

    def _warn_of_doubt(self) -> None:
        place = user_location() or self._source.location
        message = (
            f"this launch of {self._source.name} fits with and without `self`, and its first argument is taken for it; "
            "pass the instance first, or the optional arguments by keyword"
        )
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)


class _MethodLaunch(Launch):
    """A launch that goes through `Method.run`."""

    __slots__ = ("_instance", "_method", "plain")

    def __init__(self, method: Method, plain: Launch, instance: object) -> None:
        self._method = method
        self.plain = plain
        self._instance = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._method.run(self.plain, self._instance, args, kwargs)

    def compile(self, /, *args: Any, target: TargetLike = None, **kwargs: Any) -> CompiledKernel:
        return self._method.run(functools.partial(self.plain.compile, target=target), self._instance, args, kwargs)

    def __repr__(self) -> str:
        return repr(self.plain)


dynamo.hide_callees(__name__)
