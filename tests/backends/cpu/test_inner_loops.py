"""A loop along a row becomes the lanes where that pays, and gives what its iterations give in turn."""

import dataclasses
import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import Setting, read_after_fault
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement
from anabranch_cpu.compiler.interpreter import PlanInterpreter
from anabranch_cpu.compiler.plan.inner_loops.builder import InnerLoopBuilder
from anabranch_cpu.compiler.plan.inner_loops.choice import LoneItem
from anabranch_cpu.compiler.plan_ir import DeferredAtomic, ItemSchedule, LaneReduction, SpeculativeCheck
from anabranch_cpu.image import BY_PARAMETERS, UNBOUNDED, Image

IS_THE_LANES = "this loop is the lanes"


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


def features(loop):
    yield "masked tail" if loop.schedule.masked else "steps" if loop.schedule.is_main else "narrow tail"
    for statement in loop.body.walk():
        if isinstance(statement, LaneReduction):
            kind = "sum" if statement.kind == "sum" else "extreme"
            yield f"{kind} of {'floats' if statement.type.is_float else 'ints'}"
        elif isinstance(statement, SpeculativeCheck | DeferredAtomic):
            yield type(statement).__name__


@pytest.fixture
def reached(monkeypatch):
    """What the checking mode has built and run."""
    found, seen = set(), set()

    def execute(self, statement, execute=PlanInterpreter.execute):
        schedule = getattr(statement, "schedule", None)
        is_inner = isinstance(schedule, ItemSchedule) and schedule.is_inner
        if is_inner and statement not in seen and self.get(statement.start) < self.get(statement.stop):
            seen.add(statement)
            found.update(features(statement), ["stages"] * any(each.name == "kept" for each in self.kernel.memories))
        execute(self, statement)

    def passes(self, condition, statements, passes=InnerLoopBuilder._passes):
        found.add("checks ahead of a span")
        return passes(self, condition, statements)

    monkeypatch.setattr(PlanInterpreter, "execute", execute)
    monkeypatch.setattr(InnerLoopBuilder, "_passes", passes)
    return found


def test_generated_rows_reach_every_path_in_the_checking_mode(reached, compile_as):
    seeds = {30: "avx512", 33: "avx512", 36: "avx512", 16: "avx2", 25: "avx2", 88: "avx2", 23: "aarch64"}
    for seed, arch in seeds.items():
        compile_as(arch)
        kernel = FAMILIES["rows"].generate(seed, may_fault=seed % 4 == 0)
        checked = dataclasses.replace(kernel, launches=kernel.launches[:1], setting=Setting("check"))
        assert find_disagreement(checked) is None
    assert reached == {
        *(
            "steps",
            "masked tail",
            "narrow tail",
            "stages",
            "checks ahead of a span",
            "SpeculativeCheck",
            "DeferredAtomic",
        ),
        *("sum of floats", "sum of ints", "extreme of floats", "extreme of ints"),
    }


@ab.kernel
def add_earlier(a, distance):
    i = ab.index()
    for j in range(70, a.shape[1] - 70):
        a[i, j] += a[i, j - distance]


def test_iterations_that_read_what_others_write_keep_their_order_at_every_distance():
    start = np.random.default_rng(0).integers(0, 9, (2, 300), np.int32)
    assert IS_THE_LANES in add_earlier[2].compile(start, 1).explain()
    for distance in range(-70, 71):
        got, want = start.copy(), start.copy()
        add_earlier[2](got, distance)
        with np.errstate(over="ignore"):
            for j in range(70, 230):
                want[:, j] += want[:, j - distance]
        np.testing.assert_array_equal(got, want, err_msg=str(distance))


def extremes(x, out):
    i = ab.index()
    first, last, least = x[i, 0], x[i, 0], x[i, 0]
    for j in range(x.shape[1]):
        first = max(first, x[i, j])
        last = max(x[i, j], last)
        least = np.minimum(least, -x[i, j])
    out[i, 0], out[i, 1], out[i, 2] = first, last, least


@pytest.mark.parametrize("arch", ["avx512", "avx2"])
def test_a_maximum_gives_the_zero_and_the_nan_that_it_does_in_order(arch, compile_as):
    compile_as(arch)
    rng = np.random.default_rng(1)
    x = -1 - rng.random((200, 150), np.float32)
    for row in x:
        row[rng.integers(0, 150, 3)] = rng.choice([0.0, -0.0, -0.5, math.nan], 3)
    got, want = np.zeros((2, 200, 3), np.float32)
    assert IS_THE_LANES in ab.kernel(extremes)[200].compile(x, got).explain()
    ab.kernel(extremes)[200](x, got)
    with ab.device("sim"):
        ab.kernel(extremes)[200](x, want)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


@ab.kernel
def copy_and_look_up(keys, table, copies, found):
    i = ab.index()
    for j in range(keys.shape[1]):
        copies[i, j] = keys[i, j]
        found[i, j] = table[keys[i, j]]


@pytest.mark.parametrize("place", [0, 5, 37, 99])
def test_a_fault_leaves_the_stores_before_it_and_no_others(place):
    keys, table = np.ones((2, 100), np.int32), ab.asarray(np.arange(10, 20, dtype=np.int32))
    keys[1, place] = 10
    args = ab.asarray(keys), table, ab.zeros(keys.shape, np.int32), ab.zeros(keys.shape, np.int32)
    assert IS_THE_LANES in copy_and_look_up[2].compile(*args).explain()
    copy_and_look_up[2](*args)
    with pytest.raises(IndexError, match="10"):
        ab.synchronize()
    assert [np.count_nonzero(read_after_fault(each), axis=1).tolist() for each in args[2:]] == [
        [100, place + 1],
        [100, place],
    ]


@ab.kernel
def centre(x, out):
    i = ab.index()
    if i != 3:
        mean = x[i].sum() / np.float32(x.shape[1])
        out[i] = x[i] - mean


def test_a_sum_in_order_has_items_as_lanes_and_the_loop_after_it_has_its_own():
    x, out = np.random.default_rng(2).random((101, 77), np.float32), np.zeros((101, 77), np.float32)
    text = centre[101].compile(x, out, target="cpu:avx512").explain()
    assert "x[i].sum(): each item walks a row" in text
    assert f"out[i]: {IS_THE_LANES}" in text
    centre[101](x, out)
    want = x - (x.cumsum(axis=1)[:, -1:] / np.float32(77))
    want[3] = 0
    np.testing.assert_array_equal(out, want)


def image_of(kernel, *args):
    return Image.unpack(kernel[4].compile(*args, target="cpu:avx512").binary)


@ab.kernel
def add_to_length(x, lengths):
    i = ab.index()
    for j in range(lengths[i]):
        x[i, j] += 1


@ab.kernel
def iterate(x, count):
    for _ in range(count):
        x[ab.index()] *= 2


def test_threads_share_a_few_items_unless_those_would_be_masked_lanes():
    assert image_of(centre, np.zeros((4, 99)), np.zeros((4, 99))).splits_short_rows
    assert not image_of(iterate, np.zeros(4), 5).splits_short_rows


def test_a_launch_has_a_bound_on_its_time_unless_data_gives_a_loop_its_length():
    assert image_of(iterate, np.zeros(4), 5).cost == BY_PARAMETERS
    assert image_of(add_to_length, np.zeros((4, 99)), np.zeros(4, int)).cost == UNBOUNDED


@ab.kernel
def pull(points, cells, starts, out):
    i = ab.index()
    force = np.zeros(3, np.float32)
    for j in range(starts[cells[i]], starts[cells[i] + 1]):
        offset = points[:3, i] - points[:3, j]
        force += offset / (offset @ offset + 1)
    out[:, i] = force


def test_a_short_loop_with_several_sums_in_order_is_not_the_lanes():
    points, numbers = np.zeros((3, 99), np.float32), np.zeros(99, np.int32)
    assert IS_THE_LANES not in pull[99].compile(points, numbers, numbers, points.copy(), target="cpu:avx512").explain()


@ab.kernel
def scale_flat_rows(x, width):
    i = ab.index()
    for j in range(width):
        x[i * width + j] *= j


def test_an_argument_chooses_between_the_items_and_the_loop_as_lanes():
    text = scale_flat_rows[9].compile(np.zeros(99), 3, target="cpu:avx512").explain()
    assert IS_THE_LANES in text
    assert sum(line.startswith("items run") for line in text.splitlines()) == 2
    for width in (0, 1, 3, 15, 16, 17, 70):
        x = np.ones((1001, width))
        scale_flat_rows[1001](x.reshape(-1), width)
        assert (x == np.arange(width)).all()


@pytest.mark.parametrize(("arch", "seed"), [("avx512", 6), ("avx2", 19), ("aarch64", 148)])
def test_generated_rows_of_doubtful_length_are_right_in_the_checking_mode(arch, seed, compile_as, monkeypatch):
    compile_as(arch)
    found, lengths_in_doubt = [], LoneItem.lengths_in_doubt
    monkeypatch.setattr(
        LoneItem, "lengths_in_doubt", lambda *args: (found.append(lengths_in_doubt(*args)), found[-1])[1]
    )
    kernel = FAMILIES["idioms"].generate(seed, may_fault=seed % 2 == 1)
    assert (
        find_disagreement(dataclasses.replace(kernel, launches=kernel.launches[:1], setting=Setting("check"))) is None
    )
    assert any(found)
