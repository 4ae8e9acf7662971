"""Moves the arrays in a structure from scope to scope."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from anabranch.errors import ScopeError
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.arrays.ownership import Owner, State, context_of, move, require
from anabranch.runtime.scheduling import current

T = TypeVar("T")

_keeping: ContextVar[Owner | None] = ContextVar("anabranch.keeping", default=None)
"""During a `keep`, the only scope whose arrays move. It also binds the sends that `__anabranch_send__` makes."""


def send(value: T, scope: Owner | None) -> T:
    """Move the arrays in `value` to a scope, or with None out of every scope, and return the same structure.

    It goes through tuples, lists, dicts, dataclasses, and objects with `__anabranch_send__(self, scope)`, which returns
    the object as it is afterwards. A view moves with its base. An array of another context than the scope's is copied.
    """
    current.refuse_in_flow("sending arrays to a scope")
    if not isinstance(scope, Owner | None):
        message = f"arrays are sent to a scope or to None, not to {type(scope).__name__}"
        raise ScopeError.also(TypeError)(message, code="not-a-scope", hint="array.to(device) copies to a device")
    if scope is not None and _keeping.get() is None:
        require(scope, State.OPEN, "send to")
    walk = _Walk(scope)
    sent: T = walk.visit(value)
    for array in walk.arrays:  # Only now, so that a failure on the way moves nothing.
        move(view_of(array).storage, scope)
    return sent


def keep(value: T, owner: Owner, heir: Owner | None) -> T:
    """Send to `heir` only those arrays that `owner` owns."""
    outer = _keeping.get()
    try:
        _keeping.set(owner)
        return send(value, heir)
    finally:
        _keeping.set(outer)


class _Walk:
    """One walk over a structure. A container is rebuilt only if something in it was replaced."""

    def __init__(self, scope: Owner | None) -> None:
        self.arrays: list[Array] = []
        self._scope = scope
        self._seen: dict[int, tuple[object, object]] = {}
        self._revisited: set[int] = set()

    def visit(self, value: Any) -> Any:
        if id(value) in self._seen:
            self._revisited.add(id(value))
            return self._seen[id(value)][1]
        self._seen[id(value)] = value, value
        sent = self._send(value)
        if sent is not value and id(value) in self._revisited:
            raise ScopeError("a structure that contains itself cannot be copied to another context", code="send-cycle")
        self._seen[id(value)] = value, sent
        return sent

    def _send(self, value: Any) -> Any:
        if isinstance(value, Array):
            return self._send_array(value)
        if hasattr(type(value), "__anabranch_send__"):
            sent = value.__anabranch_send__(self._scope)
            return value if sent is None else sent
        if isinstance(value, tuple):
            changes = self._changes(dict(enumerate(tuple.__iter__(value))))
            items = (changes.get(position, item) for position, item in enumerate(tuple.__iter__(value)))
            return tuple.__new__(type(value) if hasattr(value, "_fields") else tuple, items) if changes else value
        if isinstance(value, list | dict):
            members = dict(value if isinstance(value, dict) else enumerate(value))
            return self._rebuilt(value, members, type(value).__setitem__)
        if dataclasses.is_dataclass(type(value)):
            names = (field.name for field in dataclasses.fields(value) if hasattr(value, field.name))
            return self._rebuilt(value, {name: getattr(value, name) for name in names}, object.__setattr__)
        return value

    def _send_array(self, array: Array) -> Array:
        source = _keeping.get()
        if source is not None and view_of(array).storage.scope is not source:
            return array
        view_of(array).lease()
        self.arrays.append(array if self._scope is None else array.to(context_of(self._scope)))
        return self.arrays[-1]

    def _changes(self, members: dict[Any, Any]) -> dict[Any, Any]:
        return {key: sent for key, member in members.items() if (sent := self.visit(member)) is not member}

    def _rebuilt(self, value: Any, members: dict[Any, Any], assign: Callable[[Any, Any, Any], None]) -> Any:
        changes = self._changes(members)
        rebuilt = copy.copy(value) if changes else value
        for key, sent in changes.items():
            assign(rebuilt, key, sent)
        return rebuilt
