"""Branches and loops. Neighbouring items take different paths, and each must compute what Python does."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import ROW, check_like_python, check_values, refusal

pytestmark = pytest.mark.usefixtures("device")


def nested_branches(a, b):
    result = 1
    if a < 0:
        if b < 0:
            result = 2
        elif b == 0:
            pass
        else:
            result += a * b
    elif a % 3:
        result = -a
    return result


def conditions_of_every_form(a, b):
    chained = (a < b <= 3) + 2 * (0 != a == b) + 4 * (a > 2 > b > -2)
    return chained + 8 * (a and b) + 100 * (a or b) + 1000 * (not a) + (5000 if a - b else 7000)


def guards_that_prevent_a_fault(a, b):
    return (b != 0 and a // b > 1) + (a % b if b else 9) + (b == 0 or a // b) + (0 < b < 12 // b)


def while_with_break_and_continue(a, b):
    steps, n = 0, abs(a) + 1
    while n != 1:
        steps += 1
        if steps > 10 + b:
            break
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
    return 1000 * steps + n


def for_with_break_continue_and_else(a, b):
    total = 0
    for k in range(a):
        if k == b:
            continue
        if k * b > 12:
            break
        total += k
    else:
        total += 1000
    return total


def while_with_else(a, b):
    while a > 0:
        a -= 2
        if a == b:
            break
    else:
        return 100 + a
    return a


def else_of_an_inner_loop_steers_the_outer(a, b):
    total = 0
    for row in range(5):
        for column in range(row):
            if row * column == a:
                break
            total += 1
        else:
            if row == b:
                break
            continue
        total += 100
    return total


def return_from_nested_loops(a, b):
    for row in range(4):
        column = 0
        while True:
            if row * column + b == a:
                return 10 * row + column
            if column == 3:
                break
            column += 1
    return -1


def values_are_kept_once_an_item_leaves(a, b):
    last, k = -1, 0
    for k in range(12):
        square = k * k
        if square > a * b:
            break
        last = square
    return 100 * last + k


def steps_of_either_sign(a, b):
    total = 0
    for k in range(a, 3, b or 5):
        total = 2 * total + k
    for k in range(9, a, -4):
        total += k
    return total


def bounds_are_read_once(a, b):
    trips = 0
    for k in range(b, a):
        a -= 1
        k += 5
        trips += k
    return trips + a


def a_loop_variable_used_again(a, b):
    s = 0
    for k in range(4):
        s += k
    last = k
    k = 5
    while k > 3:
        s += 100
        k -= 1
    return s * 100 + k * 10 + last


def a_loop_variable_keeps_its_value_over_an_empty_range(a, b):
    k = 77
    for k in range(b, a):  # noqa: B007
        pass
    return k


def loops_over_tuples(a, b):
    total = 0
    for k in (a, 3, b):
        if k == 2:
            continue
        if k < -2:
            break
        total = 10 * total + k
    else:
        total = -total
    for weight, shift in ((1, a), (2, b)):
        total += weight * shift
    return total


def simultaneous_assignment(a, b):
    for _ in range(a):
        a, b = b, a + b
    x = y = a - b
    x += 1
    return x * y


def every_augmented_assignment(a, b):
    a += 20
    a *= 7
    a -= b
    a //= 2
    a <<= 3
    a ^= b
    a |= 5
    a &= 0xFF7
    a >>= 1
    a %= 37
    a **= 2
    return a


@pytest.mark.parametrize(
    "function",
    [
        nested_branches,
        conditions_of_every_form,
        guards_that_prevent_a_fault,
        while_with_break_and_continue,
        for_with_break_continue_and_else,
        while_with_else,
        else_of_an_inner_loop_steers_the_outer,
        return_from_nested_loops,
        values_are_kept_once_an_item_leaves,
        steps_of_either_sign,
        bounds_are_read_once,
        a_loop_variable_used_again,
        a_loop_variable_keeps_its_value_over_an_empty_range,
        loops_over_tuples,
        simultaneous_assignment,
        every_augmented_assignment,
    ],
)
def test_like_python(function):
    check_like_python(function)


def test_a_step_whose_sign_is_known_only_at_run_time():
    @ab.kernel
    def add_up(out, a, b, c):
        total = 0
        for k in range(a, b, c):
            total += k
        out[ab.index()] = total

    out = np.zeros(ROW, np.int32)
    for bounds, total in [((9, 0, -4), 15), ((0, 9, -4), 0), ((0, 9, 4), 12), ((9, 0, 4), 0)]:
        add_up[ROW](out, *bounds)
        assert set(out.tolist()) == {total}


@pytest.mark.needs("int64", "float64")
def test_a_range_that_ends_near_the_limit_of_its_type():
    prelude = """
        up, down, across, narrow = 0, 0, 0, 0
        for k in range(top - 5, top, 4):
            up += 1
        for k in range(-top + 4, -top - 1, -4):
            down += 1
        for k in range(-top, top, top // 2):
            across += 1
        for k in range(top32 - 5, top32, 4):
            narrow += k
    """
    expected = {"up": 2, "down": 2, "across": 5, "narrow": 2**32 - 8}
    check_values(expected, prelude, top=np.int64(2**63 - 1), top32=np.int32(2**31 - 1))


@pytest.mark.needs("int64")
def test_and_does_not_read_its_right_side_when_the_left_is_false():
    @ab.kernel
    def peek(out, x, far):
        i = ab.index()
        j = i + far * (i % 2)
        out[i] = 1 if j < len(x) and x[j] > 0 else 2

    out = np.zeros(ROW, np.int32)
    peek[ROW](out, np.ones(ROW, np.int32), 2**40)
    assert out.tolist() == [1, 2] * (ROW // 2)


def test_return_ends_only_its_own_item():
    @ab.kernel
    def count(out):
        i = ab.index()
        for k in range(5):
            if i % 7 == k:
                return
            out[i] += 1
        out[i] += 10

    out = np.zeros(ROW, np.int32)
    count[ROW](out)
    assert out.tolist() == [i % 7 if i % 7 < 5 else 15 for i in range(ROW)]


def test_a_loop_that_no_item_enters_does_not_run():
    @ab.kernel
    def spin(out, forever):
        i = ab.index()
        if out[i] < 0:
            while forever:
                out[i] -= 1
        out[i] = 3

    out = np.zeros(ROW, np.int32)
    spin[ROW](out, True)
    assert set(out.tolist()) == {3}


@pytest.mark.parametrize(
    "body",
    [
        "if x[i] > 0:\n    wanted = 6\nout[i] = wanted  # here",
        "while x[i] > 5:\n    wanted = 6\n    break\nout[i] = wanted  # here",
        "for wanted in range(x[i]):\n    pass\nout[i] = wanted  # here",
        "for wanted in range(0):\n    pass\nout[i] = wanted  # here",
        "for k in range(3):\n    out[i] = wanted  # here\n    wanted = k",
        "wanted += 1  # here",
    ],
    ids=["one-branch", "while-body", "run-time-range", "empty-range", "later-in-the-loop", "augmented"],
)
def test_a_variable_that_may_be_unassigned_is_refused_by_name(body):
    assert "wanted" in refusal(body, x=np.int32(1)).args[0]
