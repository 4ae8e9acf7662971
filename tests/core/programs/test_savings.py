"""The launches and the bytes that fusion saves on the backends for GPUs, counted at the driver's queue."""

import os

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch.runtime.handles.devices import engine_of, pool_of
from anabranch.runtime.scheduling.submission import current_stream_state

N = 4096
ARRAY = 4 * N
DEVICES = ["cuda"] if "CUPY_STAND_IN" in os.environ else ["opencl", "webgpu"]
"""tests/backends/cuda/test_fusion.py runs this file again, on the stand-in."""


@ab.kernel
def affine(x, scale, out):
    i = ab.index()
    out[i] = x[i] * scale + 1


@ab.kernel
def add_up(x, total):
    total[0] += x[ab.index()]


def chain(x):
    for scale in 2, 3, 5:
        affine[N](x, scale, x := ab.empty_like(x))
    return x


def into_a_reduction(x):
    total = ab.zeros(1, ab.int32)
    affine[N](x, 2, scaled := ab.empty_like(x))
    add_up[N](scaled, total)
    return total


def needless_copies_and_fills(x):
    out = ab.zeros_like(x)
    x.copy()
    affine[N](x, 2, out)
    return out


def measure(program, spec, fuse):
    """For a replay: its commands, the whole arrays that they are given, those that stay in memory, and its result."""
    with ab.Context(needs.device(spec)) as context, pytest.MonkeyPatch.context() as patch:
        x = ab.asarray(np.arange(N, dtype=np.int32))
        with ab.flow(run=False, fuse=fuse) as flow:
            result = program(x)
        ab.synchronize()
        kind, commands = type(current_stream_state(engine_of(context)).timeline.queue), []
        launch, copy = kind.launch, kind.copy
        patch.setattr(kind, "launch", lambda *args: commands.append(args[3]) or launch(*args))
        patch.setattr(kind, "copy", lambda *args: commands.append((args[1], args[3])) or copy(*args))
        flow.replay()
        ab.synchronize()
        arrays = [block.buffer for block in pool_of(context)._lent.values() if block.nbytes == ARRAY]
        given = sum(any(buffer is each for each in arrays) for buffers in commands for buffer in buffers)
        counts = len(commands), given, context.memory().in_use // ARRAY
        values = result.numpy()
    context.close()
    return counts, values


@pytest.mark.parametrize("spec", DEVICES)
@pytest.mark.parametrize(
    ("program", "recorded", "fused"),
    [
        (chain, (3, 6, 4), (1, 2, 2)),
        (into_a_reduction, (3, 3, 2), (2, 1, 1)),
        (needless_copies_and_fills, (3, 5, 3), (1, 2, 2)),
    ],
)
def test_commands_arrays_passed_and_arrays_kept(spec, program, recorded, fused):
    (before, expected), (after, values) = (measure(program, spec, fuse) for fuse in (False, True))
    assert (before, after) == (recorded, fused)
    np.testing.assert_array_equal(values, expected)
