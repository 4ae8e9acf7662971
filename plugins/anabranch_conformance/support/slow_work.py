"""Control over time, so that no verdict depends on how fast the machine is or on how threads are scheduled."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from anabranch import spi
from anabranch.spi import ir
from anabranch_conformance.support import heartbeat
from anabranch_conformance.support.bare_driver import PATIENCE, BareDriver, builder

T = TypeVar("T")

SPELLS = (0.1, 0.4, 1.6, 3.2)
"""Seconds of work for each try of a rule about time. A busy machine may spoil a try, and a fault spoils them all."""
THREADS = 4
_SAMPLE_ITEMS = 1 << 22
_MOST_TURNS = 2**31 - 1
_SHORT_LOOP = 1 << 15
"""llvmpipe cuts a loop short after 65,535 turns. Where a long loop takes no time, many items each run this many."""
_LONGEST_LAUNCH = 0.5
"""In seconds. A display's watchdog ends a launch after two."""
DEPTHS = (1, 2, 3, 8)
"""How many calls deep `together` should step, in turn. Stepping under a lock lets the threads leave it far apart."""
_MOST_STEPS = 200

_slow_kernels: dict[spi.Driver, tuple[spi.Binary, int, float]] = {}
"""For each driver, the slow kernel's code, the most turns for one item, and the turns that it does in a second."""


@contextlib.contextmanager
def allowing(seconds: float) -> Iterator[None]:
    """The rule is not taken to hang for this long, even inside one call of the driver."""
    finished, deadline = threading.Event(), time.monotonic() + seconds

    def beat() -> None:
        while not finished.wait(0.1) and time.monotonic() < deadline:
            heartbeat.beat()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def at_length(run: Callable[[int], object], items: int) -> None:
    """Calls `run(items)`, and allows it ten times as long as a call with fewer items predicts."""
    start = time.monotonic()
    run(_SAMPLE_ITEMS)
    with allowing(10 * (time.monotonic() - start) * items / _SAMPLE_ITEMS):
        run(items)


class SlowWork:
    """Launches that keep a queue busy for a chosen time."""

    def __init__(self, bare: BareDriver) -> None:
        self._bare = bare
        self._buffer = bare.holding(np.ones(4, np.uint8))
        kernel = _slow_kernel(bare.target)
        binary, self._loop, self._pace = _slow_kernels.get(bare.driver) or (bare.compile(kernel), 0, 0.0)
        self._program = bare.load(kernel, binary)
        if not self._pace:
            self._measure()
        _slow_kernels[bare.driver] = binary, self._loop, self._pace

    def queue(self, queue: spi.Queue, seconds: float) -> None:
        most = min(math.ceil(self._pace * _LONGEST_LAUNCH), _MOST_TURNS)
        launches, turns = divmod(int(seconds * self._pace), most)
        for count in [*[most] * launches, turns]:
            self._launch(queue, count)

    def mark(self, seconds: float, **options: Any) -> spi.Mark:
        """A mark in the first queue, behind that much work."""
        self.queue(self._bare.first, seconds)
        return self._bare.first.mark(spi.MarkOptions(**options))

    def _launch(self, queue: spi.Queue, turns: int) -> None:
        queue.launch(*self._program.command(max(turns // self._loop, 1), [self._buffer], min(turns, self._loop)))

    def _measure(self) -> None:
        def seconds(turns: int) -> float:
            start = time.perf_counter()
            self._launch(self._bare.first, turns)
            self._bare.finish(self._bare.first)
            return time.perf_counter() - start

        for loop in (_MOST_TURNS, _SHORT_LOOP):
            self._loop = loop
            overhead = min(seconds(1) for _ in range(3))
            for turns in (1 << power for power in range(6, 31, 2)):
                if seconds(turns) > (enough := 0.02 + 4 * overhead) and (taken := seconds(turns)) > enough:
                    self._pace = turns / taken
                    return
        raise AssertionError(f"{turns:,} dependent multiplications took no time, so the launch or its mark is at fault")


def _slow_kernel(target: spi.Target) -> ir.Kernel:
    """The result is stored, and has no closed form, so no compiler can drop the loop."""
    b = builder(target, "slow")
    data, turns = b.buffer("data", ir.Type.U32), b.field("turns", ir.Type.I32)

    def turn(_: ir.Value, state: ir.Value) -> list[ir.Value]:
        return [b.xor(b.add(b.mul(state, 69069), 1), b.shr(state, 7))]

    b.store(data, 0, b.for_(0, turns, turn, [b.load(data, 0)])[0])
    return b.finish()


def together(action: Callable[[int], T], stepping: object = None, depth: int = 1) -> list[T]:
    """The results of `action(0)`, `action(1)` and so on, called by threads that start at once.

    In the packages that the class of `stepping` comes from, each thread at first gives way after every bytecode.
    So a race in Python code goes wrong every time, and not only when the interpreter happens to switch inside it.
    """
    packages = {base.__module__.partition(".")[0] for base in type(stepping).__mro__} - {"anabranch", "abc", "builtins"}
    start = threading.Barrier(THREADS)

    def run(number: int) -> T:
        steps, stack = [0] * depth, list[FrameType]()

        def enter(frame: FrameType, event: str, _: object) -> Any:
            if len(stack) == depth or frame.f_globals.get("__name__", "").partition(".")[0] not in packages:
                return None
            stack.append(frame)
            frame.f_trace_opcodes = True
            return step

        def step(frame: FrameType, event: str, _: object) -> Any:
            if event == "return":
                stack.pop()
            elif event == "opcode" and steps[len(stack) - 1] < _MOST_STEPS:
                steps[len(stack) - 1] += 1
                time.sleep(1e-4)
            return step

        start.wait(PATIENCE)
        sys.settrace(enter if packages else None)
        try:
            return action(number)
        finally:
            sys.settrace(None)

    # Python 3.12 reports bytecodes only if some frame has asked before, and crashes in one that asks with no tracer.
    sys._getframe().f_trace_opcodes = True
    sys._getframe().f_trace_opcodes = False
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(run, range(THREADS)))
