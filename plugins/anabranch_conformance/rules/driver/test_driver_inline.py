"""The promises of an `InlineQueue`. These rules call the driver directly."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from anabranch import spi
from anabranch_conformance.support.bare_driver import TIMEOUT, affine_kernel
from anabranch_conformance.support.capabilities import require_extension
from anabranch_conformance.support.slow_work import SlowWork


def test_a_launch_is_run_to_its_end_after_all_other_work_or_not_at_all(bare):
    queue, expected = bare.first, 0
    require_extension(queue, spi.InlineQueue)
    buffer, triple = bare.buffer_with(np.zeros(4, np.uint8)), bare.load(affine_kernel(bare.target, 3))
    word = ctypes.c_uint32.from_address(bare.driver.address(buffer))
    for seconds in (0, 0.03, 0):
        if seconds:
            SlowWork(bare).queue(queue, seconds)
        queue.launch(*triple.command(1, [buffer], 1))
        expected = expected * 3 + 1
        assert not queue.is_idle() or word.value == expected
        if queue.run(*triple.command(1, [buffer], 2)):
            expected = expected * 3 + 2
            assert (queue.is_idle(), word.value) == (True, expected)
        with ThreadPoolExecutor(2) as threads:
            assert all(threads.map(queue.wait_idle, [TIMEOUT] * 2))
        assert (queue.is_idle(), word.value) == (True, expected)
