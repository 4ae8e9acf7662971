"""Plain functions called from kernels, tuples, named tuples and constant tables."""

from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import describe_mismatch
from anabranch_conformance.probing import ROW, check_like_python, faulting_line

pytestmark = pytest.mark.usefixtures("device")

PRIMES = (2, 3, 5, 7, 11)
STEPS = ((0, 1), (1, 0), (-1, 2))
SQUARES = np.arange(12, dtype=np.int32).reshape(3, 4) ** 2


class Point(NamedTuple):
    x: int
    y: int = 7


class Segment(NamedTuple):
    start: Point
    end: Point


def clamp(value, low=0, *, high=5):
    if value < low:
        return low
    if value > high:
        return high
    return value


def ordered(a, b):
    if a > b:
        return b, a
    return a, b


def mirror(point):
    return Point(y=point.x, x=point.y)


def arguments_bind_as_in_python(a, b):
    return clamp(a) + 10 * clamp(a, b) + 100 * clamp(high=b, value=a) + 1000 * clamp(clamp(a, -2) * b, low=1)


def a_helper_does_not_change_its_callers_variables(a, b):
    def_a, def_b = ordered(a + 1, b)
    low, value = 3, clamp(b)
    return a + 10 * def_a + 100 * def_b + low * value


def a_helper_in_a_loop_condition(a, b):
    trips = 0
    while clamp(a) > b and trips < 6:
        a -= 1
        trips += clamp(trips, 1)
    return trips


def nested_tuples(a, b):
    pair = ordered(a, b)
    whole = (pair, (a * b, 4))
    (low, high), rest = whole
    chosen = pair if a % 2 else rest
    return low - high + 10 * chosen[-1] + 100 * whole[1][0] + len(whole)


def tuples_carried_through_a_loop(a, b):
    state = (0, 1)
    for k in range(a):
        state = (state[1], state[0] + state[1]) if k != b else (0, 2)
    return state[0]


def named_tuples(a, b):
    segment = Segment(Point(a), Point(a, b))
    for _ in range(b):
        segment = Segment(mirror(segment.end), segment.start)
    x, y = segment.start
    return x + 20 * y + 400 * segment.end.x + 8000 * segment[1][1]


def tables_indexed_at_run_time(a, b):
    down, across = STEPS[a % 3]
    return PRIMES[b % 10 - 5] + 20 * SQUARES[b % 3, -1 - a % 4] + SQUARES[down][across] + len(PRIMES) + SQUARES.shape[1]


def loops_over_tables(a, b):
    total = 0
    for prime in PRIMES:
        total += a % prime == 0
    for down, across in STEPS:
        total = 3 * total + down * a + across * b
    return total


@pytest.mark.parametrize(
    "function",
    [
        arguments_bind_as_in_python,
        a_helper_does_not_change_its_callers_variables,
        a_helper_in_a_loop_condition,
        nested_tuples,
        tuples_carried_through_a_loop,
        named_tuples,
        tables_indexed_at_run_time,
        loops_over_tables,
    ],
)
def test_like_python(function):
    check_like_python(function)


def test_a_helper_takes_arrays_and_its_effects_keep_pythons_order():
    def bump(row, i):
        row[i] += 1
        return row[i]

    @ab.kernel
    def run(out, counts):
        i = ab.index()
        out[i] = counts[1, i] + 10 * bump(counts[1], i) + 100 * counts[1, i]
        counts[0, i] += i % 2 and bump(counts[0], i)

    out, counts = np.zeros(ROW, np.int32), np.full((2, ROW), 2, np.int32)
    run[ROW](out, counts)
    assert set(out.tolist()) == {332}
    assert counts.tolist() == [[2, 5] * (ROW // 2), [3] * ROW]


def test_one_helper_serves_several_types():
    def double(value):
        return value + value

    @ab.kernel
    def run(whole, real):
        i = ab.index()
        whole[i], real[i] = double(whole[i]), double(real[i])

    whole, real = np.full(3, 2**30, np.int32), np.full(3, 0.75, np.float32)
    run[3](whole, real)
    assert (whole.tolist(), real.tolist()) == ([-(2**31)] * 3, [1.5] * 3)


def test_tuples_and_named_tuples_of_arrays_and_scalars_as_arguments():
    class Signal(NamedTuple):
        samples: np.ndarray
        origin: Point

    @ab.kernel
    def mix(outputs, signal, gains):
        i = ab.index()
        left, right = outputs
        left[i] = signal.samples[i] * gains[0] + signal.origin.x
        right[i] = signal[0][i] * gains[1][0] + signal.origin.y

    samples = np.arange(ROW, dtype=np.int32)
    left, right = ab.zeros(ROW, ab.int32), ab.zeros(ROW, ab.float32)
    mix[ROW]((left, right), Signal(ab.asarray(samples), Point(1)), (3, (np.int32(-2),)))
    assert left.numpy().tolist() == (samples * 3 + 1).tolist()
    assert right.numpy().tolist() == (samples * -2 + 7).tolist()


def test_a_table_of_the_largest_size():
    table = (np.arange(2**14, dtype=np.int32) * 7919) % 10007

    @ab.kernel
    def look_up(out):
        i = ab.index()
        out[i] = table[i]

    out = np.zeros_like(table)
    look_up[table.size](out)
    mismatch = describe_mismatch(out, table)
    assert mismatch is None, mismatch


def test_a_rebound_or_edited_constant_is_seen_by_the_next_launch():
    gain, table = 2, np.array([1, 2, 3], np.int32)

    @ab.kernel
    def look_up(out):
        i = ab.index()
        out[i] = gain * table[i]

    out = np.zeros(3, np.int32)
    look_up[3](out)
    assert out.tolist() == [2, 4, 6]
    gain = 10
    look_up[3](out)
    assert out.tolist() == [10, 20, 30]
    table[1] = 7
    look_up[3](out)
    assert out.tolist() == [10, 70, 30]


def test_recursion_is_refused_at_the_call():
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    @ab.kernel
    def run(out):
        out[0] = factorial(out[0])

    with pytest.raises(ab.CompileError, match="recurs") as caught:
        run[1](np.zeros(1, np.int32))
    assert "factorial(n - 1)" in faulting_line(caught.value)
