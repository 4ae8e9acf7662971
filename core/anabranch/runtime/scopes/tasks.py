"""Spawned children, and `Task`, the user's handle on one. Imported by the first spawn."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from anabranch.errors import CallSite, ScopeError, locate
from anabranch.runtime.arrays.ownership import all_scopes
from anabranch.runtime.base import event_loop
from anabranch.runtime.base.validation import deadline_after
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.tracker import wait_for_mark
from anabranch.runtime.scopes.latch import Latch
from anabranch.runtime.scopes.workers import pool

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


def is_coroutine_function(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class ChildScope(AbstractContextManager[Any], AbstractAsyncContextManager[Any], Protocol):
    """The scope in which a child runs."""

    def keep(self, value: T) -> T: ...


class Task(Generic[T]):
    """A child that `scope.spawn` started. `task.result()` or `await task` gives what it returned."""

    def __init__(self, child: Child[T]) -> None:
        self._child = child

    def result(self, timeout: float | None = None) -> T:
        """Wait for the child, though not for the device. Returns its value, whose arrays the scope now owns."""
        current.refuse_in_flow("waiting for a task")
        child, caller = self._child, event_loop.running_task()
        if caller is not None and caller.get_loop() is child.loop and not child.finished.is_open:
            message = f"waiting for {child.name} here would block the event loop that runs it"
            raise child.error(ScopeError, message, code="blocking-wait", hint="write `await task`")
        if not child.wait(None if timeout is None else deadline_after(timeout)):
            message = f"{child.name} did not finish in {timeout} s"
            raise child.error(ScopeError.also(TimeoutError), message, code="task-timeout")
        return child.collect()

    def __await__(self) -> Generator[Any, None, T]:
        current.refuse_in_flow("waiting for a task")
        yield from self._child.wait_async().__await__()
        return self._child.collect()

    def __repr__(self) -> str:
        return f"<{'finished' if self._child.finished.is_open else 'unfinished'} task {self._child.name}>"


class Child(Generic[T]):
    """One spawned call, as its parent scope sees it. It runs at most once, on a worker thread or as a coroutine."""

    _value: T

    def __init__(
        self, name: str, site: CallSite | None, scope: ChildScope, on_finish: Callable[[Child[T]], None]
    ) -> None:
        self.name = name
        self._site = site
        self._scope = scope
        self._on_finish = on_finish
        self.failure: BaseException | None = None
        self.collected = False
        self._claimed = False
        """Whether something has started the child, or has made sure that nothing will."""
        self._cancelled = False
        self.loop: asyncio.AbstractEventLoop | None = None
        self._coroutine: asyncio.Task[None] | None = None
        self.finished = Latch()

    def wait(self, deadline: float | None = None) -> bool:
        if self.finished.is_open:
            return True
        with pool.waiting():
            return wait_for_mark(self.finished, deadline)

    async def wait_async(self) -> None:
        if not self.finished.is_open:
            with pool.waiting():
                await self.finished.opened()

    def collect(self) -> T:
        self.collected = True
        if self.failure is not None:
            raise self.failure
        if not hasattr(self, "_value"):
            raise self.error(ScopeError, f"{self.name} was cancelled", code="task-cancelled")
        return self._value

    def error(self, kind: type[ScopeError], message: str, *, code: str, hint: str | None = None) -> ScopeError:
        return kind(message, code=code, hint=hint, related=[("it was spawned here", locate(self._site))])

    def start_thread(self, call: Callable[[], T]) -> None:
        pool.submit(functools.partial(contextvars.copy_context().run, self._run, call))

    def start_coroutine(self, call: Callable[[], Any], loop: asyncio.AbstractEventLoop) -> None:
        def create() -> None:
            self._coroutine = loop.create_task(self._run_async(call), name=self.name)
            self._coroutine.add_done_callback(lambda _: self.cancel())  # The loop may cancel it before it starts.

        self.loop = loop
        loop.call_soon_threadsafe(create)

    def cancel(self) -> None:
        """Cancel a coroutine, or a function that has not started. A running thread cannot be stopped."""
        if self._claim():
            self._finish()
        elif self._coroutine is not None and not self._cancelled:
            self._cancelled = True
            self._coroutine.cancel()

    def _claim(self) -> bool:
        with all_scopes.lock:
            claimed, self._claimed = self._claimed, True
        return not claimed

    def _finish(self) -> None:
        self._on_finish(self)
        self.finished.open()

    def _run(self, call: Callable[[], T]) -> None:
        if not self._claim():
            return
        try:
            with self._scope:
                value = self._scope.keep(self._refuse_coroutine(call()))
            self._value = value
        except BaseException as error:
            self.failure = error
        self._finish()

    async def _run_async(self, call: Callable[[], Any]) -> None:
        import asyncio

        if not self._claim():
            return
        try:
            async with self._scope:
                value = self._scope.keep(await call())
            self._value = value
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.failure = error
        finally:
            self._finish()

    def _refuse_coroutine(self, value: T) -> T:
        if inspect.iscoroutine(value):
            value.close()
            message = f"{self.name} returned a coroutine, which a worker thread cannot run"
            raise ScopeError(message, code="bad-spawn", hint="spawn the `async def` function itself")
        return value
