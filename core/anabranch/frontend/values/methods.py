"""Handlers, which are the front end's versions of functions and methods, and methods bound to a value."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, TypeAlias, TypeVar

from anabranch.errors import Error
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.values import instances
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator

T = TypeVar("T")

Handler: TypeAlias = Callable[..., Symbolic]
"""Translates one function. It takes `cx` and then the function's own parameters, each as a `Symbolic`."""


class Method(Symbolic):
    """A method that the language gives a value, such as `x.item`. Its handler takes the owner after `cx`."""

    is_callable = True

    def __init__(self, owner: Symbolic, name: str, handler: Handler) -> None:
        self.owner = owner
        self.name = name
        self.handler = handler

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        overridden = instances.call(cx, self.owner, self.name, *args, named=named)
        return overridden or run_handler(cx, self.handler, self.handler, [self.owner, *args], named)


class BoundMethod(Symbolic):
    """A function of the user's class, bound to an instance or to the class."""

    is_callable = True

    def __init__(self, function: object, owner: Symbolic) -> None:
        self.function = function
        self.owner = owner

    @property
    def python_class(self) -> type:
        return MethodType

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        return cx.frames[-1].invoke(self.function, [self.owner, *args], named)

    @property
    def parts(self) -> Sequence[Symbolic]:
        return (self.owner,)

    @property
    def structure(self) -> object:
        return self.function

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return BoundMethod(self.function, parts[0])


def run_handler(
    cx: Translator, callee: object, handler: Callable[..., T], args: Sequence[object], named: Mapping[str, object]
) -> T:
    """Call a handler. Arguments that do not fit its parameters are the user's mistake in calling `callee`."""
    try:
        return handler(cx, *args, **named)
    except TypeError as error:
        if not isinstance(error, Error):
            bind_arguments(cx, callee, inspect.signature(handler), [cx, *args], named)
        raise


def bind_arguments(
    cx: Translator, callee: object, signature: inspect.Signature, args: Sequence[object], named: Mapping[str, object]
) -> dict[str, Any]:
    """`signature.bind(...).arguments`, with a mismatch reported as the user's mistake in calling `callee`."""
    try:
        return signature.bind(*args, **named).arguments
    except TypeError as error:
        raise cx.error(code="bad-call", message=f"wrong arguments for {describe_object(callee)}: {error}") from None
