"""The hostile order of queues, waiting, and what the driver refuses."""

import signal
import threading
import time

import numpy as np
import pytest
from sim_rig import Rig, elementwise

import anabranch as ab
from anabranch import ir, spi
from anabranch.ir import Type
from anabranch_sim import driver
from anabranch_sim.backend import TARGET, SimBackend

PLAIN = spi.MarkOptions()
COPY = elementwise(lambda b, x: x, Type.I32, Type.I32)


def counting(limit, each_pass=lambda b: None):
    """One item counts to `limit` in its buffer."""
    b = ir.KernelBuilder("count", 1)
    x = b.buffer("x", Type.I64)

    def body(_):
        each_pass(b)
        b.store(x, 0, b.add(b.load(x, 0), 1))

    b.for_(0, limit, body)
    return b.finish()


def conflict(seed, kind, ordered, wait_first):
    """Whether two conflicting copies on two queues give the result of running in order."""
    rig = Rig(seed)
    queues = first, second = rig.new_queue(), rig.new_queue()
    x, y, one, two = (rig.upload(np.array([n], np.int32)) for n in (0, 0, 1, 2))
    earlier, later, result, expected = {
        "read after write": ((x, one), (y, x), y, 1),
        "write after read": ((y, x), (x, one), y, 0),
        "write after write": ((x, one), (x, two), x, 2),
    }[kind]
    first.copy(earlier[0], 0, earlier[1], 0, 4)
    if ordered:
        second.wait(first.mark(PLAIN))
    second.copy(later[0], 0, later[1], 0, 4)
    rig.finish(queues[wait_first])
    rig.finish(queues[1 - wait_first])
    return rig.download(result, np.int32)[0] == expected


@pytest.mark.parametrize("kind", ["read after write", "write after read", "write after write"])
@pytest.mark.parametrize("wait_first", [0, 1])
def test_a_missing_wait_nearly_always_shows(kind, wait_first):
    assert all(conflict(seed, kind, True, wait_first) for seed in range(50))
    assert sum(conflict(seed, kind, False, wait_first) for seed in range(50)) <= 10


def test_the_seed_fixes_the_order_of_queues_and_of_items():
    def outcome(seed):
        b = ir.KernelBuilder("tickets", 1)
        counter, out = b.buffer("counter", Type.I64), b.buffer("out", Type.I64)
        b.store(out, b.index[0], b.atomic("add", counter, 0, 1))
        tickets = np.zeros(20, np.int64)
        Rig(seed).run(b.finish(), (20,), np.zeros(1, np.int64), tickets)
        assert sorted(tickets) == list(range(20))
        return tuple(tickets), conflict(seed, "write after write", False, 0)

    outcomes = [outcome(seed) for seed in range(60)]
    assert outcomes == [outcome(seed) for seed in range(60)]
    assert len({tickets for tickets, _ in outcomes}) == 60
    assert {ordered for _, ordered in outcomes} == {False, True}


def test_nothing_runs_until_somebody_waits_and_polling_is_enough():
    rig = Rig()
    x, host = rig.upload(np.zeros(1, np.int64)), np.array([-1], np.int64)
    rig.launch(counting(3000), (1,), [x])
    rig.queue.read(x, 0, memoryview(host).cast("B"))
    mark = rig.queue.mark(PLAIN)
    assert host[0] == -1
    assert any(mark.wait(0) for _ in range(1000))
    assert host[0] == 3000


def test_an_endless_kernel_times_out_and_holds_up_no_other_queue():
    rig = Rig()
    busy, x, y = rig.new_queue(), rig.upload(np.zeros(1, np.int64)), rig.upload(np.zeros(1, np.int64))
    rig.launch(counting(5), (1,), [y])
    mark = rig.queue.mark(PLAIN)
    rig.launch(counting(1 << 62), (1,), [x], queue=busy)
    assert not busy.mark(PLAIN).wait(0.02)
    assert mark.wait(60)
    assert rig.download(y, np.int64)[0] == 5


def test_ctrl_c_inside_a_kernel_interrupts_the_wait_and_loses_nothing(monkeypatch):
    from anabranch_sim.typed_memory import TypedMemory

    rig, stores, store = Rig(), iter(range(1, 1 << 20)), TypedMemory.store

    def interrupted(*args):
        if next(stores) == 700:
            signal.raise_signal(signal.SIGINT)
        store(*args)

    monkeypatch.setattr(TypedMemory, "store", interrupted)
    x, before = rig.upload(np.zeros(1, np.int64)), signal.getsignal(signal.SIGINT)
    rig.launch(counting(5000), (1,), [x])
    with pytest.raises(KeyboardInterrupt):
        rig.finish()
    assert next(stores) < 2000
    assert signal.getsignal(signal.SIGINT) is before
    assert rig.download(x, np.int64)[0] == 5000


def test_a_failing_print_reaches_the_waiter_and_loses_nothing(monkeypatch):
    rig = Rig()
    x = rig.upload(np.zeros(1, np.int64))
    rig.launch(counting(3, lambda b: b.emit(ir.Print("pass\n", []))), (1,), [x])
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", object())
        with pytest.raises(AttributeError):
            rig.finish()
    assert rig.download(x, np.int64)[0] == 3


def test_many_threads_queue_and_wait_at_once():
    rig, totals = Rig(), {}

    def work(number, x):
        queue = rig.new_queue()
        for _ in range(20):
            rig.launch(counting(number), (1,), [x], queue=queue)
            totals[number] = rig.download(x, np.int64, queue)[0]

    threads = [threading.Thread(target=work, args=(n, rig.upload(np.zeros(1, np.int64)))) for n in (1, 10, 100, 500)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {1: 20, 10: 200, 100: 2000, 500: 10000}


def test_timing_marks_count_as_if_work_had_started_when_it_was_queued():
    rig, timing = Rig(), spi.MarkOptions(timing=True)
    before = time.perf_counter()
    start = rig.queue.mark(timing)
    time.sleep(0.01)
    middle = rig.queue.mark(timing)
    rig.launch(counting(100), (1,), [rig.driver.allocate(8)])
    end = rig.queue.mark(timing)
    assert end.wait(60)
    assert 0.009 < middle.seconds_since(start) < end.seconds_since(start) < time.perf_counter() - before


def test_fresh_memory_is_junk():
    rig = Rig()
    buffer = rig.driver.allocate(16)
    assert np.isnan(rig.download(buffer, np.float32)).all()
    assert np.isnan(rig.download(buffer, np.float64)).all()


def first_unset(rig, buffer):
    """The first int32 of the buffer that a kernel may not read."""
    b = ir.KernelBuilder("reader", 1)
    b.watch()
    x = b.buffer("x", Type.I32)
    b.for_(0, buffer.nbytes // 4, lambda k: b.load(x, k) and None)
    finding = rig.finding(rig.download(rig.launch(b.finish(), (1,), [buffer]), np.int64).tolist())
    return finding and finding.values[0]


@pytest.mark.parametrize("how", ["copy", "kernel"])
def test_copies_carry_unset_memory_along(how):
    rig = Rig()
    partly, target = rig.driver.allocate(16), rig.upload(np.zeros(4, np.int32))
    rig.queue.write(partly, 0, memoryview(bytes(10)))
    assert first_unset(rig, target) is None
    if how == "copy":
        rig.queue.copy(target, 0, partly, 0, 16)
    else:
        rig.launch(COPY, (4,), [partly, target])
    assert first_unset(rig, target) == 2


def test_recycling_affects_only_later_work_and_keeps_the_bytes():
    rig = Rig()
    old, saved = rig.upload(np.array([7], np.int32)), rig.driver.allocate(4)
    rig.queue.copy(saved, 0, old, 0, 4)
    rig.driver.recycle(old)
    assert first_unset(rig, saved) is None
    assert first_unset(rig, old) == 0
    assert rig.download(old, np.int32)[0] == 7


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda rig, x: rig.driver.allocate(0), "0 bytes"),
        (lambda rig, x: rig.queue.copy(x, 0, x, 8, 0), "empty"),
        (lambda rig, x: rig.queue.copy(x, 0, x, 12, 8), "outside"),
        (lambda rig, x: rig.queue.copy(x, 0, x, 4, 8), "overlap"),
        (lambda rig, x: rig.queue.write(x, -1, memoryview(b"a")), "outside"),
        (lambda rig, x: rig.queue.read(x, 0, memoryview(b"a")), "read-only"),
        (lambda rig, x: (rig.driver.free(x), rig.driver.free(x)), "twice"),
        (lambda rig, x: (rig.driver.free(x), rig.launch(COPY, (1,), [x, x])), "after it was freed"),
        (lambda rig, x: (rig.queue.copy(x, 0, x, 8, 8), rig.driver.free(x)), "still uses"),
        (lambda rig, x: rig.launch(COPY, (0,), [x, x]), "empty"),
        (lambda rig, x: rig.launch(COPY, (1,), [x]), "ABI"),
        (lambda rig, x: (rig.launch(COPY, (5,), [x, x]), rig.finish()), "outside"),
        (lambda rig, x: rig.queue.wait(Rig().queue.mark(PLAIN)), "another driver"),
        (lambda rig, x: (rig.queue.copy(x, 0, x, 8, 8), rig.queue.close()), "before its work"),
        (lambda rig, x: (rig.queue.close(), rig.finish()), "after it was closed"),
        (lambda rig, x: rig.driver.close(), "before its queues"),
        (lambda rig, x: (mark := rig.queue.mark(PLAIN)).seconds_since(mark), "not reached"),
    ],
)
def test_misuse_is_loud(misuse, words):
    rig = Rig()
    with pytest.raises(ab.Error, match=words):
        misuse(rig, rig.driver.allocate(16))


def test_memory_runs_out_and_comes_back(monkeypatch):
    monkeypatch.setattr(driver, "MEMORY_BYTES", 100)
    rig = Rig()
    held = rig.driver.allocate(60)
    with pytest.raises(ab.OutOfMemoryError):
        rig.driver.allocate(60)
    rig.driver.free(held)
    assert rig.driver.allocate(100).nbytes == 100


def test_a_binary_that_is_damaged_or_anothers_is_refused():
    binary = SimBackend().compile(COPY, TARGET)
    with pytest.raises(ab.CompileError, match="damaged"):
        Rig().driver.load(spi.Binary(code=binary.code[:-9], source=""), COPY.abi)
    with pytest.raises(ab.CompileError, match="ABI"):
        Rig().driver.load(binary, counting(1).abi)


@pytest.mark.parametrize("seed", ["x", "-1", "1.5", "²", "9" * 5000])
def test_a_bad_seed_is_named(seed, monkeypatch):
    monkeypatch.setenv("ANABRANCH_SIM_SEED", seed)
    with pytest.raises(ab.BackendUnavailableError, match="ANABRANCH_SIM_SEED"):
        SimBackend().open(0)


def test_a_barrier_that_only_some_items_reach_is_reported():
    b = ir.KernelBuilder("split", 1, group=(4,))
    b.watch()
    b.if_(b.lt(b.local_index[0], 3), lambda: b.emit(ir.Barrier()) and None)
    rig = Rig()
    assert rig.finding(rig.run(b.finish(), (8,))).code == "barrier-missed"


def test_the_fault_record_holds_the_site_the_item_and_the_values():
    b = ir.KernelBuilder("faulty", 2, group=(2, 2))
    b.watch()
    out, (row, column) = b.buffer("out", Type.I64), b.index
    flat = b.add(b.mul(row, 4), column)
    b.check(b.ne(flat, 6), ir.Site("assert", "", None), [b.neg(flat), ir.Const(-1, Type.U32)])
    b.store(out, flat, b.emit(ir.Collective("cumsum", flat)))
    result = np.full((2, 4), -1, np.int64)
    assert Rig().run(b.finish(), (2, 4), result) == [2, 1, 2, 0, -6, 2**32 - 1, 0, 0]
    assert result.tolist() == [[0, 1, -1, -1], [5, 10, -1, -1]]
