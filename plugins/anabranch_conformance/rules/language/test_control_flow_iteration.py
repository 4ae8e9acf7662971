"""Loops over iterables, lists, comprehensions, nested functions, `:=` and `match` compute what Python does.

A case takes two vectors, a matrix and the item's number, and gives an integer. The cases of a group share one kernel.
"""

import enum
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

ITEMS = 8
A = np.int32([3, -1, 4, 1, -5, 9, 4])
B = np.int32([2, 7, -1, 8, 2])
M = np.int32([[3, 1, 2], [0, 5, 5], [9, -4, 1], [2, 2, 7]])
WEIGHTS = [[1, 2, 1], [2, 4, 2]]
GROUPS: dict[str, list] = {}


def case(group):
    return lambda function: GROUPS.setdefault(group, []).append(function) or function


def digest(items):
    """A number that depends on the items and on their order."""
    total = 0
    for item in items:
        total = (total * 31 + int(item) + 7) % 100_003
    return total


@case("loops")
def elements_are_read_in_turn(a, b, m, i):
    scratch = [1, 2, 3, 4]
    total = 0
    for k, x in enumerate(scratch):
        scratch[(k + i) % 4] += x
        total = 3 * total + x
    for row in m:
        for x in row:
            total += x * row[i % 3]
    return total


@case("loops")
def composed(a, b, m, i):
    total = 0
    for k, (x, y, r) in enumerate(zip(a, reversed(b), range(i, 20, 3), strict=False), i):
        if x == i:
            break
        if y < 0:
            continue
        total = 2 * total + k * x + y - r
    else:
        total += 1000
    return total


@case("loops")
def a_tuple_beside_a_range_of_any_length(a, b, m, i):
    total = 0
    for k, f in zip(range(i), (abs, lambda x: x * x, digest_of_one), strict=False):
        total = 5 * total + f(a[k + 1])
    return total


def digest_of_one(x):
    return digest((x,))


@case("loops")
def break_leaves_a_whole_product(a, b, m, i):
    total = 0
    for n, (p, q, r) in enumerate(itertools.product(range(1, i), (5, -2), b)):
        if p * q + r == 12 + i:
            break
        if r == 7:
            continue
        total = (3 * total + n + p * q - r) % 9973
    else:
        total = -total
    return total


@case("loops")
def indices(a, b, m, i):
    total = digest(p * 9 + q * 3 + r for p, q, r in itertools.product(range(3), repeat=3))
    total += digest(m[at] for at in np.ndindex(m.shape)) + digest(p - q for p, q in np.ndindex(i % 3, 2))
    total += digest(p * x + q for (p, q), x in np.ndenumerate(m)) + len(list(np.ndindex()))
    total += digest(x * q + p for x, (p, q) in zip(a, np.ndindex(i, 2), strict=False))
    return total + digest(p * q for p, q in itertools.combinations((i, 2, 3, 5), 2))


@case("loops")
def ranges_are_values(a, b, m, i):
    span = range(9 - i, i, -2) if i % 2 else range(i - 3, 11, 3)
    inside = digest(k in span for k in range(-4, 12))
    return digest(span) + digest(reversed(span)) + len(span) + (span[-1] if span else span.step) + inside


@case("loops")
def returns_from_a_filtered_generator(a, b, m, i):
    for n, x in enumerate(x * y for x in a if x > 0 for y in b if y != i):
        if n > 5 and x % 8 == i:
            return 100 * n + x
    return -1


def bump(counts, k):
    counts[k % len(counts)] += k


@case("lists")
def aliases_see_assignments(a, b, m, i):
    counts = [0] * 3
    same, copied = counts, counts[:]
    for x in a:
        if x != i:
            bump(same, x)
    copied[i % 3] = 50
    return digest(counts + copied)


@case("lists")
def a_list_from_each_iteration(a, b, m, i):
    old = older = [1, i, 2]
    for _ in range(i):
        new = [0, 0, 0]
        for k in range(3):
            new[k] = (old[k - 1] + 2 * older[k]) % 101
        older, old = old, new
        older[0] += 1
    return digest(old) + digest(older)


@case("lists")
def either_of_two_lists(a, b, m, i):
    first, second = [1, 2], [3, 4]
    chosen = first if i % 2 else second
    chosen[1] = 9
    first[0] += i
    return digest([*first, *second, *chosen])


@case("lists")
def nested(a, b, m, i):
    grid, shared = [[0] * 2 for _ in range(3)], [[0] * 2] * 2
    for k, x in enumerate(a):
        grid[(k + i) % 3][k % 2] += x
    shared[i % 2][1] = 5
    return digest(x for row in grid + shared for x in row) + WEIGHTS[i % 2][i % 3]


@case("lists")
def items_keep_their_own_types(a, b, m, i):
    best = [0.5, 0, (0, False)]
    for k in range(i % 7):
        if a[k] > best[0]:
            best[0], best[1], best[2] = float(a[k]), k, (k + 1, True)
    return int(2 * best[0]) + b[best[1] % 5] + 100 * best[2][0] + best[2][1]


@case("lists")
def methods(a, b, m, i):
    items = []
    for k in range(3):
        for j in range(k):
            items.append(a[k] * i - j)
    items += (i, 3)
    items.insert(1, items.pop())
    before = items.copy()
    items.sort(reverse=True)
    items[1:3] = [i]
    before.reverse()
    return digest(items + before) + items.index(i) + items.count(3) + (items == before) + (3 in items)


@case("reductions")
def of_any_length(a, b, m, i):
    total = sum(a[k] * b[k % 5] for k in range(i % 7) if a[k] != 4) + sum(a, i) + math.prod(x for x in b if x < i)
    total += sum([k * k for k in range(i)]) + sum(sum(x * i for x in row) for row in m)
    return total + sum(map(abs, filter(lambda x: x < i, a))) + 1000 * (i in (x + 1 for x in a))


@case("reductions")
def short_circuits(a, b, m, i):
    found = any(a[k] == 9 for k in range(100 * i)) + 2 * all(a[k] != -5 for k in range(100 * i))
    return found + 4 * any(m[i % 4]) + 8 * all(m[i % 4]) + 16 * next((k for k, x in enumerate(a) if x > i + 2), -1)


@case("reductions")
def extremes(a, b, m, i):
    nearest = min(range(len(a)), key=lambda k: abs(a[k] - i))
    value, where = max((x % (i + 1), -k) for k, x in enumerate(a))
    row = max(m, key=lambda row: row[i % 3])
    some = min((x for x in b if x > 2 * i), default=-9)
    return digest((nearest, value, where, row[0], some, max(a), min(3, -i, key=abs), max([], default=i)))


@case("reductions")
def sorting(a, b, m, i):
    pairs = sorted(((a[k] + i) % 3, k) for k in range(5))
    by_key = sorted([a[k] for k in range(5)], key=lambda x: (x + i) % 2, reverse=True)
    return digest(k for _, k in pairs) + digest(by_key)


@case("reductions")
def comprehensions_have_their_own_scope(a, b, m, i):
    k = 5
    table = [[k * j + i for j in range(k) if j != 1] for k in range(4)]
    late = [lambda: k for k in range(3)]  # noqa: B023
    early = [lambda k=k: k for k in range(3)]
    first, second = (x + k for x in (i, 2))
    return digest([k, first, second, *(x for row in table for x in row), *(f() for f in late + early)])


def scaling(factor):
    offset = 1

    def scale(x, by=2, *more, last=0):
        return factor * x * by + offset + sum(more) + last

    offset += factor
    return scale if factor is not None else None


def compose(f, g):
    return lambda x: f(g(x))


def twice(f, x):
    return f(f(x))


@case("functions")
def closures_bind_late(a, b, m, i):
    def scaled(x):
        return x * factor

    factor = 2
    total = scaled(i)
    for k in range(i):
        if k % 2:
            factor += k
        total += scaled(k)
    return total


@case("functions")
def functions_are_values(a, b, m, i):
    f = scaling(i) if i % 2 else scaling(3)
    g = compose(compose(f, lambda x: x + shift), abs)
    shift = 1
    if i > 3:
        shift = a[i - 3]
    return f(2) + f(1, 3, 4, 5, last=i) + g(-i) + twice(lambda x: twice(lambda y: y + x, 1), i)


@case("functions")
def nonlocal_state(a, b, m, i):
    state = i

    def current():
        return state

    def draw():
        nonlocal state
        if state % 2:
            state = 3 * state + 1
            return current() % 5
        state //= 2
        return 0

    total = 0
    for _ in range(i):
        total = 2 * total + (i > 2 and draw()) + state
    while draw() and total < 999:
        total += 100
    return total + current()


@case("functions")
def assignment_expressions(a, b, m, i):
    total, k = 0, 0
    if i < 7 and (x := a[i]) > 0 and (y := x + i) % 2:
        total = x * y
    elif not (i > 2 and (z := b[i - 3])):
        total = -1
    else:
        total = z
    while (step := a[k] + i) != 8 and k < 6:
        k += 1
        if step == 6:
            break
    else:
        total += 100
    running = 0
    sums = [running := running + x for x in (i, 2, 3)]
    total += (k := k + 1) if i % 2 else 0
    return digest([total, k, step, running, *sums, sum(d for x in a if (d := x - i) > 0)])


class Op(enum.IntEnum):
    ADD = 1
    MUL = 2


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


class Point(NamedTuple):
    x: int
    y: int


@case("functions")
def patterns(a, b, m, i):
    match i:
        case 0 | 7:
            first = 10
        case Op.ADD:
            first = 20
        case n if n % 2:
            first = n
        case _:
            first = -1
    match i % 3, i // 3:
        case (x,):
            second = 99
        case (0, x) | (x, 0):
            second = x
        case [1, *rest]:
            second = 10 + rest[0]
        case _, y:
            second = 20 + y
    match Point(i % 2, i):
        case Point(0, y=2 | 4 as y):
            first += 100 * y
        case None | Point(x=1):
            first += 1000
    sides = [Side.LEFT, Side.RIGHT if i > 2 else Side.LEFT]
    match sides[i % 2]:
        case Side.RIGHT:
            second += 50
    return 100 * first + second


@ab.kernel
def run_cases(a, b, m, out, cases: ab.Const[tuple]):
    i = ab.index()
    for k, function in enumerate(cases):
        out[k, i] = function(a, b, m, i)


@pytest.mark.parametrize("group", GROUPS)
def test_each_construct_computes_what_python_does(group):
    cases = tuple(GROUPS[group])
    out = np.zeros((len(cases), ITEMS), np.int32)
    run_cases[ITEMS](A, B, M, out, cases)
    expected = {each.__name__: [int(each(A, B, M, i)) for i in range(ITEMS)] for each in cases}
    assert dict(zip(expected, out.tolist(), strict=True)) == expected
