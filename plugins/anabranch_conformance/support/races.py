"""Provokes races in a backend's Python code, so that no verdict depends on how threads are scheduled."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

from anabranch_conformance.support.bare_driver import TIMEOUT

T = TypeVar("T")

THREADS = 4
DEPTHS = (1, 2, 3, 8)
"""The values of `depth` to try with `run_together`.

Stepping under a lock lets the threads leave it far apart, so no one depth finds every race.
"""
_MOST_STEPS = 200


def run_together(action: Callable[[int], T], stepping: object = None, depth: int = 1) -> list[T]:
    """Calls `action(0)`, `action(1)` and so on in threads that start at once, and returns the results.

    In the packages that the class of `stepping` comes from, each thread at first yields after every bytecode, down to
    `depth` calls deep. So a race in Python code goes wrong every time, and not only when the interpreter happens to
    switch inside it.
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

        start.wait(TIMEOUT)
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
