import dataclasses
import importlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import anabranch as ab
from anabranch import ir, spi
from anabranch.runtime.cache import compilation

TARGET = spi.Target(
    backend="counting",
    arch="one",
    toolchain="1",
    capabilities=frozenset({"int64", "float64"}),
    limits=spi.Limits(group_size=64, shared_bytes=1024, allocation_bytes=1 << 20),
)


class Counting(spi.Backend):
    name = "counting"
    spi_version = 1
    devices = open = None

    def __init__(self, before=lambda: None):
        self.compiles = 0
        self.before = before

    def compile(self, kernel, target):
        self.compiles += 1
        self.before()
        return spi.Binary(code=b"\0\xff" + ir.to_text(kernel).encode(), source="größe \udc80")


def storing(value):
    builder = ir.KernelBuilder("store", 1)
    builder.store(builder.buffer("out", ir.Type.I32), builder.index[0], value)
    return builder.finish()


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path / "cache"))


def test_a_hit_gives_the_same_binary_without_compiling():
    backend = Counting()
    first = compilation.compile_kernel(storing(1), backend, TARGET)
    assert compilation.compile_kernel(storing(1), backend, TARGET) == first
    assert backend.compiles == 1
    assert compilation.compile_kernel(storing(2), backend, TARGET) != first


@pytest.mark.parametrize(
    ("change", "compiles"),
    [
        ({"arch": "two"}, 2),
        ({"toolchain": "2"}, 2),
        ({"features": ("avx",)}, 2),
        ({"debug": True}, 2),
        ({"operations": frozenset({"check"})}, 2),
        ({"capabilities": TARGET.capabilities | {"atomics64"}}, 2),
        ({"limits": dataclasses.replace(TARGET.limits, group_size=32)}, 2),
        ({"limits": dataclasses.replace(TARGET.limits, allocation_bytes=5)}, 1),
    ],
)
def test_the_key_holds_all_of_the_target_that_affects_code(change, compiles):
    backend = Counting()
    compilation.compile_kernel(storing(1), backend, TARGET)
    compilation.compile_kernel(storing(1), backend, dataclasses.replace(TARGET, **change))
    assert backend.compiles == compiles


def test_racing_threads_share_one_compile_even_with_no_disk(tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    arrived = threading.Semaphore(0)

    class Announcing:
        def __enter__(self):
            arrived.release()
            lock.acquire()

        def __exit__(self, *details):
            lock.release()

    class Build(compilation._Build):
        def __init__(self):
            self.lock, self.binary = Announcing(), None

    lock = threading.Lock()
    backend = Counting(before=lambda: [arrived.acquire(timeout=30) for _ in range(6)])
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(6) as pool:
        patch.setattr(compilation, "_Build", Build)
        binaries = list(pool.map(lambda _: compilation.compile_kernel(storing(1), backend, TARGET), range(6)))
    assert backend.compiles == 1
    assert len(set(binaries)) == 1


def test_a_failed_compile_is_not_remembered():
    def refuse():
        raise ab.CompileError("no")

    backend = Counting(before=refuse)
    with pytest.raises(ab.CompileError):
        compilation.compile_kernel(storing(1), backend, TARGET)
    backend.before = lambda: None
    assert compilation.compile_kernel(storing(1), backend, TARGET).code


@pytest.fixture
def packaged(tmp_path, monkeypatch):
    """A backend that belongs to a package on disk, and one of that package's files."""
    (tmp_path / "vendor" / "passes").mkdir(parents=True)
    (tmp_path / "vendor" / "__init__.py").write_text("")
    source = tmp_path / "vendor" / "passes" / "fold.py"
    source.write_text("LEVEL = 1")
    for path in (tmp_path / "vendor" / "__init__.py", source):
        os.utime(path, (1000, 1000))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("vendor")
    yield type("Vendor", (Counting,), {"__module__": "vendor"})(), source
    del sys.modules["vendor"]


def compile_as_a_new_process(backend, monkeypatch, started_ns):
    monkeypatch.setattr(compilation, "_IMPORTED_NS", started_ns)
    compilation._fingerprint.cache_clear()
    compilation.compile_kernel(storing(1), backend, TARGET)


def test_an_edited_backend_gets_no_stale_code(packaged, monkeypatch):
    backend, source = packaged
    compile_as_a_new_process(backend, monkeypatch, time.time_ns())
    compile_as_a_new_process(backend, monkeypatch, time.time_ns())
    assert backend.compiles == 1
    source.write_text("LEVEL = 2")
    os.utime(source, (2000, 2000))
    compile_as_a_new_process(backend, monkeypatch, time.time_ns())
    assert backend.compiles == 2


def test_a_process_that_started_before_an_edit_gives_nothing_to_later_ones(packaged, monkeypatch):
    backend, _ = packaged
    compile_as_a_new_process(backend, monkeypatch, started_ns=1)
    compile_as_a_new_process(backend, monkeypatch, time.time_ns())
    assert backend.compiles == 2
