"""The promises of a `Backend`: how it describes itself, and what its compiler may rely on and must leave alone."""

import os
import pickle
import subprocess
import sys

import pytest

import anabranch as ab
from anabranch import spi
from anabranch.spi import codegen, ir
from anabranch_conformance.support.bare_driver import affine_kernel, builder
from anabranch_conformance.support.capabilities import require_extension
from anabranch_conformance.support.races import THREADS, run_together

PRELUDE = """
import os, pickle, sys, threading
import anabranch as ab
from anabranch.spi import codegen
from anabranch_conformance.support.bare_driver import BareDriver, affine_kernel
from anabranch_conformance.support.internals import backend_of, target_of
device = ab.device(sys.argv[1])
backend, target = backend_of(device), target_of(device)
"""


@pytest.fixture
def in_another_process(device, tmp_path):
    """Runs a script in a fresh process, and gives the value of its variable `result`."""

    def run(script):
        ending = "\nwith open(sys.argv[2], 'wb') as file: pickle.dump(result, file)"
        command = [sys.executable, "-c", PRELUDE + script + ending, str(device), str(tmp_path / "result")]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr
        return pickle.loads((tmp_path / "result").read_bytes())

    return run


def test_the_backend_and_its_targets_are_well_formed(bare):
    backend = bare.backend
    assert backend.name == backend.name.lower()
    assert 1 <= backend.spi_version <= spi.SPI_VERSION
    for info in backend.devices():
        target = info.target
        assert target.backend == backend.name
        assert target.arch.strip()
        assert target.toolchain.strip(), "cached code would outlive the compiler that made it"
        assert isinstance(target.capabilities, frozenset)
        assert not set(target.operations) - {*ir.Opcode, "check", "collective"}, "it lists unknown operations"
        assert all(isinstance(feature, str) for feature in target.features)
        assert 1 <= target.ir_version <= ir.VERSION


def test_no_device_has_a_priority_above_the_ceiling(bare):
    for info in bare.backend.devices():
        assert info.priority <= bare.backend.priority_ceiling(True)
        assert info.kind == "gpu" or info.priority <= bare.backend.priority_ceiling(False)


def test_the_ceiling_is_found_without_asking_for_a_device(bare, monkeypatch):
    calls = []
    for name in ("devices", "open"):
        sound = getattr(type(bare.backend), name)
        monkeypatch.setattr(type(bare.backend), name, lambda *args, f=sound: calls.append(f) or f(*args))
    for has_gpu in (False, True):
        bare.backend.priority_ceiling(has_gpu)
    assert calls == []


def test_another_process_finds_the_same_devices_and_compiles_for_this_one_without_opening_any(bare, in_another_process):
    def described(infos):
        return [(info.name, info.kind, info.target.arch, info.target.toolchain) for info in infos]

    infos, binary = in_another_process(
        "result = list(backend.devices()), backend.compile(codegen.prepare(affine_kernel(target, 17), target), target)"
    )
    assert described(infos) == described(bare.backend.devices()) == described(bare.backend.devices())
    assert (type(binary.code), type(binary.source)) == (bytes, str)
    assert bare.apply(bare.load(affine_kernel(bare.target, 17), binary)) == 17


def test_compiling_leaves_the_kernel_alone(bare):
    b = builder(bare.target, "untouched", group=(4,))
    data, cells = b.buffer("data", ir.Type.I32), b.allocate(ir.Space.SHARED, ir.Type.I32, 4, "cells")
    b.store(cells, b.local_index[0], b.load(data, b.index[0]))
    b.emit(ir.Barrier())
    iterations, first = b.field("iterations", b.index_type, (0, 4)), b.load(cells, 0)
    (total,) = b.for_(0, iterations, lambda k, total: [b.add(total, b.load(cells, k))], [first])
    b.if_(b.lt(total, 9), lambda: b.atomic("max", data, b.index[0], total) and None)
    kernel = codegen.prepare(b.finish(), bare.target)
    before = ir.to_json(kernel), kernel.abi
    bare.backend.compile(kernel, bare.target)
    assert (ir.to_json(kernel), kernel.abi) == before


def test_threads_may_compile_at_once(bare):
    kernels = [codegen.prepare(affine_kernel(bare.target, 20 + number), bare.target) for number in range(THREADS)]
    binaries = run_together(lambda number: bare.backend.compile(kernels[number], bare.target), bare.backend, 2)
    assert [bare.apply(bare.load(*pair)) for pair in zip(kernels, binaries, strict=True)] == [*range(20, 20 + THREADS)]


def test_a_kernel_may_have_any_text_as_its_name(bare):
    assert bare.apply(bare.load(affine_kernel(bare.target, 19, '1 */ "é" {0} %s\\\n#error ' + "x" * 300))) == 19


def test_closing_the_driver_stops_its_threads(in_another_process):
    left = in_another_process("""
before = set(threading.enumerate())
bare = BareDriver(device)
bare.keep_busy(bare.first)
bare.close()
bare.driver.close()
for thread in set(threading.enumerate()) - before:
    thread.join(5)
result = [thread.name for thread in set(threading.enumerate()) - before]
""")
    assert left == []


def test_a_backend_that_survives_a_fork_works_in_the_child(bare, in_another_process):
    if not (bare.backend.survives_fork and hasattr(os, "fork")):
        pytest.skip(f"the backend {bare.backend.name} is not used after a fork")
    status = in_another_process("""
import signal, traceback
def work(value):
    assert ab.full(1 << 20, value, ab.int32, device=sys.argv[1]).numpy().min() == value
work(1)
if not (child := os.fork()):
    signal.alarm(100)
    try:
        work(2)
    except BaseException:
        os._exit(1)
    os._exit(0)
result = os.waitpid(child, 0)[1]
work(3)
""")
    assert status == 0


def test_an_offline_backend_refuses_an_unknown_architecture_and_compiles_for_its_own(bare):
    require_extension(bare.backend, spi.OfflineBackend)
    with pytest.raises(ab.UnsupportedError):
        bare.backend.target("nonesuch")
    try:
        target = bare.backend.target(bare.target.arch)
    except ab.UnsupportedError:
        return  # Its offline targets have names of their own.
    assert (target.backend, target.arch) == (bare.target.backend, bare.target.arch)
    assert bare.backend.compile(codegen.prepare(affine_kernel(target, 3), target), target).code


def test_an_explaining_backend_tells_of_a_check_that_is_left(bare):
    require_extension(bare.backend, spi.ExplainingBackend)

    @ab.kernel
    def gather(out, order):
        out[order[ab.index()]] = 1

    assert "check" in gather[64].compile(ab.zeros(64, ab.int32), ab.zeros(64, ab.int32)).explain()
