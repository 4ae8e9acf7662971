"""Each evaluation of `ab.private` or `ab.shared` is a new array, in a loop too, and names alias as in Python."""

import types
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import ROW, check_like_python, refusal

pytestmark = pytest.mark.usefixtures("device")

SIDE = 2


class State(NamedTuple):
    matrix: np.ndarray
    count: int


def matrix(seed):
    made = ab.private((SIDE, SIDE), ab.int32)
    for row in range(SIDE):
        for column in range(SIDE):
            made[row, column] = (seed + 3 * row + column * column) % 11
    return made


def product(left, right):
    made = ab.private((SIDE, SIDE), ab.int32)
    for row in range(SIDE):
        for column in range(SIDE):
            made[row, column] = 1
            for k in range(SIDE):
                made[row, column] = (made[row, column] + left[row, k] * right[k, column]) % 101
    return made


def digest(array):
    return array[0, 0] + 3 * array[0, -1] + 7 * array[-1, 0] + 13 * array[-1, -1]


def power(base, factor, count):
    while count > 0:
        base, count = product(base, factor), count - 1
        if base[0, 0] % 7 == 0:
            return base
    return base


def a_product_in_a_loop(a, b):
    total, factor = matrix(a), matrix(b)
    for _ in range(4):
        total = product(total, factor)
    return digest(total)


def two_generations(a, b):
    previous, current = matrix(a), matrix(b)
    for _ in range(a):
        previous, current = current, product(previous, current)
    return digest(previous) - 2 * digest(current)


def the_best_so_far(a, b):
    best = current = matrix(a)
    for k in range(a):
        current = product(current, matrix(b + k))
        if current[0, 0] > best[0, 0]:
            best = current
        current[-1, -1] += 1
    return digest(best) - 2 * digest(current)


def an_alias_from_before_the_loop(a, b):
    first = total = matrix(a)
    for _ in range(b):
        total[0, 0] += 1
        total = product(total, total)
    total[0, -1] += 1
    return digest(first) - 2 * digest(total)


def aliases_that_part(a, b):
    left = right = matrix(a)
    for _ in range(b):
        left, right = product(left, right), product(right, matrix(b))
    return digest(left) - 2 * digest(right)


def aliases_that_form(a, b):
    left, right = matrix(a), matrix(b)
    for _ in range(b):
        left = right = product(left, right)
    left[0, 0] += 1
    return digest(left) - 2 * digest(right)


def the_one_before_the_last(a, b):
    total = matrix(a)
    for _ in range(3):
        old = total
        total = product(total, matrix(b))
    return digest(old) - 2 * digest(total)


def jumps(a, b):
    total = matrix(a)
    for k in range(a):
        made = product(total, total)
        if made[0, 0] % 5 == 0:
            continue
        if k == b:
            old, total = total, made
            break
        total = made
    else:
        old = product(total, matrix(b))
    return digest(old) - 2 * digest(total)


def nested_loops_and_returns(a, b):
    outer = matrix(a)
    for _ in range(a % 4):
        inner = power(outer, matrix(b), b)
        for _ in range(b):
            inner = product(inner, outer)
        outer = product(outer, inner)
    return digest(outer)


def rows_and_records(a, b):
    state, row = State(matrix(a), 0), matrix(b)[0]
    while state.count < a:
        made = product(state.matrix, state.matrix)
        made[0, 0] += row[-1]
        state, row = State(made, state.count + 1), state.matrix[b % SIDE]
    return digest(state.matrix) + 1000 * row[0]


def the_items_of_an_unrolled_loop(a, b):
    first, result = matrix(a), 0
    for total in (first, first):
        for _ in range(b):
            total = product(total, total)
        result = 3 * result + digest(total)
    return result


def made_in_the_loop_itself(a, b):
    pair = ab.private(2, ab.int32)
    pair[0], pair[1] = a, b
    for _ in range(a):
        following = ab.private(2, ab.int32)
        following[0] = pair[1]
        following[1] = pair[0] + pair[1]
        pair = following
    return pair[0]


class _WithNumPyForPrivate:
    """A function that a kernel compiles as it is, and that Python runs with `np.empty` for `ab.private`."""

    def __init__(self, function):
        self.py_func = function
        self._names = dict(globals(), ab=types.SimpleNamespace(private=np.empty, int32=np.int32))
        for name, value in globals().items():
            if isinstance(value, types.FunctionType):
                self._names[name] = types.FunctionType(value.__code__, self._names)

    def __call__(self, a, b):
        return self._names[self.py_func.__name__](a, b)


@pytest.mark.parametrize(
    "function",
    [
        a_product_in_a_loop,
        two_generations,
        the_best_so_far,
        an_alias_from_before_the_loop,
        aliases_that_part,
        aliases_that_form,
        the_one_before_the_last,
        jumps,
        nested_loops_and_returns,
        rows_and_records,
        the_items_of_an_unrolled_loop,
        made_in_the_loop_itself,
    ],
)
def test_like_python(function):
    check_like_python(_WithNumPyForPrivate(function))


def test_arrays_too_large_for_registers():
    def mixed(older, newer):
        made = ab.private(70, ab.int32)
        for k in range(70):
            made[k] = (older[k - 1] + 2 * newer[69 - k]) % 1009
        return made

    @ab.kernel
    def run(out, x):
        i = ab.index()
        older = newer = x[i]
        for _ in range(i % 7):
            older, newer = newer, mixed(older, newer)
        for k in range(70):
            out[i, k] = newer[k]

    x = np.random.default_rng(0).integers(0, 1009, (ROW, 70), np.int32)
    run[ROW](out := np.zeros_like(x), x)
    generations = [x, x]
    for _ in range(6):
        generations.append((np.roll(generations[-2], 1, axis=1) + 2 * generations[-1][:, ::-1]) % 1009)
    np.testing.assert_array_equal(out, [generations[1 + i % 7][i] for i in range(ROW)])


def test_a_private_array_is_carried_past_barriers():
    @ab.kernel(group=8)
    def run(out):
        i = ab.index()
        total = matrix(i)
        for _ in range(3):
            total = product(total, matrix(ab.group_sum(total[0, 0])))
        out[i] = digest(total)

    run[24](out := np.zeros(24, np.int32))
    python = _WithNumPyForPrivate(matrix)._names
    totals = [python["matrix"](i) for i in range(24)]
    for _ in range(3):
        sums = np.reshape([total[0, 0] for total in totals], (3, 8)).sum(axis=1)
        totals = [python["product"](total, python["matrix"](sums[i // 8])) for i, total in enumerate(totals)]
    assert out.tolist() == [digest(total) for total in totals]


def test_shared_arrays_of_earlier_passes_keep_their_contents():
    def mixed(older, newer, local):
        made = ab.shared(8, ab.int32)
        made[local] = 1
        ab.barrier()
        ab.atomic_add(made, local - 1, older[local - 3] + 2 * newer[7 - local])
        return made

    @ab.kernel(group=8)
    def run(out, x):
        group, local = ab.group_index(), ab.local_index()
        older = newer = x[group]
        for _ in range(group):
            older, newer = newer, mixed(older, newer, local)
        ab.barrier()
        out[group, local] = newer[local]

    x = np.arange(56, dtype=np.int32).reshape(7, 8) ** 2
    run[56](out := np.zeros_like(x), x)
    generations = [x, x]
    for _ in range(6):
        generations.append(1 + np.roll(np.roll(generations[-2], 3, axis=1) + 2 * generations[-1][:, ::-1], -1, axis=1))
    np.testing.assert_array_equal(out, [generations[1 + group][group] for group in range(7)])


@pytest.mark.parametrize(("count", "condition"), [("3", "i % 2"), ("i", "True")])
def test_items_that_may_keep_different_shared_arrays_are_refused(count, condition):
    body = f"""
        kept = ab.shared(8, ab.int32)
        kept[i] = 1
        for k in range({count}):
            made = ab.shared(8, ab.int32)  # here
            made[i] = kept[i] + 1
            if {condition}:
                kept = made
        out[i] = kept[i]
    """
    assert refusal(body, group=8).code == "divergent-barrier"
