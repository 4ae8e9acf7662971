"""The `with` block of a scope: its stream, its children, and how it ends."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Coroutine
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from anabranch.errors import CallSite, Error, ScopeError, locate, user_site
from anabranch.runtime.arrays.ownership import Owner, State, all_scopes, nearest_open, require
from anabranch.runtime.base import interrupts
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.process_bound import ProcessBound
from anabranch.runtime.handles import devices, streams
from anabranch.runtime.handles.devices import engine_of
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.tracker import note_interrupt
from anabranch.runtime.scopes import sending

if TYPE_CHECKING:
    import asyncio

    from anabranch.runtime.handles.devices import Context, DeviceLike
    from anabranch.runtime.handles.streams import Stream
    from anabranch.runtime.scopes.tasks import Child, Task

P = ParamSpec("P")
T = TypeVar("T")

_FEW_STREAMS = 64


def scope(device: DeviceLike = None) -> Scope:
    """A block, for `with` or `async with`, that owns a stream, the arrays made inside it, and its child tasks."""
    return Scope(devices.resolve(device), user_site())


def current_scope() -> Scope | None:
    """The innermost scope that is still open, if there is one."""
    innermost: Scope | None = current.innermost().scope
    return nearest_open(innermost)


class Scope(Owner, ProcessBound):
    """A block that owns a stream, the arrays made inside it, and its child tasks. Get one from `ab.scope`.

    When it ends, its children are joined, the device is done, faults are raised, and its arrays are released. The scope
    of a spawned child does not wait for the device: it leaves its streams for its parent to wait for.
    """

    def __init__(self, context: Context, site: CallSite | None, spawner: Scope | None = None) -> None:
        super().__init__(context, site)
        self._stream = streams.shared_stream(context)
        self._spawner = spawner
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unfinished: dict[Child[Any], None] = {}
        self._failed: list[Child[Any]] = []
        self._child_streams: list[Stream] = []
        self._prune_at = _FEW_STREAMS
        self._cancelling = False
        self._joined = False
        self._own_fault: Error | None = None
        self._child_faults: list[Error] = []

    @property
    def stream(self) -> Stream:
        """The stream that is current inside the block."""
        return self._stream

    @property
    def parent(self) -> Scope | None:
        """The scope that this one was opened in, or spawned by."""
        return self._parent

    def keep(self, value: T) -> T:
        """Send to the parent those arrays in `value` that this scope owns, and return the same structure."""
        require(self, State.OPEN, "keep arrays from")
        return sending.keep(value, self, nearest_open(self._parent))

    @overload
    def spawn(self, function: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs) -> Task[T]: ...

    @overload
    def spawn(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Task[T]: ...

    def spawn(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Task[Any]:
        """Call a function in a child scope, on a worker thread; or under `async with`, run a coroutine function."""
        from anabranch.runtime.scopes import tasks

        current.refuse_in_flow("spawning a task")
        require(self, State.OPEN, "spawn in")
        name = getattr(function, "__qualname__", type(function).__name__)
        if not callable(function):
            message = f"spawn takes a function and then its arguments, not {type(function).__name__}"
            raise ScopeError.also(TypeError)(message, code="bad-spawn")
        loop = self._loop_for(name) if tasks.is_coroutine_function(function) else None
        site = user_site()
        inner = Scope(self._context, site, spawner=self)
        child: Child[Any] = tasks.Child(name, site, inner, functools.partial(self._note_finished, inner))
        call = functools.partial(function, *args, **kwargs)
        self._forget_settled_children()
        try:
            with all_scopes.lock:
                if self._joined:
                    raise ScopeError("cannot spawn in a scope that is ending", code="scope-state")
                self._unfinished[child] = None
            if self._cancelling:
                child.cancel()
            elif loop is None:
                child.start_thread(call)
            else:
                child.start_coroutine(call, loop)
        except BaseException:
            child.cancel()
            raise
        return tasks.Task(child)

    def __enter__(self) -> Scope:
        current.refuse_in_flow("opening a scope")
        engine_of(self._context).check_open()
        self._begin(self._spawner or current_scope())
        streams.enter_stream(self, self._stream, scope=self, site=self._site)
        return self

    async def __aenter__(self) -> Scope:
        import asyncio

        self.__enter__()
        self._loop = asyncio.get_running_loop()
        return self

    @guarded
    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            deadline = time.monotonic() + interrupts.GRACE_SECONDS if interrupts.is_ctrl_c(error) else None
            while (child := self._next_to_join(cancel=error is not None)) and child.wait(deadline):
                pass
            for stream in self._streams_to_wait_for(error):
                try:
                    stream.synchronize()
                except Error as fault:
                    self._note_fault(stream, fault)
        except BaseException as interruption:
            self._close(interruption)
            raise
        self._close(error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        import asyncio

        cancellation = None
        try:
            while child := self._next_to_join(cancel=error is not None or cancellation is not None):
                hurried = interrupts.is_ctrl_c(cancellation or error)
                try:
                    async with asyncio.timeout(interrupts.GRACE_SECONDS if hurried else None):
                        await child.wait_async()
                except TimeoutError:
                    break
                except asyncio.CancelledError as caught:  # No child outlives its scope, even now.
                    cancellation = caught
            for stream in self._streams_to_wait_for(cancellation or error):
                try:
                    await stream
                except Error as fault:
                    self._note_fault(stream, fault)
            if cancellation is not None:
                raise cancellation
        except BaseException as interruption:
            self._close(interruption)
            raise
        self._close(error)

    def __repr__(self) -> str:
        place = f" at {locate(self._site)}" if self._site else ""
        return f"<{self._state.name.lower()} scope on {self._context.device}{place}>"

    def _loop_for(self, name: str) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            message = f"{name} is a coroutine function, and this scope has no event loop to run it on"
            raise ScopeError(message, code="bad-spawn", hint="open the scope with `async with`")
        return self._loop

    def _note_finished(self, inner: Scope, child: Child[Any]) -> None:
        with all_scopes.lock:
            self._unfinished.pop(child, None)
            if child.failure is not None:
                self._failed.append(child)
            self._child_streams += [inner._stream, *inner._child_streams]

    def _forget_settled_children(self) -> None:
        """Keep a long-lived scope small, at a constant cost for each spawn."""
        if len(self._child_streams) + len(self._failed) > self._prune_at:
            settled = {stream for stream in self._child_streams.copy() if streams.is_settled(stream)}
            with all_scopes.lock:
                self._child_streams = [stream for stream in self._child_streams if stream not in settled]
                self._failed = [child for child in self._failed if not child.collected]
                self._prune_at = 2 * (len(self._child_streams) + len(self._failed)) + _FEW_STREAMS

    def _cancel_children(self) -> None:
        with all_scopes.lock:
            children = [] if self._cancelling else list(self._unfinished)
            self._cancelling = True
        for child in reversed(children):  # Those that are last in the queue first, before any thread comes free.
            child.cancel()

    def _next_to_join(self, cancel: bool) -> Child[Any] | None:
        """An unfinished child. Once there is none, no more can be spawned."""
        if self._state is not State.OPEN:  # This process was forked inside the block.
            return None
        if cancel:
            self._cancel_children()
        with all_scopes.lock:
            child = next(reversed(self._unfinished), None)
            self._joined = child is None
        return child

    def _streams_to_wait_for(self, error: BaseException | None) -> list[Stream]:
        if self._spawner is not None or self._state is not State.OPEN or interrupts.is_ctrl_c(error):
            return []
        return [self._stream, *self._child_streams]

    def _note_fault(self, stream: Stream, fault: Error) -> None:
        if stream is self._stream:
            self._own_fault = fault
        else:
            self._child_faults.append(fault)

    def _close(self, error: BaseException | None) -> None:
        """End the block. Failures are raised, or added as notes to an error that is on its way out."""
        if interrupts.is_ctrl_c(error):
            note_interrupt()
        if self._state is State.OPEN:
            self._cancel_children()
            self._end()
        streams.retire(self._stream)
        current.leave(self)
        uncollected = [child.failure for child in self._failed if child.failure is not None and not child.collected]
        failures = [*filter(None, [self._own_fault]), *uncollected, *self._child_faults]
        if error is not None:
            for failure in failures:
                error.add_note(f"The scope also had this failure: {_summary(failure)}")
        elif uncollected or self._child_faults:
            raise BaseExceptionGroup("failures in a scope that nobody collected", failures)
        elif self._own_fault is not None:
            raise self._own_fault


def _summary(failure: BaseException) -> str:
    if isinstance(failure, BaseExceptionGroup):
        return "; ".join(map(_summary, failure.exceptions))
    return f"{type(failure).__name__}: {failure}"
