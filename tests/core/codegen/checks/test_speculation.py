"""Attempts: a right guess costs little, and an item whose guess is wrong ends as it would have without one."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

import anabranch as ab
from anabranch import codegen, ir
from anabranch.codegen.checks.speculation import attempts, branching, guessing
from anabranch.codegen.optimise import counted_loops
from anabranch_conformance.comparing import Case, Setting, check, kernel_for
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement


@pytest.fixture(params=[False, True], ids=["branches", "lockstep"])
def prepared(request, monkeypatch, tmp_path):
    """A list of each kernel that `sim` runs during the test, optimised and lowered as for a GPU or for OpenCL."""
    kernels, prepare = [], codegen.prepare

    def prepare_for_gpu(kernel, target):
        changes = {"operations": target.operations - {"check"}, "debug": False, "lockstep": request.param}
        kernels.append(prepare(kernel, dataclasses.replace(target, **changes)))
        return kernels[-1]

    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(codegen, "prepare", prepare_for_gpu)
    kernel_for.cache_clear()
    with ab.device("sim"):
        yield kernels, request.param
    kernel_for.cache_clear()


def usual_path(region):
    """The statements that an item runs if nothing unlikely happens, in a launch that passes the launch's test."""
    for statement in region.statements:
        yield statement
        for inner in statement.regions[isinstance(statement, ir.If) and statement.unlikely :]:
            yield from usual_path(inner)


SPARSE_ROWS = {
    "range": "for k in range(begin, end):\n        total += entries[k] * x[columns[k]]",
    "while": "while begin < end:\n        total += entries[begin] * x[columns[begin]]\n        begin += 1",
    "steps": "for k in range(begin, end, 2):\n        total += entries[k] * x[columns[k]]",
}


@pytest.mark.parametrize("loop", SPARSE_ROWS.values(), ids=SPARSE_ROWS)
def test_a_sparse_row_counts_in_32_bits_and_tests_only_its_columns(prepared, loop):
    source = f"""
def kernel(starts, columns, entries, x, out):
    i = ab.index()
    begin, end, total = starts[i], starts[i + 1], 0
    {loop}
    out[i] = total
"""
    kernels, lockstep = prepared
    for starts, columns in (
        ([0, 3, 3, 5], [0, 1, 2, 3, 1]),
        ([0, 3, 3, 5], [0, 1, -4, 3, -1]),
        ([-2, 3, 3, 5], [0, 1, 2, 3, 1]),
        ([0, 3, 3, 6], [0, 1, 2, 3, 1]),
        ([0, 3, 3, 5], [0, 1, 4, 3, 1]),
        ([0, 3, 3, 5], [0, 1, 2, 2**32, 1]),
    ):
        arrays = map(np.array, (starts, columns, [1, 2, 3, 4, 5], [1, 10, 100, 1000], [0, 0, 0]))
        check(Case(source, (3,), dict(zip("abcde", arrays, strict=True))))
    usual = list(usual_path(kernels[0].body))
    (row,) = [statement for statement in usual if isinstance(statement, ir.Loop)]
    assert row.counter.type is ir.Type.I32
    assert sum(isinstance(statement, ir.If) for statement in row.body.walk()) == (0 if lockstep else 1)
    assert all(each.memory.space is ir.Space.GLOBAL for each in usual if isinstance(each, ir.Access))


CASES = {
    "a clamp fits an int8": "for k in small[: keys[i]]:\n        total += long[: 200 + keys[i]][k] + part[k]",
    "an update is not repeated": "out[i] += 1\n    total = x[keys[i] - 2]",
    "nor is one in an earlier iteration": "for k in range(4):\n        out[i] += x[keys[k] - i]",
    "nor a store to what was read": "for k in range(3):\n        v = x[keys[k] - 4 * (k // 2)]\n"
    "        part[4 * i + k] = 50\n        total += v + part[4 * i + k + 1]",
    "nor one in a loop's head": "while ab.atomic_add(out, i, 1) < x[keys[i] - 2] + 2:\n        total += 1",
    "a search stops at a wrong guess": "while x[total - keys[i]] != 3:\n        total += 1",
    "a float is too large": "total = x[min(int(1e10 * keys[i]), 3) - 1] + x[int(np.floor(keys[i] - 1.5))]",
    "a slice is cut short": "for key in keys[i : i + keys[i]]:\n        total += x[key]",
}


@pytest.mark.parametrize("body", CASES.values(), ids=CASES)
def test_an_item_whose_guess_is_wrong_ends_as_python_does(prepared, body):
    source = (
        f"def kernel(keys, small, x, long, part, out):\n    i, total = ab.index(), 0\n    {body}\n    out[i] += total\n"
    )
    arrays = [[2, 0, 3, 1], np.int8([1, -1, 5]), [1, 2, 3, 4], np.arange(300), np.arange(128), np.zeros(4, np.int32)]
    check(Case(source, (4,), dict(zip("abcdef", map(np.array, arrays), strict=True))))


PATHS = {
    "an attempt": (attempts._Attempts, "_attempt"),
    "a loop that is taken up again": (attempts._Attempts, "_attempt_loop"),
    "a guess in a while loop": (branching.GuessBrancher, "_try_while"),
    "a guess ahead of a loop": (guessing._LoopBounds, "require"),
    "a float as an index": (guessing._Guesser, "_short_integer"),
    "a counted while loop": (counted_loops._LoopCounter, "for_"),
    "a clamp": (guessing._LoopBounds, "_loaded_index"),
}


def test_generated_kernels_reach_every_kind_of_attempt_and_are_right(prepared, monkeypatch):
    reached, (_, lockstep) = Counter(), prepared

    def counting(name, function):
        def counted(*args):
            result = function(*args)
            reached[name] += name != "a clamp" or result is not None
            return result

        return counted

    for name, (owner, attribute) in PATHS.items():
        monkeypatch.setattr(owner, attribute, counting(name, getattr(owner, attribute)))
    for seed in range(1, 10):
        kernel = FAMILIES["segments"].generate(seed, may_fault=seed % 2 == 0, small=True)
        setting = Setting("check,low-thresholds" if seed % 3 else "check")
        assert find_disagreement(dataclasses.replace(kernel, launches=kernel.launches[:1], setting=setting)) is None
    assert set(+reached) == set(PATHS) - (set() if lockstep else {"a clamp"})
