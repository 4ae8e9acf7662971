"""The part of a scope that owns arrays."""

from __future__ import annotations

import enum
import os
import threading
import weakref
from typing import TYPE_CHECKING, Self

from anabranch.errors import CallSite, Location, ScopeError

if TYPE_CHECKING:
    from anabranch.runtime.contexts import Context
    from anabranch.runtime.storage import Storage


class State(enum.Enum):
    NEW = "has not been entered"
    OPEN = "is already open"
    ENDED = "has ended"


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Guards every scope. Reentrant, since the garbage collector can end one by closing a generator."""
        self.open_owners: weakref.WeakSet[Owner] = weakref.WeakSet()

    def after_fork(self) -> None:
        """The threads, streams and memory of open scopes stay with the parent process."""
        for owner in self.open_owners:
            owner._state = State.ENDED
        self.lock, self.open_owners = threading.RLock(), weakref.WeakSet()


shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared.after_fork)


class Owner:
    def __init__(self, context: Context, site: CallSite | None) -> None:
        self._context = context
        self._site = site
        self._state = State.NEW
        self._parent: Self | None = None
        self._storages: weakref.WeakSet[Storage] = weakref.WeakSet()

    def _begin(self, parent: Self | None) -> None:
        with shared.lock:
            self._require(State.NEW, "enter")
            self._state, self._parent = State.OPEN, parent
            shared.open_owners.add(self)

    def _end(self) -> None:
        """Release all that is still owned. Queued work keeps alive the memory that it uses."""
        with shared.lock:
            self._state = State.ENDED
            owned = list(self._storages)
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
                related=[("the scope was made here", self._site and Location.of(self._site))],
            )


def move(storage: Storage, owner: Owner | None) -> None:
    """Give storage to a scope, or to the nearest open one around it if it has ended."""
    with shared.lock:
        if storage.scope is not None:
            storage.scope._storages.discard(storage)
        storage.scope = owner = owner and owner._nearest_open()
        if owner is not None:
            owner._storages.add(storage)
