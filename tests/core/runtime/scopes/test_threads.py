"""The threads under scopes: a full pool, idleness, Ctrl-C and fork."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import pytest

import anabranch as ab
from anabranch.runtime.scopes import tasks, workers

PATIENCE = 60


@pytest.fixture(autouse=True)
def _pool_of_two(monkeypatch):
    monkeypatch.setattr(workers, "MOST_RUNNING", 2)
    monkeypatch.setattr(tasks, "pool", workers.WorkerPool())
    with ab.device("cpu"):
        yield


def test_no_more_children_run_at_once_than_the_pool_allows():
    pairs, threads = threading.Barrier(2), set()

    def child():
        pairs.wait(PATIENCE)
        threads.add(threading.current_thread())

    with ab.scope() as scope:
        for _ in range(200):
            scope.spawn(child)
    assert len(threads) == 2


def test_a_wide_tree_of_spawns_needs_few_threads():
    threads = set()

    def leaves(depth):
        threads.add(threading.current_thread())
        if not depth:
            return 1
        with ab.scope() as scope:
            children = [scope.spawn(leaves, depth - 1) for _ in range(2)]
        return sum(child.result() for child in children)

    assert leaves(8) == 256
    assert len(threads) < 64


def test_workers_that_await_their_children_do_not_fill_the_pool():
    async def parent():
        async with ab.scope() as scope:
            return sum(await asyncio.gather(*(scope.spawn(int, "1") for _ in range(3))))

    with ab.scope() as scope:
        children = [scope.spawn(lambda: asyncio.run(parent())) for _ in range(5)]
        assert [child.result(PATIENCE) for child in children] == [3] * 5


def test_idle_workers_end(monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.01)
    for _ in range(2):
        with ab.scope() as scope:
            worker = scope.spawn(threading.current_thread).result(PATIENCE)
        worker.join(PATIENCE)
        assert not worker.is_alive()


def test_children_that_have_not_started_never_run_if_the_body_fails():
    started, ran = threading.Barrier(3), []
    last = None

    def blocker():
        started.wait(PATIENCE)
        last._child.finished.wait(PATIENCE)  # Unlike `result()`, this keeps the thread's place in the pool.

    def body():
        nonlocal last
        with ab.scope() as scope:
            for _ in range(2):
                scope.spawn(blocker)
            last = scope.spawn(ran.append, True)
            started.wait(PATIENCE)
            raise KeyError

    with pytest.raises(KeyError) as caught:
        body()
    assert not ran
    with pytest.raises(ab.ScopeError, match="cancelled"):
        last.result()
    assert not hasattr(caught.value, "__notes__")


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_interrupts_the_join(monkeypatch):
    joining, gate, main = threading.Event(), threading.Event(), threading.get_ident()
    wait = tasks.Child.wait
    monkeypatch.setattr(tasks.Child, "wait", lambda *args: (joining.set(), wait(*args))[1])

    def child():
        joining.wait(PATIENCE)
        signal.pthread_kill(main, signal.SIGINT)
        return gate.wait(PATIENCE)

    with pytest.raises(KeyboardInterrupt), ab.scope() as scope:
        task = scope.spawn(child)
    assert ab.current_scope() is None
    gate.set()
    assert task.result(PATIENCE) is True


FORK = """
import os, threading, warnings
import anabranch as ab

warnings.simplefilter("ignore", DeprecationWarning)
gate = threading.Event()
with ab.scope("cpu") as outer:
    outer.spawn(gate.wait)
    outer.spawn(int).result()
    child = os.fork()
    if child:
        gate.set()
if not child:
    with ab.scope("cpu") as scope:
        assert scope.parent is None
        assert scope.spawn(ab.ones, 1).result(60).item() == 1
else:
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_the_parents_scope_and_opens_its_own():
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
