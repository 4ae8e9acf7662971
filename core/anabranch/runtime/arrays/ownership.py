"""The part of a scope that owns arrays."""

from __future__ import annotations

import enum
import os
import threading
import weakref
from typing import TYPE_CHECKING, Self, TypeVar, cast

from anabranch.errors import CallSite, ScopeError, locate
from anabranch.spi import interrupt_safe

if TYPE_CHECKING:
    from anabranch.runtime.arrays.storage import Storage
    from anabranch.runtime.handles.devices import Context

T = TypeVar("T")


def _hold_weakly(members: set[weakref.ref[T]], member: T) -> None:
    """A `WeakSet` would run Python code when a member dies, and a Ctrl-C that came there would be lost."""
    members.add(weakref.ref(member, members.discard))


def _living(members: set[weakref.ref[T]]) -> list[T]:
    return [member for reference in list(members) if (member := reference()) is not None]


class State(enum.Enum):
    NEW = "has not been entered"
    OPEN = "is already open"
    ENDED = "has ended"


class _Shared:
    def __init__(self) -> None:
        self.lock = interrupt_safe(threading.RLock())
        """Guards every scope. Reentrant, since the garbage collector can end one by closing a generator."""
        self.open_owners: set[weakref.ref[Owner]] = set()

    def after_fork(self) -> None:
        """The threads, streams and memory of open scopes stay with the parent process."""
        for owner in _living(self.open_owners):
            owner._state = State.ENDED
        self.lock, self.open_owners = interrupt_safe(threading.RLock()), set()


shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared.after_fork)


class Owner:
    def __init__(self, context: Context, site: CallSite | None) -> None:
        self._context = context
        self._site = site
        self._state = State.NEW
        self._parent: Self | None = None
        self._storages: set[weakref.ref[Storage]] = set()

    def _begin(self, parent: Self | None) -> None:
        with shared.lock:
            self._require(State.NEW, "enter")
            self._state, self._parent = State.OPEN, parent
            _hold_weakly(shared.open_owners, cast(Owner, self))

    def _end(self) -> None:
        """Release all that is still owned. Queued work keeps alive the memory that it uses."""
        with shared.lock:
            self._state = State.ENDED
            owned = _living(self._storages)
            self._storages.clear()
        for storage in owned:
            storage.release(self._site)

    def _nearest_open(self) -> Self | None:
        owner: Self | None = self
        while owner is not None and owner._state is not State.OPEN:
            owner = owner._parent
        return owner

    def _adopt(self, storage: Storage) -> None:
        move(storage, self)

    def _require(self, state: State, action: str) -> None:
        if self._state is not state:
            raise ScopeError(
                f"cannot {action} a scope that {self._state.value}",
                code="scope-state",
                hint="a scope serves for one `with` block, and only during it",
                related=[("the scope was made here", locate(self._site))],
            )


def move(storage: Storage, owner: Owner | None) -> None:
    """Give storage to a scope, or to the nearest open one around it if it has ended."""
    with shared.lock:
        if storage.scope is not None:
            storage.scope._storages.discard(weakref.ref(storage))
        storage.scope = owner = owner and owner._nearest_open()
        if owner is not None:
            _hold_weakly(owner._storages, storage)
