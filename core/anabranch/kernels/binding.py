"""Matches the arguments of a launch to the kernel's parameters, as Python would."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from anabranch.errors import LaunchError
from anabranch.frontend import Source

Values: TypeAlias = tuple[Any, ...]
"""One value for each parameter of a kernel, in order."""

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Binder:
    """Turns a call's positional and keyword arguments into one value for each parameter."""

    def __init__(self, source: Source) -> None:
        parameters = list(source.signature.parameters.values())
        self.arity = len(parameters) if all(parameter.kind in _POSITIONAL for parameter in parameters) else -1
        """The number of positional arguments that need no binding, or -1."""
        self._definition = source.location
        self._echo = _echo(source.name, parameters)

    def fits(self, args: Values, kwargs: dict[str, Any]) -> bool:
        """Whether `bind` would succeed."""
        try:
            self._echo(*args, **kwargs)
        except TypeError:
            return False
        return True

    def bind(self, args: Values, kwargs: dict[str, Any]) -> Values:
        try:
            return self._echo(*args, **kwargs)
        except TypeError as error:
            related = [("the kernel is defined here", self._definition)]
            raise LaunchError(str(error), code="argument-binding", related=related) from None


def _echo(name: str, parameters: list[inspect.Parameter]) -> Callable[..., Values]:
    """A function that returns its arguments. Python binds them, twenty times as fast as `Signature.bind` does."""
    bare = inspect.Signature([inspect.Parameter(parameter.name, parameter.kind) for parameter in parameters])
    echo: Any = eval(f"lambda {str(bare)[1:-1]}: ({''.join(f'{name}, ' for name in bare.parameters)})", {})
    optional = [parameter for parameter in parameters if parameter.default is not parameter.empty]
    echo.__qualname__ = name
    echo.__defaults__ = tuple(parameter.default for parameter in optional if parameter.kind in _POSITIONAL)
    echo.__kwdefaults__ = {parameter.name: parameter.default for parameter in optional}
    return echo  # type: ignore[no-any-return]
