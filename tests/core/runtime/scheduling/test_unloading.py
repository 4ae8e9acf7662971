"""A driver is told of each program that is no longer needed: once, and never while anything could still launch it."""

import gc
import os

import pytest
from runtime_rig import Gate, PlainDriver, make_device, numbers, python

import anabranch as ab
from anabranch import spi


class Unloading(PlainDriver, spi.UnloadingDriver):
    def __init__(self):
        super().__init__()
        self.loaded = {}

    def load(self, binary, abi):
        program = super().load(binary, abi)
        self.loaded[program] = abi.name
        return program

    def unload(self, program):
        del self.loaded[program]
        self.inner.unload(program)

    def holds(self):
        gc.collect()
        ab.current_device().context.trim()
        return list(self.loaded.values()).count("add")


@pytest.fixture
def driver():
    driver = Unloading()
    with make_device(driver) as device:
        yield driver
    for gate in driver.gates:
        gate.open()
    device.context.close()


def adding(step):
    @ab.kernel
    def add(a):
        a[ab.index()] += step

    return add


def test_a_program_stays_with_its_kernel_and_the_collector_calls_no_driver(driver):
    add, a = adding(1), numbers()
    add[8](a)
    ab.synchronize()
    assert driver.holds() == 1
    del add
    gc.collect()
    assert "add" in driver.loaded.values()
    assert driver.holds() == 0


def test_unfinished_work_keeps_its_program(driver):
    a, gate = numbers(), Gate()
    adding(5)[8](a)
    assert driver.holds() == 1
    gate.open()
    assert a.numpy()[0] == 5
    assert driver.holds() == 0


def test_a_flow_keeps_its_programs_and_so_does_its_unfinished_replay(driver):
    a = numbers()
    with ab.flow() as flow:
        adding(2)[8](a)
    ab.synchronize()
    assert driver.holds() == 1
    gate = Gate()
    flow.replay()
    del flow
    gc.collect()
    adding(1)[8](a)
    assert list(driver.loaded.values()).count("add") == 2
    gate.open()
    assert a.numpy()[0] == 5
    assert driver.holds() == 0


def test_redefined_kernels_do_not_pile_up_with_no_trim(driver):
    a = numbers()
    for step in range(4):
        adding(step)[8](a)
        ab.synchronize()
        assert list(driver.loaded.values()).count("add") == 1
        gc.collect()


def test_closing_a_context_unloads_what_only_its_work_held(driver):
    with ab.Context() as context:
        adding(1)[8](numbers())
    gc.collect()
    context.close()
    assert "add" not in driver.loaded.values()


WATCHED = """
    import atexit, gc

    @ab.kernel
    def store(a):
        a[ab.index()] = 1

    kind = type(ab.device("cpu")._state.open())
    kind.unload = lambda self, program: print("unload", flush=True)
    kind.close = lambda self, close=kind.close: (print("close", flush=True), close(self))
    a = ab.empty(4)
    store[4](a)
"""


def test_all_that_remain_are_unloaded_before_the_driver_closes_and_nothing_is_launched_afterwards():
    late = """
    atexit._run_exitfuncs()
    try:
        with ab.Context("cpu"):
            store[4](ab.empty(4))
    except ab.ContextError as error:
        print(error.code)
    """
    result = python(WATCHED + late)
    assert (result.stdout.split(), result.stderr) == (["unload", "close", "closed-context"], "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_unloads_nothing_of_its_parents():
    forking = """
    ab.synchronize()
    if not os.fork():
        del store
        gc.collect()
        ab.device("cpu").context.trim()
        sys.exit()
    os.wait()
    """
    result = python(WATCHED + forking)
    assert (result.stdout.split(), result.stderr) == (["close", "unload", "close"], "")
