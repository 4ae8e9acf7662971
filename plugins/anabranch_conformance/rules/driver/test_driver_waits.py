"""The length and the cost of waits. Each time is judged against that of the work which is waited for."""

import time
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter as now

import pytest

from anabranch import spi
from anabranch_conformance.support.bare_driver import TIMEOUT, wait_for
from anabranch_conformance.support.races import run_together
from anabranch_conformance.support.slow_work import WORK_SECONDS, SlowWork

either_kind = pytest.mark.parametrize("blocking", [False, True])


@pytest.fixture
def slow(bare):
    return SlowWork(bare)


def assert_brief(slow, action, what, **options):
    """Asserts that `action(mark)` takes far less time than the work before the mark, and not a whole second."""
    for seconds in WORK_SECONDS:
        queued = now()
        mark = slow.mark(seconds, **options)
        began = now()
        action(mark)
        taken = now() - began
        wait_for(mark)
        if taken < min((whole := now() - queued) / 4, 0.9):
            return
    pytest.fail(f"{what} took {taken:.2f} s, behind work that took {whole:.2f} s")


@either_kind
@pytest.mark.parametrize("timeout", [0, 1e-4, 0.01])
def test_a_wait_ends_when_its_time_is_up(slow, timeout, blocking):
    assert_brief(slow, lambda mark: mark.wait(timeout), f"wait({timeout})", blocking=blocking)


@either_kind
def test_a_wait_does_not_give_up_before_its_time_is_up(slow, blocking):
    for timeout in (0.04, 1.5, TIMEOUT):
        mark, began = slow.mark(0.1, blocking=blocking), now()
        is_reached, taken = mark.wait(timeout), now() - began
        wait_for(mark)
        assert is_reached or taken > timeout / 2, f"wait({timeout}) gave up after {taken:.4f} s"


@either_kind
def test_a_wait_ends_when_the_mark_is_reached(slow, blocking):
    """For each of the threads that wait."""
    for timeout in (0.5, 2, 8):
        mark, began = slow.mark(0.02, blocking=blocking), now()
        waits = run_together(lambda _, mark=mark, timeout=timeout: mark.wait(timeout) and mark.wait(timeout))
        if all(waits) and now() - began < 0.9 * timeout:
            return
        wait_for(mark)
    pytest.fail(f"wait({timeout}) used all of its time, behind work of 0.02 s")


def test_a_wait_keeps_its_timeout_while_another_thread_waits_longer(slow):
    with ThreadPoolExecutor(1) as thread:

        def join_the_wait(mark):
            waits.append(thread.submit(mark.wait, TIMEOUT))
            time.sleep(0.005)
            mark.wait(0.005)

        waits = []
        assert_brief(slow, join_the_wait, "wait(0.005)")
        assert all(wait.result() for wait in waits)


@either_kind
def test_other_threads_run_during_a_wait(slow, blocking):
    with ThreadPoolExecutor(1) as thread:

        def sleep_beside_a_wait(mark):
            thread.submit(mark.wait, TIMEOUT)
            for _ in range(2):
                time.sleep(0.002)

        assert_brief(slow, sleep_beside_a_wait, "getting the GIL from a thread that waits", blocking=blocking)


def test_polling_one_mark_finishes_the_launches_of_the_queues_that_it_waits_for(bare, slow):
    other = bare.queue()
    other.wait(slow.mark(0.01))
    wait_for(other.mark(spi.MarkOptions()), step=0)


def test_a_mark_does_not_wait_for_later_work(bare, slow):
    for seconds in WORK_SECONDS:
        queued, mark = now(), slow.mark(seconds / 20)
        end, began = slow.mark(seconds), now()
        wait_for(mark)
        taken = now() - began
        wait_for(end)
        if taken < (now() - queued) / 2:
            return
    pytest.fail("a mark was reached only with the work that was queued after it")


def test_a_queue_waits_for_a_mark_without_blocking_the_host(bare, slow):
    assert_brief(slow, bare.queue().wait, "Queue.wait")


def test_a_wait_for_a_blocking_mark_sleeps(slow):
    def processor_share(action, *args):
        used, began = time.thread_time(), now()
        action(*args)
        return (time.thread_time() - used) / (now() - began), now() - began

    def spin(seconds):
        until = now() + seconds
        while now() < until:
            pass

    for seconds in WORK_SECONDS[1:]:
        queued, mark = now(), slow.mark(seconds, blocking=True)
        spinning, _ = processor_share(spin, seconds / 4)
        waiting, taken = processor_share(wait_for, mark, TIMEOUT)
        if waiting < spinning / 2 or taken < (now() - queued) / 10 or works_only_in_waits(slow):
            return
    pytest.fail(f"the thread that waited was running for {waiting:.0%} of the time")


def works_only_in_waits(slow):
    """Returns whether the driver does the work on the thread that waits for it, which is not spinning."""
    began = now()
    wait_for(slow.mark(0.05))
    whole, mark = now() - began, slow.mark(0.05)
    time.sleep(4 * whole)
    began = now()
    wait_for(mark)
    return now() - began > whole / 4


@pytest.mark.needs("timing")
@either_kind
def test_timed_marks_give_the_seconds_that_the_work_between_them_took(bare, slow, blocking):
    options = spi.MarkOptions(timing=True, blocking=blocking)
    for seconds in WORK_SECONDS:
        other = bare.queue()
        began, start = now(), bare.first.mark(options)
        middle = slow.mark(seconds, timing=True, blocking=blocking)
        other.wait(middle)
        end = other.mark(options)
        assert all(isinstance(mark, spi.TimedMark) for mark in (start, middle, end))
        wait_for(end)
        whole = now() - began
        time.sleep(whole / 2)  # A mark's time is when it was reached, and not when the host first saw that.
        wait_for(middle)
        wait_for(start)
        bare.close_queue(other)
        first, second, both = middle.seconds_since(start), end.seconds_since(middle), end.seconds_since(start)
        assert both == pytest.approx(first + second, rel=1e-3, abs=1e-4)
        if whole * 0.6 < first < whole * 1.1 and -1e-3 < second < whole * 0.4:
            return
    pytest.fail(f"work of {whole:.3f} s was timed as {first:.3g} s, and none at all as {second:.3g} s")
