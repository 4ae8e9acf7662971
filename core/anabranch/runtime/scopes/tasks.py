"""The handle on a spawned child, and the running of it. Imported by the first spawn."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from anabranch.errors import ScopeError, locate
from anabranch.runtime.arrays.ownership import shared
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.completion import deadline_after
from anabranch.runtime.scheduling.engine import wait_for_mark
from anabranch.runtime.scopes.latch import Latch
from anabranch.runtime.scopes.workers import pool

if TYPE_CHECKING:
    import asyncio

    from anabranch.runtime.scopes.blocks import Scope

T = TypeVar("T")


def is_coroutine_function(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class Task(Generic[T]):
    """A child that `scope.spawn` started. `task.result()` or `await task` gives what it returned."""

    _value: T

    def __init__(self, name: str, scope: Scope, on_finish: Callable[[Task[T]], None]) -> None:
        self._name = name
        self._scope = scope
        self._on_finish = on_finish
        self._failure: BaseException | None = None
        self._collected = False
        self._claimed = False
        """Whether something has started the child, or has made sure that nothing will."""
        self._cancelled = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._coroutine: asyncio.Task[None] | None = None
        self._finished = Latch()

    def result(self, timeout: float | None = None) -> T:
        """Wait for the child, though not for the device. Returns its value, whose arrays the scope now owns."""
        current.refuse_in_flow("waiting for a task")
        caller = current.running_task()
        if caller is not None and caller.get_loop() is self._loop and not self._finished.is_open:
            message = f"waiting for {self._name} here would block the event loop that runs it"
            raise self._error(ScopeError, message, code="blocking-wait", hint="write `await task`")
        if not self._wait(None if timeout is None else deadline_after(timeout)):
            message = f"{self._name} did not finish in {timeout} s"
            raise self._error(ScopeError.also(TimeoutError), message, code="task-timeout")
        return self._collect()

    def __await__(self) -> Generator[Any, None, T]:
        current.refuse_in_flow("waiting for a task")
        yield from self._wait_async().__await__()
        return self._collect()

    def __repr__(self) -> str:
        return f"<{'finished' if self._finished.is_open else 'unfinished'} task {self._name}>"

    def _wait(self, deadline: float | None = None) -> bool:
        if self._finished.is_open:
            return True
        with pool.waiting():
            return wait_for_mark(self._finished, deadline)

    async def _wait_async(self) -> None:
        if not self._finished.is_open:
            with pool.waiting():
                await self._finished.opened()

    def _collect(self) -> T:
        self._collected = True
        if self._failure is not None:
            raise self._failure
        if not hasattr(self, "_value"):
            raise self._error(ScopeError, f"{self._name} was cancelled", code="task-cancelled")
        return self._value

    def _error(self, kind: type[ScopeError], message: str, *, code: str, hint: str | None = None) -> ScopeError:
        site = self._scope._site
        return kind(message, code=code, hint=hint, related=[("it was spawned here", locate(site))])

    def _start_thread(self, call: Callable[[], T]) -> None:
        pool.submit(functools.partial(contextvars.copy_context().run, self._run, call))

    def _start_coroutine(self, call: Callable[[], Any], loop: asyncio.AbstractEventLoop) -> None:
        def create() -> None:
            self._coroutine = loop.create_task(self._run_async(call), name=self._name)
            self._coroutine.add_done_callback(lambda _: self._cancel())  # The loop may cancel it before it starts.

        self._loop = loop
        loop.call_soon_threadsafe(create)

    def _cancel(self) -> None:
        """Cancel a coroutine, or a function that has not started. A running thread cannot be stopped."""
        if self._claim():
            self._finish()
        elif self._coroutine is not None and not self._cancelled:
            self._cancelled = True
            self._coroutine.cancel()

    def _claim(self) -> bool:
        with shared.lock:
            claimed, self._claimed = self._claimed, True
        return not claimed

    def _finish(self) -> None:
        self._on_finish(self)
        self._finished.open()

    def _run(self, call: Callable[[], T]) -> None:
        if not self._claim():
            return
        try:
            with self._scope:
                value = self._scope.keep(self._refuse_coroutine(call()))
            self._value = value
        except BaseException as error:
            self._failure = error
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
            self._failure = error
        finally:
            self._finish()

    def _refuse_coroutine(self, value: T) -> T:
        if inspect.iscoroutine(value):
            value.close()
            message = f"{self._name} returned a coroutine, which a worker thread cannot run"
            raise ScopeError(message, code="bad-spawn", hint="spawn the `async def` function itself")
        return value
