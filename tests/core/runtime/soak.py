"""Eight threads and an event loop do random work on several devices, and check every result.

    python tests/core/runtime/soak.py --seconds 600 [--seed N] [--device cpu --device opencl]

They share arrays and streams, under a tight memory limit and constant garbage collection, with faults and cancellation.
The seed fixes what each of them does, but not how they interleave.
"""

import argparse
import asyncio
import collections
import contextlib
import faulthandler
import gc
import itertools
import random
import sys
import threading
import time

import numpy as np

import anabranch as ab
from anabranch.runtime.scheduling.stream_state import SHARED_QUEUES

SIZE, THREADS, TASKS = 256, 8, 4
LIMIT = 192 << 10
"""Room for what all actors hold at once, but not for the cache and the garbage too."""
PATIENCE = 120
SHARED_STREAMS = 3


@ab.kernel
def increment(a):
    a[ab.index()] += 1


@ab.kernel
def reverse(dst, src):
    i = ab.index()
    dst[i] = src[src.size - 1 - i]


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


class Place:
    """A context, and what all actors share in it."""

    def __init__(self, spec):
        self.context = ab.Context(spec, memory_limit=LIMIT)
        self.streams = [ab.Stream(self.context) for _ in range(SHARED_STREAMS)]
        self.shared, self.expected = ab.zeros(SIZE, ab.int32, device=self.context), np.zeros(SIZE, np.int32)
        self.lock = threading.Lock()
        self.at_rest = self.context.memory().in_use

    def add(self, part):
        increment[self.shared[part].size](self.shared[part])
        with self.lock:
            self.expected[part] += 1

    def check(self):
        """Between rounds: the sums are right, no fault is left over, and all that the actors took is back."""
        self.context.synchronize()
        np.testing.assert_array_equal(self.shared.numpy(), self.expected)
        gc.collect()
        engine = self.context._engine
        for _ in range(1 + len(engine.streams._dedicated) // SHARED_QUEUES):
            self.context.trim()
        use = self.context.memory()
        assert (use.in_use, use.cached) == (self.at_rest, 0)
        assert use.peak <= LIMIT
        assert (engine.busy, engine.pending_flows, engine.fault_log.tainted) == ({}, set(), set())
        assert len(engine.streams._dedicated) == SHARED_STREAMS
        assert len(engine.streams._shared) <= SHARED_QUEUES


def reversed_copy(a):
    result = ab.empty_like(a)
    reverse[SIZE](result, a)
    return result


class Actor:
    """It has an array of its own, and knows what that should hold."""

    def __init__(self, places, seed):
        self.places, self.chance, self.done = places, random.Random(seed), collections.Counter()
        self.place = self.chance.choice(places)
        self.expected = np.arange(SIZE, dtype=np.int32)
        self.mine = ab.asarray(self.expected, device=self.place.context)
        self.callbacks, self.called = 0, threading.Semaphore(0)

    def part(self):
        start = self.chance.randrange(SIZE - 8)
        return slice(start, self.chance.randrange(start + 3, SIZE), self.chance.choice([1, 2]))

    def somewhere(self):
        return self.chance.choice([self.place.context, *self.place.streams])

    def choose(self, weights):
        (action,) = self.chance.choices(list(weights), list(weights.values()))
        self.done[action] += 1
        return getattr(self, action)

    def work(self, steps):
        for _ in range(steps):
            with self.somewhere():
                self.choose(BLOCKING)()
        self.finish()

    async def serve(self, steps):
        for _ in range(steps):
            with self.somewhere():
                await (self.choose(AWAITING)() or asyncio.sleep(0))
        await asyncio.to_thread(self.finish)

    def finish(self):
        self.read_back()
        assert all(self.called.acquire(timeout=PATIENCE) for _ in range(self.callbacks))
        del self.mine

    def add_to_shared(self):
        self.place.add(self.part())

    def reallocate(self):
        moved = ab.empty(SIZE * self.chance.randrange(1, 5), ab.int32)[:SIZE]
        reverse[SIZE](moved, self.mine)
        self.mine, self.expected = moved, self.expected[::-1]

    def litter(self):
        cycle = [self.mine.copy()]
        cycle.append(cycle)

    def replay(self):
        part, times = self.part(), self.chance.randrange(4)
        with ab.flow() as flow:
            scratch = self.mine.copy()
            increment[scratch[part].size](scratch[part])
            self.mine[...] = scratch
        with self.somewhere():
            flow.replay(times)
        self.expected[part] += 1 + times

    def abandon_flow(self):
        with raises(KeyError), ab.flow():
            self.mine[...] = ab.zeros(SIZE, ab.int32)
            raise KeyError

    def fault(self):
        with ab.Stream() as stream:
            spoilt = self.mine.copy()
            increment[SIZE + 1](spoilt)
        with raises(ab.KernelError):
            self.chance.choice([stream.synchronize, stream.record().synchronize, spoilt.numpy])()
        stream.synchronize()

    def run_out_of_memory(self):
        with raises(ab.OutOfMemoryError):
            ab.empty(LIMIT, ab.uint8)

    def trim(self):
        self.place.context.trim()

    def move(self):
        self.place = self.chance.choice(self.places)
        self.mine = self.mine.to(self.place.context)

    def pass_through_host(self):
        host, arrived = ab.pinned(SIZE, ab.int32), ab.empty_like(self.mine)
        ab.copy(host, self.mine)
        with self.somewhere():
            ab.copy(arrived, host)
        self.mine = arrived

    def launch_on_numpy(self):
        host = np.zeros(SIZE, np.int32)
        reverse[SIZE](host, self.mine)
        np.testing.assert_array_equal(host, self.expected[::-1])

    def use_event(self):
        event = ab.Event(blocking=self.chance.random() < 0.5).record()
        self.chance.choice(self.chance.choice(self.places).streams).wait(event)
        event.add_done_callback(lambda event: self.called.release())
        self.callbacks += 1

    def spawn(self):
        with ab.scope() as scope:
            scope.spawn(self.place.add, self.part())
            self.mine = scope.keep(scope.spawn(reversed_copy, self.mine).result(PATIENCE))
        self.expected = self.expected[::-1]

    def fail_in_scope(self):
        with raises(KeyError), ab.scope() as scope:
            made = self.mine.copy()
            scope.spawn(self.place.add, self.part())
            raise KeyError
        with raises(ab.ScopeError):
            made.numpy()

    def read_back(self):
        np.testing.assert_array_equal(self.mine.numpy(), self.expected)

    async def await_copy(self):
        host = np.empty(SIZE, np.int32)
        await ab.copy(host, self.mine)
        np.testing.assert_array_equal(host, self.expected)

    async def await_fault(self):
        with raises(ab.KernelError):
            async with ab.scope():
                increment[SIZE + 1](self.mine.copy())

    async def be_cancelled(self):
        async def child():
            while True:
                self.add_to_shared()
                await ab.current_stream()
                await asyncio.sleep(0)

        async def request():
            async with ab.scope() as scope:
                scope.spawn(child)
                await scope.spawn(reversed_copy, self.mine)

        turns, task = self.chance.randrange(12), asyncio.create_task(request())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        with raises(asyncio.CancelledError):
            await task


# How often each action is taken. An event loop takes none that would block it for long.
QUICK = {"add_to_shared": 20, "reallocate": 15, "litter": 15, "replay": 8, "abandon_flow": 2, "use_event": 4}
QUICK |= {"pass_through_host": 5, "move": 4}
BLOCKING = QUICK | {"fault": 4, "run_out_of_memory": 0.5, "trim": 1, "launch_on_numpy": 3, "read_back": 8}
BLOCKING |= {"spawn": 4, "fail_in_scope": 2}
AWAITING = QUICK | {"await_copy": 10, "await_fault": 5, "be_cancelled": 10}


def play_round(places, seed, steps):
    """Returns how often each action was taken."""
    actors = [Actor(places, f"{seed}/{number}") for number in range(THREADS + TASKS)]
    failures = []

    async def serve():
        await asyncio.gather(*(actor.serve(steps) for actor in actors[THREADS:]))

    def guarded(function, *args):
        try:
            function(*args)
        except BaseException as error:
            failures.append(error)

    jobs = [*((actor.work, steps) for actor in actors[:THREADS]), (lambda: asyncio.run(serve()),)]
    threads = [threading.Thread(target=guarded, args=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if any(thread.is_alive() for thread in threads):
        faulthandler.dump_traceback(sys.__stderr__)
        raise TimeoutError(f"round {seed} hung")
    if failures:
        raise BaseExceptionGroup(f"round {seed} failed", failures)
    return sum((actor.done for actor in actors), collections.Counter())


@contextlib.contextmanager
def restless_interpreter():
    interval, thresholds, was_frozen = sys.getswitchinterval(), gc.get_threshold(), gc.get_freeze_count()
    gc.collect()
    gc.freeze()  # So that a full collection is quick.
    sys.setswitchinterval(1e-4)
    gc.set_threshold(50)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        if not was_frozen:
            gc.unfreeze()


def soak(specs, seed, steps):
    """Play round after round. After each, yield its actions, and how many objects the collector tracks."""
    places = [Place(spec) for spec in specs]
    try:
        with restless_interpreter():
            for number in itertools.count():
                done = play_round(places, f"{seed}/{number}", steps)
                for place in places:
                    place.check()
                yield done, len(gc.get_objects())
    except GeneratorExit:
        for place in places:
            place.context.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--device", action="append")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    deadline, total, objects = time.monotonic() + options.seconds, collections.Counter(), []
    with contextlib.closing(soak(options.device or ["cpu", "opencl"], options.seed, steps=100)) as rounds:
        for done, count in rounds:
            total += done
            objects.append(count)
            if time.monotonic() > deadline:
                break
    print(f"{len(objects)} rounds and {total.total():,} actions: {dict(total.most_common())}")
    early, late = max(objects[: len(objects) // 2 + 1]), min(objects[-3:])
    print(f"objects: at most {early:,} in the first half, and {late:,} at the end; threads: {threading.active_count()}")
    if late > early + 1000:
        raise SystemExit("something leaks")


if __name__ == "__main__":
    main()
