"""Which scope owns which arrays."""

from __future__ import annotations

import enum
import threading
import weakref
from typing import Any, Self, TypeVar, cast

from anabranch.errors import CallSite, ScopeError, locate
from anabranch.runtime.base import forking
from anabranch.runtime.handles.devices import Context
from anabranch.spi import interrupt_safe

T = TypeVar("T")
OwnerT = TypeVar("OwnerT", bound="Owner")


class Owned:
    """Something that a scope releases when it ends."""

    __slots__ = ("__weakref__", "scope")

    scope: Any
    """The `Owner`, or None."""

    def release(self, site: CallSite | None = None) -> None:
        raise NotImplementedError


def _hold_weakly(members: set[weakref.ref[T]], member: T) -> None:
    """Add a member until it dies. A `WeakSet` would run Python code then, and lose a Ctrl-C that came there."""
    members.add(weakref.ref(member, members.discard))


def _living(members: set[weakref.ref[T]]) -> list[T]:
    return [member for reference in list(members) if (member := reference()) is not None]


class State(enum.Enum):
    """The stage that a scope has reached. Each value ends a sentence about it."""

    NEW = "has not been entered"
    OPEN = "is already open"
    ENDED = "has ended"


class _AllScopes:
    """The state that all scopes share."""

    def __init__(self) -> None:
        self.lock = interrupt_safe(threading.RLock())
        """The lock of every scope. Reentrant, since the garbage collector can end one by closing a generator."""
        self.open_owners: set[weakref.ref[Owner]] = set()

    def after_fork(self) -> None:
        """End the open scopes in a child. Their threads, streams and memory stay with the parent process."""
        for owner in _living(self.open_owners):
            owner._state = State.ENDED
        self.lock, self.open_owners = interrupt_safe(threading.RLock()), set()


all_scopes = _AllScopes()
forking.in_child(all_scopes.after_fork)


class Owner:
    """The base class of `Scope`: the part that owns arrays, and releases them when it ends."""

    def __init__(self, context: Context, site: CallSite | None) -> None:
        self._context = context
        self._site = site
        self._state = State.NEW
        self._parent: Self | None = None
        self._storages: set[weakref.ref[Owned]] = set()

    def _begin(self, parent: Self | None) -> None:
        with all_scopes.lock:
            require(self, State.NEW, "enter")
            self._state, self._parent = State.OPEN, parent
            _hold_weakly(all_scopes.open_owners, cast(Owner, self))

    def _end(self) -> None:
        """Release all that is still owned. Queued work keeps alive the memory that it uses."""
        with all_scopes.lock:
            self._state = State.ENDED
            owned = _living(self._storages)
            self._storages.clear()
        for storage in owned:
            storage.release(self._site)


def context_of(owner: Owner) -> Context:
    return owner._context


def nearest_open(owner: OwnerT | None) -> OwnerT | None:
    """The scope if it is open, or else the nearest one around it that is."""
    while owner is not None and owner._state is not State.OPEN:
        owner = owner._parent
    return owner


def require(owner: Owner, state: State, action: str) -> None:
    """Raise unless the scope is in this state."""
    if owner._state is not state:
        raise ScopeError(
            f"cannot {action} a scope that {owner._state.value}",
            code="scope-state",
            hint="a scope serves for one `with` block, and only during it",
            related=[("the scope was made here", locate(owner._site))],
        )


def move(storage: Owned, owner: Owner | None) -> None:
    """Give storage to a scope, or to the nearest open one around it if it has ended."""
    with all_scopes.lock:
        if storage.scope is not None:
            storage.scope._storages.discard(weakref.ref(storage))
        storage.scope = owner = nearest_open(owner)
        if owner is not None:
            _hold_weakly(owner._storages, storage)
