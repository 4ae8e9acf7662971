"""Threads that share arrays and streams, under a tight memory limit and constant garbage collection."""

import gc
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from runtime_rig import assign, increment

import anabranch as ab

SIZE, THREADS = 256, 6


def churn(context, shared, streams, steps, seed):
    """Returns how many times it added one to each shared element."""
    chance, added = random.Random(seed), np.zeros(SIZE, int)
    mine, expected = ab.zeros(SIZE, ab.int32, device=context), np.zeros(SIZE, np.int32)
    for _ in range(steps):
        start = chance.randrange(SIZE - 8)
        part, action = slice(start, chance.randrange(start + 1, SIZE), chance.choice([1, 2])), chance.random()
        with chance.choice([context, *streams]):
            if action < 0.3:
                increment[shared[part].size](shared[part])
                added[part] += 1
            elif action < 0.6:
                moved = ab.empty(SIZE * chance.randrange(1, 5), ab.int32)[:SIZE]
                assign[SIZE](moved, mine[::-1])
                mine, expected = moved, expected[::-1]
                cycle = [mine.copy()]
                cycle.append(cycle)
                del cycle
            elif action < 0.8:
                with ab.flow() as flow:
                    increment[mine[part].size](mine[part])
                flow.replay(2)
                expected[part] += 3
            elif action < 0.85:
                with ab.Stream() as stream:
                    increment[SIZE + 1](mine.copy())
                with pytest.raises(IndexError):
                    stream.synchronize()
            elif action < 0.87:
                context.trim()
            else:
                assert (mine.numpy() == expected).all()
    return added


@pytest.mark.parametrize(("spec", "steps"), [("cpu", 1000), ("sim", 100)])
def test_nothing_is_wrong_hung_or_leaked(spec, steps):
    context = ab.Context(spec, memory_limit=192 << 10)
    shared, streams = ab.zeros(SIZE, ab.int32, device=context), [ab.Stream(context) for _ in range(3)]
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(1e-5)
    gc.set_threshold(20)
    try:
        with ThreadPoolExecutor(THREADS) as threads:
            added = sum(threads.map(partial(churn, context, shared, streams, steps), range(THREADS)))
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
    assert (shared.numpy() == added).all()
    del shared
    gc.collect()
    assert context.memory().in_use == 0
    context.close()
