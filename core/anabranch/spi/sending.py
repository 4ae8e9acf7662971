"""The protocol by which an object of your own takes part in `ab.send` and `scope.keep`."""

from __future__ import annotations

from typing import Any, Protocol, Self, runtime_checkable


@runtime_checkable
class Sendable(Protocol):
    """An object that holds arrays, and can move them to another scope for `ab.send` and `scope.keep`."""

    def __anabranch_send__(self, scope: Any) -> Self | None:
        """Pass each array through `ab.send(array, scope)`, and return an object that holds the results.

        `scope` is a scope, or None for no scope. Returning None means that the object changed in place.
        """
