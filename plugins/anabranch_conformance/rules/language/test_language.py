"""Names, annotations and constants in a kernel, and what lies outside the language."""

from __future__ import annotations

import math
from math import sqrt as root

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import refusal

pytestmark = pytest.mark.usefixtures("device")


def test_names_that_a_target_reserves():
    @ab.kernel
    def switch(kernel, const):
        half, local, new, größe = 1, 2, 3, const
        for double in range(2):
            int32_t = float4 = __global = main = double
            kernel[ab.index()] += half + local + new + größe + int32_t + float4 + __global + main

    out = np.zeros(2, np.int32)
    switch[2](out, 4)
    assert out.tolist() == [24, 24]


def test_postponed_annotations_convert_and_check():
    @ab.kernel
    def fill(out: ab.Array[ab.float32], whole: ab.int32, length: ab.Const[int]):
        cells = ab.private(length, ab.float32)
        cells[length - 1] = whole + 2147483647
        out[ab.index()] = cells[-1]

    out = ab.zeros(2, ab.float32)
    fill[2](out, 1, 3)
    assert out.numpy().tolist() == [-(2.0**31)] * 2
    with pytest.raises(ab.LaunchError):
        fill[2](ab.zeros(2, ab.int32), 1, 3)


def test_globals_are_recognised_by_value_and_not_by_spelling():
    whole, position, maths, abs = np.int32, ab.index, np, max

    @ab.kernel
    def run(out):
        i = position()
        out[i] = whole(root(out[i])) + maths.floor(out[i] / 10) + abs(i, 1) + int(math.pi) + int(np.e)

    out = np.array([17, 50, 99], np.float32)
    run[3](out)
    assert out.tolist() == [11, 18, 25]


def test_a_zero_dimensional_array_stands_for_a_number():
    @ab.kernel
    def scale(out, factor):
        i = ab.index()
        out[i] = factor * i + factor

    out, factor = ab.zeros(3, ab.int32), ab.asarray(np.int32(2))
    factor[...] = 5
    scale[3](out, factor)
    assert out.numpy().tolist() == [5, 10, 15]


def test_a_kernel_made_by_exec_runs_or_names_the_way_out():
    names = {"ab": ab}
    exec("def made(out):\n    out[ab.index()] = 7", names)
    out = np.zeros(2, np.int32)
    try:
        ab.kernel(names["made"])[2](out)
    except ab.CompileError as error:
        outcome = "ab.kernel_from_source" in str(error)
    else:
        outcome = out.tolist() == [7, 7]
    assert outcome


@pytest.mark.parametrize(
    "body",
    [
        # A rule keeps its name, even where the line that it is named for is in the language.
        pytest.param("cells = [k for k in range(i)]  # here", id="cells = [1, 2]  # here"),
        "cells = {1: 2}  # here",
        pytest.param("out[i] = len({k for k in range(3)})  # here", id="out[i] = sum(k for k in range(3))  # here"),
        "try:  # here\n    out[i] = 1\nexcept IndexError:\n    pass",
        "with out:  # here\n    pass",
        pytest.param("raise  # here", id="raise ValueError  # here"),
        "import os  # here",
        pytest.param("del out[i]  # here", id="del i  # here"),
        pytest.param("out[i] = np.zeros(i)[0]  # here", id="out[i] = np.zeros(3)[0]  # here"),
        "out[i] = out + 1  # here",
        "out[i] = 1j  # here",
        "out[i] = missing  # here",
        "out[i / 2] = 1  # here",
        "out[i, i] = 1  # here",
        "out[i] = out.nonsense  # here",
        "a, b = i, i, i  # here",
        "for k in range(i / 2):  # here\n    pass",
        "out[i] = (i / 2) << 1  # here",
        "return 1  # here",
    ],
)
def test_what_is_outside_the_language_is_refused_at_its_line(body):
    refusal(body)
