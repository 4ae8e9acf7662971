"""What the passes that write new kernels make of usual programs. Generated programs show that nothing else changes."""

import math

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch import ir
from anabranch.programs.fusion import pipeline, stages

SHAPE = (96, 80)


@ab.kernel
def scale(x, factor, out):
    i = ab.index()
    out[i] = x[i] * factor


@ab.kernel
def add(x, y, out):
    i = ab.index()
    out[i] = x[i] + y[i]


@ab.kernel
def bend(x, out):
    i = ab.index()
    out[i] = math.exp(-x[i])


@ab.kernel
def less_by_row(x, means, out):
    i, j = ab.index()
    out[i, j] = x[i, j] - means[i]


@ab.kernel
def interior(x, out):
    i, j = ab.index()
    if 0 < i < x.shape[0] - 1 and j != 0:
        out[i, j] = x[i - 1, j] * x[i + 1, j] - x[i, j - 1]


@ab.kernel
def with_border(x, out):
    i, j = ab.index()
    if i == 0 or j == 0:
        out[i, j] = 0
        return
    out[i, j] = x[i - 1, j] * x[i, j - 1]


@ab.kernel
def grey(image, out):
    i, j = ab.index()
    out[i, j] = image[i, j].sum()


@ab.kernel
def tint(image, by, out):
    i, j, c = ab.index()
    out[i, j, c] = image[i, j, c] * by[i, j]


@ab.kernel
def keep(x, step, history):
    i, j = ab.index()
    history[step, i, j] = x[i, j]


@ab.kernel(group=256)
def scale_in_groups(x, factor, out):
    if (i := ab.index()) < len(x):
        out[i] = x[i] * factor


@ab.kernel
def add_bias(x, bias, out):
    n, c, y, z = ab.index()
    out[n, c, y, z] = x[n, c, y, z] + bias[c]


@ab.kernel
def drift(velocities, positions):
    i = ab.index()
    positions[i] += velocities[i]


def made(kernel, x, *args, dtype=None, shape=None):
    out = ab.empty(shape or x.shape, dtype or x.dtype)
    kernel[out.shape](x, *args, out)
    return out


def flat_and_not(x):
    return made(less_by_row, made(scale, x.reshape(-1), 3).reshape(x.shape), x[:, 0]).copy()


def narrowing(x):
    small = made(scale, made(scale, x, 1000, dtype=ab.int32), 1, dtype=ab.int8)
    return made(add, small, made(scale, small, 3, dtype=ab.uint16), dtype=ab.float32)


def guarded(x):
    ab.zeros_like(x).copy()
    inside = ab.zeros_like(x)
    interior[x.shape](x, inside)
    return made(add, inside, made(with_border, x))


def pixels_and_channels(x):
    image = x.reshape(-1, 8, 3)
    tinted = made(tint, image, made(grey, made(scale, image, 2), shape=image.shape[:2]))
    return made(scale, tinted, 5)


def past_a_small_launch(x):
    doubled = made(scale, x, 2)
    return made(less_by_row, doubled, made(scale, x[:, 0], 3))


def into_a_sum(x):
    doubled = made(scale, x, 2)
    return ab.algorithms.sum(made(add, made(scale, doubled, 3), doubled))


def broadcast_into_sums(x):
    return ab.algorithms.sum(made(less_by_row, x, x[:, 1]), axis=1)


def on_both_sides_of_a_sum(x):
    centred = made(less_by_row, x, ab.algorithms.max(x, axis=1))
    return made(less_by_row, centred, ab.algorithms.sum(centred, axis=1))


def groups_by_habit(x):
    x = x.reshape(-1)[1:]
    for factor in 2, 3, 5:
        scale_in_groups.cover(x.size)(x, factor, x := ab.empty(x.size + 1, x.dtype)[1:])
    return x


def long_chain(x):
    for step in range(150):
        x = made(scale, x, 1 + step / 1000)
    return x


@pytest.fixture(autouse=True)
def _no_tiles(monkeypatch):
    monkeypatch.setattr(pipeline, "PASSES", (pipeline.rewrite_kernels,))


def replayed(program, spec="cpu", shape=SHAPE):
    """The fused steps, and how many large arrays they use. The result must have the bits that it has unfused."""
    with needs.device(spec):
        x = ab.asarray(np.random.default_rng(0).random(shape, np.float32))
        expected = program(x).numpy()
        with ab.flow(run=False) as flow:
            result = program(x)
        flow.replay()
        np.testing.assert_array_equal(result.numpy(), expected)
    fused = flow._ready.once.program
    used = {slot for step in fused.steps for slot in step.slots}
    return fused.steps, sum(fused.sizes.get(each, 0) >= x.size for each in used)


@pytest.mark.parametrize("spec", ["cpu", "opencl"])
@pytest.mark.parametrize(
    ("program", "steps", "arrays"),
    [
        (flat_and_not, 1, 1),
        (narrowing, 1, 1),
        (guarded, 1, 1),
        (pixels_and_channels, 1, 1),
        (past_a_small_launch, 2, 1),
        (into_a_sum, 1, 0),
        (broadcast_into_sums, 1, 0),
        (on_both_sides_of_a_sum, 3, 1),
        (groups_by_habit, 1, 1),
        (long_chain, 3, 1),
    ],
)
def test_the_steps_and_the_arrays_that_are_left(program, steps, arrays, spec):
    left, used = replayed(program, spec)
    assert (len(left), used) == (steps, arrays)


@pytest.mark.parametrize("program", [narrowing, into_a_sum, broadcast_into_sums, long_chain])
def test_sim_drops_arrays_too(program):
    assert replayed(program, "sim")[1] == (program in (narrowing, long_chain))


@pytest.mark.parametrize("shape", [(8, 4, 32, 40), (2, 3, 4, 5), (3, 4, 2, 5)])
def test_grids_of_four_axes_merge(shape):
    def program(x):
        return made(scale, made(add_bias, made(scale, x, 3), x[0, :, 0, 0]), 5)

    steps, used = replayed(program, shape=shape)
    assert (len(steps), used) == (1, 1)


def test_elements_that_an_item_updates_again_and_again_are_loaded_and_stored_once():
    def program(x):
        points = x.reshape(-1, 3)
        moved = made(scale, points, 2)
        for _ in range(5):
            drift[len(points)](points, moved)
        return moved

    ((step,), _) = replayed(program)
    kinds = [type(each) for each in step.kernel.code.kernel.body.walk()]
    assert (kinds.count(ir.Load), kinds.count(ir.Store)) == (3, 3)


def test_a_product_is_rounded_before_the_next_launch_adds_to_it():
    def program(x):
        return made(add, made(scale, x, 1 / 3), made(scale, x, -1 / 3))

    assert len(replayed(program)[0]) == 1


def test_a_time_loop_has_one_kernel_though_its_index_and_its_scalars_change():
    def program(x):
        history = ab.empty((40, *x.shape), x.dtype)
        for step in range(40):
            x = made(scale, made(with_border, x), 1 + step / 8)
            keep[x.shape](x, step, history)
        return history

    steps, _ = replayed(program)
    assert len(steps) == 40
    assert len({step.kernel for step in steps[:-1]}) == 1  # The last keeps no `x`.
    assert not any(step.may_fault for step in steps)


def test_launches_of_ever_new_shapes_are_not_each_compiled(monkeypatch):
    monkeypatch.setattr(stages, "_MOST_SHAPES", 3)

    def program(x):
        x = x.copy()
        for rows in range(90, 60, -1):
            scale[rows, 70](made(scale, x[:rows, :70], 3), 0.5, x[:rows, :70])
        return x

    assert len({step.kernel for step in replayed(program)[0] if step.kernel}) <= 5


def test_slow_functions_in_series_are_cut_unless_the_launches_are_small():
    def program(x):
        for _ in range(8):
            x = made(bend, x)
        return x

    assert [(len(steps), used) for steps, used in (replayed(program), replayed(program, shape=(9, 8)))] == [
        (8, 1),
        (1, 1),
    ]


def test_a_program_runs_as_recorded_if_its_new_kernel_does_not_compile(monkeypatch):
    def refuse(*_):
        raise ab.CompileError("there is no compiler", code="no-compiler")

    monkeypatch.setattr(pipeline, "compiled", refuse)
    steps, used = replayed(narrowing)
    assert (len(steps), used) == (4, 4)


def test_a_finding_on_sim_leaves_an_independent_launch_whole():
    with needs.device("sim"):
        x, unset = ab.ones(8, ab.float32), ab.empty(8, ab.float32)
        with ab.flow(run=False) as flow:
            results = made(add, unset, x), made(scale, x, 2)
        flow.replay()
        with pytest.raises(ab.KernelError, match="never written"):
            ab.synchronize()
        assert results[1].numpy().tolist() == [2] * 8


def test_kernels_that_differ_only_in_which_array_stays_in_memory_are_told_apart():
    @ab.kernel
    def count(out):
        out[ab.index()] = ab.index()

    @ab.kernel
    def square(out):
        out[ab.index()] = ab.index() ** 2

    for kept, expected in enumerate((np.arange(100), np.arange(100) ** 2)):
        with needs.device("cpu"), ab.flow(run=False) as flow:
            arrays = [ab.empty(100, ab.int32), ab.empty(100, ab.int32)]
            count[100](arrays[0])
            square[100](arrays[1])
            total = made(add, *arrays)
        arrays = arrays[kept]
        flow.replay()
        np.testing.assert_array_equal(arrays.numpy(), expected)
        np.testing.assert_array_equal(total.numpy(), np.arange(100) + np.arange(100) ** 2)


@ab.kernel
def bend_and_spoil(x, out):
    i = ab.index()
    value = x[i]
    out[i] = math.exp(-value)
    x[i] = -1


def test_an_array_that_is_written_after_its_last_read_does_not_share_memory_with_the_next():
    def program(x):
        x = made(bend, x)
        for _ in range(3):
            x = made(bend_and_spoil, x)
        return x

    assert len(replayed(program)[0]) == 4


def test_a_copy_is_not_dropped_if_its_target_is_read_under_another_name():
    host = np.arange(12, dtype=np.int32)
    with needs.device("cpu"):
        ahead, behind = ab.from_dlpack(host[1:]), ab.from_dlpack(host[:-1])
        with ab.flow(run=False) as flow:
            for _ in range(2):
                ahead[...] = behind
        flow.replay()
        ab.synchronize()
    assert host.tolist() == [0, 0, *range(10)]
