"""Frozen dataclasses, enums, and kernels that are methods."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


class State(enum.Enum):
    IDLE = 10
    RUNNING = 25
    DONE = -3

    def after(self, event):
        if self is State.IDLE:
            return State.RUNNING if event > 0 else self
        return State.DONE if event % 3 == 0 else self


class Side(enum.IntEnum):
    LEFT = -1
    RIGHT = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4


@dataclasses.dataclass(frozen=True, order=True)
class Hit:
    distance: int = 100
    item: int = -1

    def __add__(self, other):
        return Hit(self.distance + other, self.item)


class Limits(NamedTuple):
    low: int
    high: int


@dataclasses.dataclass(frozen=True, slots=True)
class Scene:
    events: np.ndarray
    limits: Limits
    start: Hit
    name: str = "plain"


NOTHING = Hit()


def explore(i, scene, first, side, access, out):
    best, state = NOTHING, first
    for k in range(scene.limits.low, scene.limits.high):
        event = int(scene.events[i, k])
        found = Hit(abs(event), k) + scene.start.distance
        if found < best:
            best = found
        state = state.after(event)
        if event < -5:
            side = Side(-side)
            access ^= Access.WRITE
    if state in (State.IDLE, State.DONE):
        best = dataclasses.replace(best, item=best.item + 50)
    out[i, 0], out[i, 1], out[i, 2] = best.distance, best.item, state.value
    out[i, 3] = side.value + 10 * (side is Side.LEFT) + 100 * (scene.name == "plain")
    out[i, 4] = (~access).value + 10 * (Access.WRITE in access) + 100 * isinstance(side, Side)


def test_dataclasses_and_enums_are_values_and_arguments():
    @ab.kernel
    def run(scene, first, side, access, out):
        explore(ab.index(), scene, first, side, access, out)

    events = np.random.default_rng(1).integers(-9, 9, (37, 6), np.int32)
    for limits, side, access in ((Limits(0, 3), Side.LEFT, Access.READ), (Limits(1, 6), Side.RIGHT, ~Access.READ)):
        scene, out, expected = Scene(events, limits, Hit(2, 0)), *np.zeros((2, 37, 5), np.int32)
        run[37](scene, State.IDLE, side, access, out)
        for i in range(37):
            explore(i, scene, State.IDLE, side, access, expected)
        np.testing.assert_array_equal(out, expected)


class Counter:
    def __init__(self):
        self.totals = ab.zeros(5, ab.int32)
        self.step = 2

    @ab.kernel
    def advance(self, weights):
        i = ab.index()
        self.totals[i] += self.step * weights[i]


def test_a_method_sees_the_attributes_as_they_are_at_each_launch():
    counter, weights = Counter(), ab.arange(5, dtype=ab.int32)
    counter.advance[5](weights)
    counter.step = 10
    counter.advance[5](weights)
    old, counter.totals = counter.totals, ab.ones(5, ab.int32)
    counter.advance[5](weights)
    assert (old.numpy().tolist(), counter.totals.numpy().tolist()) == ([0, 12, 24, 36, 48], [1, 11, 21, 31, 41])
