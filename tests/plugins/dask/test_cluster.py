"""A cluster of worker processes on this machine."""

import linecache
import os
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
from distributed import Client, LocalCluster

import anabranch as ab
from anabranch_dask import DevicePlugin, map_blocks, workers

WORKER_BYTES = 640 << 20
"""Dask pauses a worker at four fifths of this, and an idle one can take 450 MiB."""
STRIPS, ROWS, COLUMNS = 168, 256, 4096
WEIGHTS = np.array([[0, 1, 0], [2, -10, 3], [0, 4, 0]], np.float64)
PATIENCE = 240


@ab.kernel
def stencil(x, out):
    i, j = ab.index()
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = x[i - 1, j] + 2 * x[i, j - 1] - 10 * x[i, j] + 3 * x[i, j + 1] + 4 * x[i + 1, j]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    # Without a disk cache, a worker that compiled twice could not hide it.
    environment = {"ANABRANCH_CACHE_DIR": os.devnull, "ANABRANCH_DEVICE": "cpu", "ANABRANCH_NUM_THREADS": "1"}
    with (
        dask.config.set({"temporary-directory": str(folder), "distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            env=environment,
        ) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def mismatches_by_strip():
    """A lazy count for each strip. SciPy gets rows that are made afresh, and so shares no halo code with the kernel."""

    def rows(numbers):
        return (numbers[:, None] * 7919 % 1009 * (np.arange(COLUMNS) % 251 + 1.0)) + numbers[:, None]

    def strip(block_id):
        return rows(np.arange(ROWS) + block_id[0] * ROWS)

    def compare(block, block_id):
        padded = rows((np.arange(-1, ROWS + 1) + block_id[0] * ROWS).clip(0, STRIPS * ROWS - 1))
        expected = scipy.ndimage.correlate(padded, WEIGHTS, mode="nearest")[1:-1]
        return np.array([[np.count_nonzero(block != expected), np.count_nonzero(block)]])

    x = da.map_blocks(strip, chunks=((ROWS,) * STRIPS, (COLUMNS,)), meta=np.empty((0, 0)))
    assert x.nbytes > 2 * WORKER_BYTES
    result = map_blocks(stencil, x, dtype=np.float64, depth=1, boundary="nearest")
    return result.map_blocks(compare, chunks=(1, 2), meta=np.empty((0, 0), int))


def check(counts):
    assert counts.shape == (STRIPS, 2)
    assert not counts[:, 0].any()
    assert counts[:, 1].min() > ROWS * COLUMNS // 2


def test_a_stencil_larger_than_memory_matches_scipy_and_compiles_once_on_each_worker(client):
    def count_compiles(dask_worker):
        backend, dask_worker.compiled = ab.device("cpu")._state.backend, []
        compile = backend.compile
        backend.compile = lambda kernel, to: (dask_worker.compiled.append(kernel.name), compile(kernel, to))[1]

    client.run(count_compiles)
    before = client.run(os.getpid)
    check(client.compute(mismatches_by_strip()).result(PATIENCE))
    assert client.run(os.getpid) == before
    assert list(client.run(lambda dask_worker: dask_worker.compiled.count("stencil")).values()) == [1, 1]


def test_it_still_matches_when_a_worker_is_killed_midway_and_its_heir_gets_its_device(client):
    def devices():
        return client.run(lambda: str(ab.current_device()))

    client.register_plugin(DevicePlugin())
    assert list(devices().values()) == ["cpu:0"] * 2
    victim, pid = min(client.run(os.getpid).items())
    turns = client.run_on_scheduler(lambda dask_scheduler: {a: w.extra for a, w in dask_scheduler.workers.items()})
    counts = mismatches_by_strip().persist()
    futures = client.futures_of(counts)
    until(lambda: sum(victim in holders for holders in client.who_has(futures).values()) > 10)
    os.kill(pid, signal.SIGKILL)
    assert not all(future.done() for future in futures)
    check(client.compute(counts).result(PATIENCE))
    scheduler = client.cluster.scheduler
    heir = until(
        lambda: [w for a, w in dict(scheduler.workers).items() if a not in turns and workers.PLUGIN_NAME in w.extra]
    )
    assert heir[0].extra[workers.PLUGIN_NAME] == turns[victim][workers.PLUGIN_NAME]
    client.unregister_worker_plugin(DevicePlugin.name)


def test_each_worker_gets_a_device_of_its_own_and_blocks_run_there(client):
    @ab.kernel
    def stopping(x, out):
        if x[0] < 0:
            breakpoint()  # Only the simulator has this.

    client.register_plugin(DevicePlugin(["cpu", "sim"]))
    given = client.run(lambda: str(ab.current_device()))
    assert sorted(given.values()) == ["cpu:0", "sim:0"]
    for size, (address, device) in enumerate(given.items(), 1):
        future = client.compute(map_blocks(stopping, da.ones(size), dtype=float), workers=[address])
        assert isinstance(future.exception(PATIENCE), ab.UnsupportedError) == (device == "cpu:0")
    client.unregister_worker_plugin(DevicePlugin.name)
    assert set(client.run(lambda: str(ab.current_device())).values()) == {"cpu:0"}
    with pytest.raises(ab.BackendUnavailableError, match="absent"):
        client.register_plugin(DevicePlugin("absent"))
    client.unregister_worker_plugin(DevicePlugin.name)


def test_a_fault_reaches_the_client_with_its_line(client):
    @ab.kernel
    def invert(x, out):
        i = ab.index()
        out[i] = 100 // x[i]

    with pytest.raises(ab.KernelError) as caught:
        map_blocks(invert, da.arange(-6, 6, chunks=4), dtype=int).compute()
    error = caught.value
    assert linecache.getline(error.location.filename, error.location.lineno).strip() == "out[i] = 100 // x[i]"
    assert (error.item, isinstance(error, ZeroDivisionError)) == (2, True)
    assert "out[i] = 100 // x[i]" in str(error)
    assert "map_blocks(invert" in str(error)
    assert "in block (1,)" in error.__notes__[0]


def test_kernels_and_arrays_go_through_submit(client):
    def run(kernel, x):
        out = ab.zeros_like(x)
        kernel[x.shape](x, out)
        return out

    x = np.arange(9.0).reshape(3, 3) ** 2
    out = client.submit(run, stencil, client.scatter(ab.asarray(x, device="cpu"))).result(PATIENCE)
    assert (type(out), out.numpy()[1, 1]) == (ab.Array, (x * WEIGHTS).sum())


CELL = """
import enum
from typing import NamedTuple

class Mode(enum.Enum):
    UP, DOWN = 1, 2

class Line(NamedTuple):
    slope: int
    def at(self, x):
        return self.slope * x + OFFSET

OFFSET = 100

@ab.kernel
def from_a_cell(x, line, mode: ab.Const, finish: ab.Const, out):
    i = ab.index()
    out[i] = finish(line.at(x[i]) if mode is Mode.UP else 0)

print(map_blocks(from_a_cell, da.arange(4, chunks=2), Line(2), Mode.UP, lambda v: -v, dtype=int).compute())
"""

NOTEBOOK = """
import linecache, sys
import dask.array as da
from distributed import Client
import anabranch as ab
from anabranch_dask import map_blocks

cell = sys.stdin.read()
linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
with Client(sys.argv[1]):
    exec(compile(cell, "<cell 1>", "exec"))
"""


def test_a_kernel_and_its_arguments_from_a_notebook_cell(client):
    command = [sys.executable, "-c", NOTEBOOK, client.scheduler.address]
    done = subprocess.run(command, input=CELL, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.stdout == "[-100 -102 -104 -106]\n", done.stderr
