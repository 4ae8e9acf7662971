"""Chooses the configuration that a launch gets: one that is remembered, or else the winner of trials."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

from anabranch.errors import OutOfMemoryError, UnsupportedError
from anabranch.kernels.grids import Grid
from anabranch.kernels.tuning import trials
from anabranch.kernels.tuning.trials import Candidate
from anabranch.runtime.base import reporting
from anabranch.runtime.cache import disk_cache
from anabranch.runtime.handles.devices import Context, Device, engine_of, state_of
from anabranch.runtime.scheduling import current
from anabranch.spi import interrupt_safe
from anabranch.version import __version__

_locks: dict[tuple[int, str], threading.Lock] = {}
"""A lock for each choice that is being made. They are by process too, since a fork may leave one held."""


def size_class(grid: Grid) -> tuple[int, ...]:
    """The power of two that each extent rounds up to. Grids of one class share a winner."""
    return tuple((extent - 1).bit_length() for extent in grid)


def remembered(candidates: Sequence[Candidate], grid: Grid, device: Device) -> Candidate | None:
    return _stored(_key(candidates, grid, device), candidates)


def choose(candidates: Sequence[Candidate], grid: Grid, context: Context) -> tuple[Candidate, bool]:
    """The candidate to launch, and whether the choice is final."""
    if len(candidates) == 1 or engine_of(context).target.debug:  # A debugger's time means nothing, and it may print.
        return first_that_builds(candidates, context), True
    key = _key(candidates, grid, context.device)
    if winner := _stored(key, candidates):
        return winner, True
    if current.recording() is not None:  # The arrays do not yet hold what the launch will find in them.
        return first_that_builds(candidates, context), False
    if reporting.is_delivering():  # The trials of this very choice may be waiting for the observer.
        return first_that_builds(candidates, context), False
    with _locks.setdefault((os.getpid(), key), interrupt_safe(threading.Lock())):
        if winner := _stored(key, candidates):
            return winner, True
        try:
            winner = trials.fastest(candidates, context)
        except OutOfMemoryError:  # The launch itself needs no scratch copy, so it may well succeed.
            return first_that_builds(candidates, context), True
        if winner is None:
            return first_that_builds(candidates, context), False
        disk_cache.store(key, b"%d" % winner.number)
        return winner, True


def first_that_builds(candidates: Sequence[Candidate], context: Context) -> Candidate:
    for candidate in candidates[:-1]:
        try:
            with candidate.dispatcher.showing_launch():
                candidate.specialisation.loaded(engine_of(context).driver)
        except UnsupportedError:
            continue
        return candidate
    return candidates[-1]


def _stored(key: str, candidates: Sequence[Candidate]) -> Candidate | None:
    stored = disk_cache.load(key)
    return next((candidate for candidate in candidates if stored == b"%d" % candidate.number), None)


def _key(candidates: Sequence[Candidate], grid: Grid, device: Device) -> str:
    """The key of a choice on disk. It changes with any candidate's code, so an edit to a helper brings new trials."""
    target = state_of(device).target
    machine = device.name, target.backend, target.arch, target.toolchain
    texts = (f"{each.number} {each.dispatcher.group} {each.specialisation.recipe()}" for each in candidates)
    return disk_cache.key_of("tuning", __version__, repr((machine, size_class(grid))), *texts)
