"""However many levels a launch does, a float sum rounds as the levels do one by one."""

import functools

import numpy as np
import pytest

import anabranch as ab


def sum_by_levels(line, short):
    while len(line) > short:
        width = min(1 << (len(line) // 8).bit_length() - 1, 64)
        rows, rest = line[: len(line) // width * width].reshape(-1, width), line[len(line) // width * width :]
        braids = np.array([functools.reduce(np.add, rows[first : first + 64]) for first in range(0, len(rows), 64)])
        braids[-1, : len(rest)] += rest
        line = braids.reshape(-1)
    return functools.reduce(np.add, line)


SHAPES = [(1, 33), (1, 127), (1, 1000), (16, 600), (1, 4160), (2, 9001), (1, 32_831), (1, 32_832)]


@pytest.mark.parametrize(("spec", "shapes"), [("cpu", [*SHAPES, (300, 70)]), ("sim", [*SHAPES, (1, 270_001)])])
def test_a_float_sum_has_the_bits_of_its_tree(spec, shapes):
    for shape in shapes:
        host = np.random.default_rng(0).standard_normal(shape, np.float32)
        wanted = [sum_by_levels(line, 64 if len(host) >= 16 else 32) for line in host]
        assert ab.algorithms.sum(ab.asarray(host, device=spec), 1).numpy().tolist() == wanted


@pytest.mark.parametrize(("size", "steps"), [(1000, 1), (32_768, 1), (1 << 24, 2)])
def test_a_sum_on_a_gpu_is_one_launch_or_two(size, steps):
    with ab.Context("sim"), ab.flow(run=False) as flow:
        ab.algorithms.sum(ab.empty(size, ab.float32))
    assert f"of {steps} steps" in repr(flow)
