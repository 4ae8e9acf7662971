"""The oracle against NumPy where the language follows it, and against stated values where it departs."""

import itertools
import math
import operator

import numpy as np
import pytest

from anabranch_conformance import oracle
from anabranch_conformance.comparing import describe_mismatch
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, numbers_for
from anabranch_conformance.oracle.operators import operators
from anabranch_conformance.samples import edge_values

OPERATORS, cast = operators(numbers_for(NUMERIC_CAPABILITIES)), numbers_for(NUMERIC_CAPABILITIES).cast
NUMPY_OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Lt": operator.lt,
    "Eq": operator.eq,
}


def run(body, grid, *arrays, group=None):
    lines = ["def kernel(a, b=None):", "i = ab.index()", *body.split("\n")]
    return oracle.run("\n    ".join(lines), (grid,), arrays, group and (group,))


@pytest.mark.parametrize(
    "dtypes", list(itertools.combinations_with_replacement(["int32", "uint32", "int64", "float32", "float64"], 2))
)
def test_operators_agree_with_numpy_scalars(dtypes):
    with np.errstate(all="ignore"):
        for left, right in itertools.product(*map(edge_values, dtypes)):
            for name, function in NUMPY_OPERATORS.items():
                if right or name not in ("FloorDiv", "Mod"):
                    expected = function(left, right)
                    expected = bool(expected) if isinstance(expected, np.bool_) else expected
                    assert repr(OPERATORS[name](left, right)) == repr(expected), (name, left, right)


@pytest.mark.parametrize(
    ("name", "left", "right", "expected"),
    [
        ("Add", 2**63 - 1, 1, -(2**63)),
        ("Add", np.int32(1), 2**32 + 5, np.int32(6)),
        ("Add", True, True, 2),
        ("BitAnd", True, True, True),
        ("Mult", np.float32(3), 0.1, np.float32(3) * np.float32(0.1)),
        ("Div", 1, 0, math.inf),
        ("Div", 2**53 + 1, 1, 2.0**53),
        ("LShift", 1, -1, 0),
        ("RShift", np.int32(-5), 40, np.int32(-1)),
        ("Pow", np.uint32(3), 40, np.uint32(3**40 % 2**32)),
        ("Lt", np.int32(-1), np.uint64(2**64 - 1), True),
        ("Eq", 2**53 + 1, 2.0**53, True),
    ],
)
def test_departures_from_python(name, left, right, expected):
    with np.errstate(all="ignore"):
        assert repr(OPERATORS[name](left, right)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (np.uint8, 300, 44),
        (np.uint8, 300.0, 255),
        (np.int32, -2.9, np.int32(-2)),
        (np.int32, math.nan, np.int32(0)),
        (np.uint64, np.float32(math.inf), np.uint64(2**64 - 1)),
        (int, np.uint64(2**63), -(2**63)),
        (np.bool_, 2**32, True),
    ],
)
def test_casts(kind, value, expected):
    assert repr(cast(kind, value)) == repr(expected)


def test_a_faulted_item_keeps_its_earlier_stores_and_names_its_line():
    a = np.zeros(3, np.int32)
    result = run("a[i] = 1\nc = 1 // i\nc = b[i]\na[i] = 2", 3, a, np.zeros(2))
    assert result.faults == {0: oracle.Fault(4, ()), 2: oracle.Fault(5, (2,))}
    assert a.tolist() == [1, 2, 1]


def test_what_a_faulted_group_stores_after_its_last_full_barrier_is_doubtful():
    a = np.zeros(6, np.int32)
    assert run("a[i] = 2\nab.barrier()\na[i] = 1 // (i - 4)", 6, a, group=3).doubtful(a) == [3, 5]


def test_views_share_their_elements():
    a = np.arange(6)
    run("a[i] += 10\nb[-1 - i] *= 2", 3, a[::2], a[4::-2])
    assert a.tolist() == [20, 1, 24, 3, 28, 5]


def test_a_row_can_be_unpacked():
    a = np.arange(4).reshape(2, 2)
    run("x, y = a[i]\na[i, 0], a[i, 1] = y, x", 2, a)
    assert a.tolist() == [[1, 0], [3, 2]]


def test_an_index_with_an_effect_is_evaluated_once():
    source = "def bump(a):\n    a[0] += 1\n    return a[0]\ndef kernel(a):\n    a[bump(a)] += 0 < bump(a) < 9"
    a = np.zeros(3, np.int32)
    oracle.run(source, (1,), [a])
    assert a.tolist() == [2, 1, 0]


def test_groups_synchronise_at_barriers_and_group_operations():
    a = np.zeros(6, np.int64)
    body = "s = ab.shared(3, np.int64)\ns[i % 3] = ab.group_cumsum(i)\nab.barrier()\n"
    run(body + "a[i] = s[i % 3 - 1] + 100 * ab.group_max(i)", 6, a, group=3)
    assert a.tolist() == [203, 200, 201, 512, 503, 507]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a[0] = i", "race"),
        ("a[i] = a[i - 1]", "race"),
        ("c = a[0]\nif i == 1:\n    a[0] = 1", "race"),
        ("a[i] = 1\nab.barrier()\nc = a[i - 2]", "race"),
        ("ab.atomic_add(a, 0, 1)\nc = a[0]", "race"),
        ("a[i] = ab.private(1, np.int32)[0]", "never written"),
        ("if i % 2:\n    ab.barrier()", "part ways"),
        ("while True:\n    pass", "too long"),
        ("c = np.uint64(1) + np.int32(1)", "uint64"),
    ],
)
def test_a_kernel_with_no_single_result_is_refused(body, reason):
    with pytest.raises(oracle.UnspecifiedError, match=reason):
        run(body, 4, np.zeros(4, np.int32), group=2)


def test_the_comparison_tells_zeros_apart_but_not_nans():
    assert describe_mismatch(np.array([math.nan, 1.0]), np.array([-math.nan, 1.0])) is None
    assert "[1]: got 0.0, expected -0.0" in describe_mismatch(np.array([1.0, 0.0]), np.array([1.0, -0.0]))
    assert "1 of 1" in describe_mismatch(np.array([math.nan]), np.array([1.0]))
    assert "int32" in describe_mismatch(np.zeros(1, np.int32), np.zeros(1, np.int64))
