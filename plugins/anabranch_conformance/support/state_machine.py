"""Random sequences of operations on arrays, streams, events, scopes and flows, checked against serial NumPy."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from numpy.typing import NDArray

import anabranch as ab
from anabranch_conformance.support import heartbeat

T = TypeVar("T")
Action = Callable[[], None]
ViewSpec = tuple[int, slice]
"""The number of an allocation, and a slice of it."""
Work = tuple[str, ViewSpec, ViewSpec]
"""An operation, its target and its source."""

LENGTH = 12
"""The length of every allocation, so that a freed one suits the next."""
MOST_ALLOCATIONS = 4
_PARTS = [np.s_[:], np.s_[:6], np.s_[6:], np.s_[3:9], np.s_[::2], np.s_[1::2], np.s_[::-1], np.s_[10:2:-3], np.s_[5:6]]
_MIX = """
def mix(out, x, value):
    i = ab.index()
    out[i] = 3 * out[i] + x[i] + value
"""

_numbers = st.sampled_from(range(12))
_views = st.tuples(_numbers, st.sampled_from(_PARTS))
_work = st.tuples(st.sampled_from(["launch", "copy", "fill", "upload"]), _views, _views)


@functools.cache
def _mix() -> Any:
    return ab.kernel_from_source(_MIX)


def _perform(operation: str, target: Any, source: Any, value: int) -> None:
    """Does an operation on two arrays of the device, or on two of NumPy."""
    if operation == "fill":
        target[...] = value
    elif operation == "upload":
        target[...] = np.arange(len(target), dtype=np.int32) + value
    elif operation == "copy":
        # NumPy itself gets an overlap wrong between one-dimensional views of different strides.
        target[...] = source.copy() if isinstance(source, np.ndarray) else source
    elif isinstance(target, np.ndarray):
        target[...] = 3 * target + source + value
    else:
        _mix()[len(target)](target, source, value)


def _one_of(options: Sequence[T], number: int) -> T:
    return options[number % len(options)]


def assert_holds(found: NDArray[Any], expected: NDArray[Any]) -> None:
    assert found.tolist() == expected.tolist(), f"got {found}, where running in order gives {expected}"


@dataclass(frozen=True, eq=False)
class ModelledArray:
    """An array or a view on the device, and the NumPy array that it must equal."""

    array: ab.Array
    model: NDArray[np.int32]

    def __getitem__(self, part: slice) -> ModelledArray:
        return ModelledArray(self.array[part], self.model[part])


class OrderingMachine(RuleBasedStateMachine):
    """A Hypothesis state machine that submits work on several streams, and compares each read-back with a model.

    Nothing orders its work by hand. Waits and events come at random, and must change no result.
    """

    def __init__(self) -> None:
        super().__init__()
        heartbeat.beat()
        self._exits = contextlib.ExitStack()
        self._context = self._exits.enter_context(contextlib.closing(ab.Context()))
        self._exits.enter_context(self._context)
        self._streams = [None, ab.Stream(), ab.Stream(), ab.Stream(priority=1)]
        self._events = [ab.Event(), ab.Event(blocking=True)]
        self._values = itertools.count(100, 100)
        self._allocations: list[ModelledArray] = []
        self._scopes: list[tuple[Any, contextlib.ExitStack]] = []
        self._flows: list[tuple[Any, list[Action]]] = []
        self._downloads: list[tuple[ab.Event, NDArray[np.int32], NDArray[np.int32]]] = []

    def _on(self, stream: int) -> contextlib.AbstractContextManager[Any]:
        """Returns a context that makes an explicit stream current, or leaves the thread's or the scope's."""
        return _one_of(self._streams, stream) or contextlib.nullcontext()

    def _view(self, view: ViewSpec) -> ModelledArray:
        return _one_of(self._allocations, view[0])[view[1]]

    def _plan(self, work: Work) -> tuple[Action, Action]:
        """Returns a function that does the work on the device, and one that does it on the model."""
        operation, target, source = work[0], self._view(work[1]), self._view(work[2])
        length, value = min(len(target.model), len(source.model)), next(self._values)
        target, source = target[:length], source[:length]
        if operation == "launch" and np.shares_memory(target.model, source.model):
            source = target  # Any other overlap would be a race between items.
        return (
            functools.partial(_perform, operation, target.array, source.array, value),
            functools.partial(_perform, operation, target.model, source.model, value),
        )

    def _allocate(self, how: str = "asarray") -> None:
        value = next(self._values)
        model = np.full(LENGTH, value, np.int32)
        if how == "full":
            array = ab.full(LENGTH, value, ab.int32)
        elif how == "copy" and self._allocations:
            array, model = self._allocations[-1].array.copy(), self._allocations[-1].model.copy()
        else:
            model += np.arange(LENGTH, dtype=np.int32)
            array = ab.asarray(model)
        self._allocations.append(ModelledArray(array, model))

    @initialize()
    def start(self) -> None:
        self._allocate()
        self._allocate()

    @rule(stream=_numbers, work=_work)
    def submit(self, stream: int, work: Work) -> None:
        on_device, on_model = self._plan(work)
        with self._on(stream):
            on_device()
        on_model()

    @rule(jobs=st.lists(st.tuples(_numbers, _work), min_size=2, max_size=5))
    def submit_several(self, jobs: list[tuple[int, Work]]) -> None:
        for stream, work in jobs:
            self.submit(stream, work)

    @precondition(lambda self: len(self._allocations) < MOST_ALLOCATIONS)
    @rule(stream=_numbers, how=st.sampled_from(["asarray", "full", "copy"]))
    def allocate(self, stream: int, how: str) -> None:
        with self._on(stream):
            self._allocate(how)

    @rule(stream=_numbers, which=_numbers, release=st.booleans(), how=st.sampled_from(["asarray", "full"]))
    def free_and_allocate(self, stream: int, which: int, release: bool, how: str) -> None:
        freed = self._allocations.pop(which % len(self._allocations)).array
        if release:
            freed.release()
        del freed
        with self._on(stream):
            self._allocate(how)

    @rule(stream=_numbers, view=_views)
    def read_back(self, stream: int, view: ViewSpec) -> None:
        pair = self._view(view)
        with self._on(stream):
            assert_holds(pair.array.numpy(), pair.model)

    @rule(stream=_numbers, view=_views)
    def start_download(self, stream: int, view: ViewSpec) -> None:
        pair = self._view(view)
        host = np.zeros(len(pair.model), np.int32)
        with self._on(stream):
            self._downloads.append((ab.copy(host, pair.array), host, pair.model.copy()))

    @precondition(lambda self: self._downloads)
    @rule(which=_numbers)
    def finish_download(self, which: int) -> None:
        event, host, expected = self._downloads.pop(which % len(self._downloads))
        event.synchronize()
        assert event.done
        assert_holds(host, expected)

    @rule(
        stream=_numbers,
        event=_numbers,
        action=st.sampled_from(["record", "wait", "wait for event", "wait for stream", "trim"]),
    )
    def signal(self, stream: int, event: int, action: str) -> None:
        chosen = _one_of(self._events, event)
        with self._on(stream):
            actions: dict[str, Callable[[], object]] = {
                "record": chosen.record,
                "wait": lambda: ab.current_stream().wait(chosen),
                "wait for event": chosen.synchronize,
                "wait for stream": ab.current_stream().synchronize,
                "trim": self._context.trim,
            }
            actions[action]()

    @rule(stream=_numbers, steps=st.lists(_work, min_size=1, max_size=3), run=st.booleans())
    def record_flow(self, stream: int, steps: list[Work], run: bool) -> None:
        """Records some work as a flow. Once its arrays are freed, only the flow holds them."""
        plans = [self._plan(work) for work in steps]
        with self._on(stream), ab.flow(run=run) as flow:
            for on_device, _ in plans:
                on_device()
        self._flows = [*self._flows[-1:], (flow, [on_model for _, on_model in plans])]
        for _, on_model in plans * run:
            on_model()

    @precondition(lambda self: self._flows)
    @rule(stream=_numbers, which=_numbers, times=st.integers(1, 3))
    def replay_flow(self, stream: int, which: int, times: int) -> None:
        flow, steps = _one_of(self._flows, which)
        with self._on(stream):
            flow.replay(times=times)
        for on_model in steps * times:
            on_model()

    @precondition(lambda self: len(self._scopes) < 2)
    @rule()
    def open_scope(self) -> None:
        exits = contextlib.ExitStack()
        self._scopes.append((exits.enter_context(ab.scope()), exits))

    @precondition(lambda self: self._scopes)
    @rule(work=_work)
    def work_in_a_child_scope(self, work: Work) -> None:
        """Does some work in a child task. `result` waits for the child's thread, but not for the device."""
        on_device, on_model = self._plan(work)
        last = self._allocations[-1]

        def child() -> ab.Array:
            on_device()
            return last.array.copy().copy()

        array = self._scopes[-1][0].spawn(child).result()
        on_model()
        self._allocations[-1] = ModelledArray(array, last.model.copy())

    @precondition(lambda self: self._scopes)
    @rule(kept=_numbers)
    def close_scope(self, kept: int) -> None:
        scope, exits = self._scopes.pop()
        scope.keep(_one_of(self._allocations, kept).array)
        owned = [pair for pair in self._allocations if pair.array.scope is scope]
        exits.close()
        for pair in owned:
            self._allocations.remove(pair)
            with pytest.raises(ab.ScopeError):
                pair.array.numpy()

    def teardown(self) -> None:
        with self._exits:
            for _, exits in self._scopes:
                self._exits.enter_context(exits)
            for stream, pair in enumerate(self._allocations):
                with self._on(stream):
                    assert_holds(pair.array.numpy(), pair.model)
            while self._downloads:
                self.finish_download(0)
