"""How launches are divided among threads, and the threads' lives."""

import math
import os
import signal
import sys

import numpy as np
import pytest
from cpu_rig import PATIENCE, Rig, arguments, finish, python, run_cleanly, until, words

import anabranch as ab
from anabranch_cpu import system, thread_pool
from anabranch_cpu.image import UNBOUNDED

linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")


@pytest.fixture(params=[2, 3, 8])
def threads(request):
    return request.param


@pytest.fixture
def rig(threads):
    rig = Rig(threads)
    yield rig
    rig.close()


@pytest.mark.parametrize("cost", [10_000, UNBOUNDED])
@pytest.mark.parametrize("granule", [1, 16, 48])
def test_every_unit_runs_once_in_chunks_that_begin_on_a_granule(rig, granule, cost):
    queue, program = rig.queue(), rig.load("count", cost=cost, granule=granule)
    for grid in [(1,), (2,), (47,), (49,), (100_003,), (5, 3), (2000, 3), (3, 1001), (7, 11, 130), (900, 1, 1)] * 3:
        units = math.prod(grid)
        runs, starts = words(units + 1), words(units)
        queue.launch(program, *arguments(grid, runs, starts))
        finish(queue)
        assert (runs[:-1] == 1).all()
        assert runs[-1] == 0
        assert not (starts % grid[-1] % granule).any()


def test_a_unit_is_a_group_if_there_are_groups(rig):
    queue, runs, starts = rig.queue(), words(3 * 5 * 7 + 1), words(3 * 5 * 7)
    queue.launch(rig.load("count", group=(2, 4, 8)), *arguments((6, 20, 56), runs, starts))
    finish(queue)
    assert runs.tolist() == [1] * 105 + [0]


def test_all_threads_work_at_once_each_with_its_own_scratch(rig, threads):
    queue = rig.queue()
    for nbytes in (8, 1 << 20, 5 << 20):
        met, scratch = words(1), words(threads)
        queue.launch(rig.load("meet", scratch=nbytes), *arguments(threads, met, scratch, n=threads))
        finish(queue)
        assert not (scratch % 64).any()
        assert np.diff(np.sort(scratch)).min() >= nbytes


def test_a_kernel_whose_scratch_cannot_fit_is_refused_and_others_still_load(rig):
    queue, a = rig.queue(), words(100)
    with pytest.raises(ab.OutOfMemoryError):
        rig.load("mix", scratch=system.memory_capacity() // 2)
    queue.launch(rig.load("mix", scratch=1 << 20), *arguments(100, a, n=1))
    finish(queue)
    assert a.all()


def test_a_launch_finishes_while_every_worker_is_stuck_in_another(rig, threads):
    queue, arrived, scratch = rig.queue(), words(1), words(threads)
    stuck = rig.queue()
    stuck.launch(rig.load("meet"), *arguments(threads, arrived, scratch, n=threads + 1))
    try:
        until(lambda: arrived[0] == threads)
        runs, starts = words(10_000), words(10_000)
        queue.launch(rig.load("count"), *arguments(10_000, runs, starts))
        finish(queue)
    finally:
        arrived[0] = threads + 1
        finish(stuck)
    assert (runs == 1).all()


def test_a_program_that_was_tiny_loses_no_unit_when_it_proves_long(rig):
    queue, program, a = rig.queue(), rig.load("grind"), words(64)
    for _ in range(5):
        queue.launch(program, *arguments(64, a, n=1))
    queue.launch(program, *arguments(64, a, n=20_000))
    finish(queue)
    want = np.arange(64)
    for k in range(20_000):
        want = want * want + k
    assert np.array_equal(a, want)


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "1025", "9" * 5000])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("ANABRANCH_NUM_THREADS", setting)
    with pytest.raises(ab.BackendUnavailableError, match="ANABRANCH_NUM_THREADS"):
        thread_pool.thread_count()


@pytest.mark.parametrize(
    ("setting", "groups", "files", "count"),
    [
        ("", "", {}, 8),
        (" 3 ", "", {}, 3),
        ("", "0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("", "0::/", {"cpu.max": "10000 100000"}, 1),
        ("", "0::/", {"cpu.max": "6400000 100000"}, 8),
        ("", "3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("", "3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_thread_count_follows_the_setting_or_the_quota(monkeypatch, tmp_path, setting, groups, files, count):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system, "_ROOT", tmp_path)
    monkeypatch.setattr(system, "allowed_cores", lambda: list(range(8)))
    monkeypatch.setenv("ANABRANCH_NUM_THREADS", setting)
    assert thread_pool.thread_count() == count


@linux
def test_queues_overlap_on_one_core():
    run_cleanly("""
        from anabranch_cpu.thread_pool import thread_count
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        assert thread_count() == 1
        rig, state = Rig(1), words(2)
        for queue in (rig.queue(), rig.queue()):
            queue.launch(rig.load("meet"), *arguments(1, state, state[1:], n=2))
        until(lambda: state[0] == 2)
        rig.close()
    """, ANABRANCH_NUM_THREADS="")  # fmt: skip


@linux
def test_threads_start_when_needed_sleep_when_idle_and_end_when_closed():
    run_cleanly("""
        count = lambda: len(os.listdir("/proc/self/task"))
        rig, a, before = Rig(3), words(1000), count()
        queue = rig.queue()
        queue.launch(rig.load("mix", cost=1), *arguments(1000, a))
        assert count() == before
        for _ in range(300):
            queue = rig.queue()
            queue.launch(rig.load("mix"), *arguments(1000, a))
            finish(queue)
            queue.close()
        rig.queue().launch(rig.load("mix"), *arguments(1000, a))
        until(lambda: count() == before + 3)
        time.sleep(0.05)
        start = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - start < 0.02
        rig.close()
        assert count() == before
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_starts_afresh_whatever_its_parent_was_doing():
    run_cleanly("""
        import gc, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        rig, stop = Rig(), threading.Event()
        queue = rig.queue()
        release = rig.gate(queue)

        def compile_on_and_on():
            while not stop.is_set():
                object_code.__wrapped__("grind")

        compiler = threading.Thread(target=compile_on_and_on)
        compiler.start()
        for _ in range(5):
            if (pid := os.fork()) == 0:
                queue.close()
                rig.driver.close()
                fresh, a = Rig(), words(1000)
                fresh.queue().launch(fresh.load("mix"), *arguments(1000, a, n=7))
                fresh.close()
                os._exit(int((a != 7).any()))
            assert os.waitpid(pid, 0)[1] == 0
        stop.set()
        compiler.join()
        rig.close()
    """)


@linux
def test_idle_threads_end_before_a_fork_and_come_back():
    run_cleanly("""
        rig, state = Rig(), words(3)
        queue = rig.queue()
        for total in (2, 4, 6):
            queue.launch(rig.load("meet", scratch=total), *arguments(2, state, state[1:], n=total))
            finish(queue)
            if (pid := os.fork()) == 0:
                os._exit(0)
            assert len(os.listdir("/proc/self/task")) == 1
            os.waitpid(pid, 0)
    """)


def test_exit_is_clean_with_work_running_and_threads_waiting():
    run_cleanly("""
        import threading
        from anabranch.spi import LaunchCommand
        rig = Rig()
        busy, held = rig.queue(), rig.queue()
        a = words_at(rig.driver.allocate(8 << 20), 1 << 20)
        graph = rig.driver.graph([LaunchCommand(rig.load("mix", granule=8), *arguments(a.size, a, n=1))])
        rig.driver.replay(busy, graph, 10**30)
        held.wait(busy.mark(PLAIN))
        mark = held.mark(MarkOptions(timing=True))
        threading.Thread(target=lambda: [mark.wait(0.001) for _ in range(10**6)], daemon=True).start()
        until(lambda: a[0])
    """)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_a_wait_and_the_queue_goes_on():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rig, a = Rig(), words(100)
        queue = rig.queue()
        release = rig.gate(queue)
        try:
            print("waiting", flush=True)
            while not queue.mark(PLAIN).wait(0.05):
                pass
        except KeyboardInterrupt:
            release()
        queue.launch(rig.load("mix"), *arguments(100, a, n=2))
        finish(queue)
        print(a.sum())
    """
    with python(script) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE) == ("200\n", "")


_KEEP_DISMISSING = """
declare i64 @dismiss_runner(ptr)
declare i64 @dismiss_workers(ptr)
declare void @yield_core()
define void @loop(ptr %queue, ptr %pool, ptr %stop) {
entry:
  br label %again
again:
  call i64 @dismiss_runner(ptr %queue)
  call i64 @dismiss_workers(ptr %pool)
  call void @yield_core()
  %flag = load atomic i64, ptr %stop seq_cst, align 8
  %goes_on = icmp eq i64 %flag, 0
  br i1 %goes_on, label %again, label %done
done:
  ret void
}
"""


def test_threads_may_be_dismissed_while_another_submits_with_no_gil_between_them():
    script = """
        import threading
        from anabranch_cpu import native

        imports = {name: native.load().library[name] for name in ("dismiss_runner", "dismiss_workers", "yield_core")}
        library = llvm.Library(llvm.build_object(sys.argv[1], Processor.host()), ["loop"], imports)
        loop = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(library["loop"])
        rig, stop, runs, starts = Rig(3), words(1), words(64), words(64)
        queue, program = rig.queue(), rig.load("count")
        addresses = queue.address, ctypes.addressof(rig.driver._pool._struct), stop.ctypes.data
        dismissing = threading.Thread(target=loop, args=addresses, daemon=True)
        dismissing.start()
        for _ in range(1000):
            queue.launch(program, *arguments(64, runs, starts))
            finish(queue)
        stop[0] = 1
        dismissing.join(PATIENCE)
        assert not dismissing.is_alive()
        assert (runs == 1000).all()
    """
    run_cleanly(script, _KEEP_DISMISSING)
