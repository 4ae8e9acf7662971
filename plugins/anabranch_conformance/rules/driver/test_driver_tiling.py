"""The promises of a `TilingDriver`. These rules call the driver directly."""

import itertools
import struct

import numpy as np
import pytest

from anabranch import spi
from anabranch_conformance.support.bare_driver import LoadedProgram, affine_kernel, random_bytes
from anabranch_conformance.support.capabilities import require_extension

ITEMS, TASKS, STRIP = 3000, 5, 100


@pytest.fixture
def triple(bare):
    require_extension(bare.driver, spi.TilingDriver)
    return bare.load(affine_kernel(bare.target, 3))


def run(bare, stages, tasks, scratch_bytes, buffers, params):
    program = bare.driver.tiled(stages, [np.array(rows, np.int64) for rows in tasks], scratch_bytes, 1e-3)
    bare.first.launch(program, (len(tasks),), buffers, params)
    bare.finish(bare.first)
    bare.unload(LoadedProgram(program, None))


def test_a_tiling_driver_describes_its_threads_and_its_launches(bare, triple):
    driver = bare.driver
    assert min(driver.threads, driver.cache_bytes) >= 1
    assert driver.granule(triple.program) >= 0
    few, many = (triple.command(items, [], 1) for items in (10, 10**7))
    assert (
        0 <= driver.estimate(few.program, few.grid, few.params) <= driver.estimate(many.program, many.grid, many.params)
    )
    assert 0 <= driver.estimate(None, (10,), b"") <= driver.estimate(None, (10**7,), b"")


def test_each_task_runs_its_ranges_of_units_once_and_in_order(bare, triple):
    whole = not bare.driver.granule(triple.program)
    start = random_bytes(4 * ITEMS)
    buffers = [bare.buffer_with(start) for _ in range(2)]
    first, second = (triple.command(ITEMS, [], term).params for term in (1, 2))
    stages = [spi.TiledStage(triple.program, [1], 0), spi.TiledStage(triple.program, [1], len(first))]
    cuts = [0, ITEMS] if whole else [7, 8, 75, 1500, ITEMS - 3]
    tasks = [[(1, begin, end, 0), (0, begin, end, 0)] for begin, end in itertools.pairwise(cuts)]
    run(bare, stages, tasks, 0, buffers, first + second)
    expected = start.view(np.uint32).copy()
    expected[cuts[0] : cuts[-1]] = (expected[cuts[0] : cuts[-1]] * 3 + 2) * 3 + 1
    assert np.array_equal(bare.contents(buffers[0], start.size), start)
    assert np.array_equal(bare.contents(buffers[1], start.size).view(np.uint32), expected)


def test_a_window_is_the_scratch_memory_of_its_task(bare, triple):
    """Each strip is copied to a window, updated there, moved over part of itself, and copied out."""
    if not bare.driver.granule(triple.program):
        pytest.skip("the driver runs this kernel only whole")
    start = random_bytes(4 * ITEMS + 8)
    buffers = [bare.buffer_with(start) for _ in range(2)]
    stages = [
        spi.TiledStage(None, [-1, 0], 0),
        spi.TiledStage(triple.program, [-1], 32),
        spi.TiledStage(None, [1, -2], 16),
    ]
    params = struct.pack("<4q", 0, 8, 4, 0) + triple.command(ITEMS, [], 5).params

    def strip(item):
        begin, end = 4 * item, 4 * (item + STRIP)
        fill = [(-1, 0, 64 - begin, 0), (0, begin, end, 0), (1, item, item + STRIP, 0)]
        return [*fill, (-2, 128, 64, end - begin), (-1, 1, 128 - begin, 0), (2, begin, end, 0)]

    tasks = [[row for item in items for row in strip(item)] for items in np.arange(0, ITEMS, STRIP).reshape(TASKS, -1)]
    run(bare, stages, tasks, 128 + 4 * STRIP, buffers, params)
    found = bare.contents(buffers[1], 4 * ITEMS, at=4).view(np.uint32)
    assert np.array_equal(found, start[8:].view(np.uint32) * 3 + 5)
