"""Lowered checks and collectives. The simulator runs the result, and so finds any race or divergent barrier."""

import contextlib
import dataclasses
import itertools

import numpy as np
import pytest

import anabranch as ab
from anabranch import codegen, ir
from anabranch_conformance import oracle


@pytest.fixture
def lowered(monkeypatch, tmp_path):
    """A list of each kernel compiled on `sim` during the test, lowered as for a GPU."""
    kernels, prepare = [], codegen.prepare

    def prepare_for_gpu(kernel, target):
        operations = target.operations - {"check", "collective"}
        kernels.append(prepare(kernel, dataclasses.replace(target, operations=operations, debug=False)))
        ir.verify(kernels[-1])
        assert kernels[-1].abi == kernel.abi
        assert not any(isinstance(statement, ir.Check | ir.Collective) for statement in kernels[-1].body.walk())
        added = sum(m.nbytes for m in set(kernels[-1].memories) - set(kernel.memories) if m.space == "shared")
        assert added <= codegen.shared_bytes_reserved(np.prod(kernel.group or 0))
        return kernels[-1]

    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(codegen, "prepare", prepare_for_gpu)
    with ab.device("sim"):
        yield kernels
    assert kernels


def count(kind, region):
    return sum(isinstance(statement, kind) for statement in region.walk())


def fault_of(function, grid, *args, **options):
    with pytest.raises(ab.KernelError) as caught:
        ab.kernel(**options)(function)[grid](*args)
    return caught.value


@pytest.mark.parametrize("group", [(1,), (2,), (3,), (7,), (25,), (96,), (5, 3), (2, 3, 4)], ids=str)
def test_collectives_of_mixed_types_on_any_group(lowered, group):
    source = """
def gather(x, out):
    at = ab.index()
    out[0][at] = ab.group_sum(np.int32(x[at]))
    out[1][at] = ab.group_cumsum(np.int64(x[at]) << 32) >> 32
    out[2][at] = ab.group_min(np.float32(x[at]))
    out[3][at] = ab.group_max(x[at])
"""
    x = np.random.default_rng(0).integers(-99, 99, (2 * group[0], *group[1:])).astype(np.float64)
    out = np.zeros((4, *x.shape))
    ab.kernel_from_source(source, group=group)[x.shape](x, out)
    groups = x.reshape(2, -1)
    expected = [groups.sum(1)[:, None], groups.cumsum(1), groups.min(1)[:, None], groups.max(1)[:, None]]
    np.testing.assert_array_equal(out.reshape(4, 2, -1), np.broadcast_arrays(*expected))


def test_the_first_of_merged_checks_is_reported_and_nothing_more_is_stored(lowered):
    def pick(at, x, y, out):
        i = ab.index()
        out[0, i] = 1
        k = at[i]
        out[1, i] = x[k] + y[k]
        out[2, i] = 1

    kernel = ab.kernel(pick)
    for index, length, name in ((9, 4, "x"), (3, 2, "y"), (-(2**40), 4, "x")):
        at, out = ab.asarray([0, index, 1]), ab.asarray(np.zeros((4, 3)))
        kernel[3](at, ab.asarray(np.ones(4)), ab.asarray(np.ones(2)), out)
        with pytest.raises(ab.KernelError, match=f"`{name}`") as caught:
            ab.synchronize()
        assert (caught.value.item, caught.value.values) == (1, (index, length))
        out[3, 0] = 0  # A write makes the array readable again.
        assert out.numpy()[:3].tolist() == [[1, 1, 1], [2, 0, 2], [1, 0, 1]]


def endless_while(at, x):
    k = 0
    while x[k] >= 0:
        k += at[ab.index()]


def endless_for(at, x):
    total = 0.0
    for _ in range(2**60):
        for _ in range(2**60):
            total += x[at[ab.index()] * 99]
    x[0] = total


def endless_barriers(at, x):
    total = 0.0
    while total >= 0:
        ab.barrier()
        total = ab.group_sum(1.0)
        x[at[ab.local_index()] * 99 + ab.index()] = total


def fault_in_a_head_with_a_collective(at, x):
    while ab.group_sum(x[at[ab.index()] * 99]) >= 0:
        pass


def waits_for_what_was_never_stored(at, x):
    done = ab.shared(4, np.float64)
    done[ab.local_index()] = 0
    ab.barrier()
    done[ab.local_index()] = x[at[ab.index()] * 99]
    ab.barrier()
    while done[2] == 0:
        pass


def trip_count_from_a_faulted_item(at, x):
    own = x[at[ab.index()] * 99]
    for _ in range(int(x[0]) * 2**60):
        ab.barrier()
    x[ab.index()] = own


@pytest.mark.parametrize(
    "function",
    [
        endless_barriers,
        fault_in_a_head_with_a_collective,
        waits_for_what_was_never_stored,
        trip_count_from_a_faulted_item,
    ],
)
def test_a_group_leaves_together_when_one_item_faults(lowered, function):
    error = fault_of(function, 4, np.array([0, 0, 1, 0]), np.ones(4), group=4)
    assert (error.code, error.item) == ("index-out-of-range", 2)


@pytest.mark.parametrize("function", [endless_while, endless_for])
def test_a_fault_ends_every_loop(lowered, function):
    assert fault_of(function, 1, np.array([1]), np.ones(4)).code == "index-out-of-range"


def test_a_group_learns_of_faults_at_its_own_barriers(lowered):
    def rounds(at, x):
        row = ab.shared(4, np.float64)
        for _ in range(at[0]):
            row[ab.local_index()] = x[at[ab.local_index()]]
            ab.barrier()
            x[4 + ab.local_index()] = row[3 - ab.local_index()]
            ab.barrier()

    x = np.arange(8.0)
    ab.kernel(group=4)(rounds)[4](np.array([3, 2, 1, 0]), x)
    assert x[4:].tolist() == [0, 1, 2, 3]
    loops = [statement for statement in lowered[-1].body.walk() if isinstance(statement, ir.For)]
    assert {count(ir.Barrier, loop.body) for loop in loops} == {2}


PROVABLE_AT_LAUNCH = [
    "out[i] = x[i + a]",
    "out[i] = x[b - i]",
    "out[i] = x[i - 1]",
    "out[i] = x[i * a + b]",
    "out[i] = x[np.int32(i) * np.int32(a) + np.int32(b)]",
    "out[i] = x[(i + a) // 2] + x[(i + b) >> 1]",
    "out[i] = x[min(max(i + a, 0), b)]",
    "out[i] = x[(i + a) % (b % 8 + 1)]",
    "out[i] = x[a if i < 2 else i + b]",
    "if a <= i < b: out[i] = x[i]",
    "if i >= b: return\n    out[i] = x[-i - 1]",
    "for k in range(a, min(b, 9)): out[i] += x[i + k]",
    "assert i < a and b > 0",
]


@pytest.mark.parametrize("body", PROVABLE_AT_LAUNCH)
def test_a_launch_that_passes_the_test_needs_no_checks_and_none_passes_wrongly(lowered, body):
    source = f"def probe(a, b, x, out):\n    i = ab.index()\n    {body}\n"
    kernel, outcomes = ab.kernel_from_source(source), set()
    starts = [-1, 0, 1, 2, 5, 2**31, 2**63 - 1] if "range" not in body else [-9, -1, 0, 2]
    for a, b, length in itertools.product(starts, [-1, 0, 2, 3, 4, 2**32 + 1], [2, 4, 6]):
        x = np.arange(1.0, length + 1)
        found, expected = np.zeros(4), np.zeros(4)
        faults = oracle.run(source, (4,), [a, b, x, expected]).faults
        with pytest.raises(ab.KernelError) if faults else contextlib.nullcontext():
            kernel[4](a, b, x, found)
        assert faults or found.tolist() == expected.tolist(), (a, b, length)
        outcomes.add(bool(faults))
    assert outcomes == {False, True}
    choice = lowered[-1].body.statements[-1]
    assert (count(ir.Atomic, choice.then), count(ir.Atomic, choice.otherwise)) == (1, 0)
