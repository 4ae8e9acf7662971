"""Hand-written kernels for the cpu driver, so that its tests do not depend on the compiler."""

import ctypes
import functools
import os
import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

from anabranch.spi import Binary, MarkOptions, QueueOptions, ir
from anabranch_cpu import llvm
from anabranch_cpu.driver import CpuDriver
from anabranch_cpu.image import ENTRY, UNBOUNDED, Image
from anabranch_cpu.processors import Processor

PLAIN = MarkOptions()
PATIENCE = 30.0

# Each body runs once for each unit %i, with the buffers %a and %b and the parameter %n, and ends at %next.
_FRAME = """
define void @{entry}(ptr %params, ptr %buffers, i64 %begin, i64 %end, ptr %scratch) {{
entry:
  %n = load i64, ptr %params
  %a = load ptr, ptr %buffers
  %second = getelementptr ptr, ptr %buffers, i64 1
  %b = load ptr, ptr %second
  br label %unit
unit:
  %i = phi i64 [ %begin, %entry ], [ %i.next, %next ]
  %a.i = getelementptr i64, ptr %a, i64 %i
  %b.i = getelementptr i64, ptr %b, i64 %i
  {body}
next:
  %i.next = add i64 %i, 1
  %more = icmp slt i64 %i.next, %end
  br i1 %more, label %unit, label %done
done:
  ret void
}}
"""
_BODIES = {
    # a[i] = 3 * b[i] + n, which shows any change of order
    "mix": """
  %old = load i64, ptr %b.i
  %tripled = mul i64 %old, 3
  %new = add i64 %tripled, %n
  store i64 %new, ptr %a.i
  br label %next""",
    # a[i] += 1, and b[i] = the start of the chunk
    "count": """
  atomicrmw add ptr %a.i, i64 1 monotonic
  store i64 %begin, ptr %b.i
  br label %next""",
    # a[0] += 1, then spin until a[0] >= n, and b[i] = the thread's scratch, whose first word is written
    "meet": """
  atomicrmw add ptr %a, i64 1 seq_cst
  store i64 0, ptr %scratch
  store ptr %scratch, ptr %b.i
  br label %spin
spin:
  %seen = load atomic i64, ptr %a seq_cst, align 8
  %met = icmp sge i64 %seen, %n
  br i1 %met, label %next, label %spin""",
    # a[i] = the result of n dependent steps
    "grind": """
  br label %step
step:
  %k = phi i64 [ 0, %unit ], [ %k.next, %step ]
  %x = phi i64 [ %i, %unit ], [ %x.next, %step ]
  %square = mul i64 %x, %x
  %x.next = add i64 %square, %k
  %k.next = add i64 %k, 1
  %again = icmp slt i64 %k.next, %n
  br i1 %again, label %step, label %store
store:
  store i64 %x.next, ptr %a.i
  br label %next""",
}


@functools.cache
def object_code(name):
    return llvm.build_object(_FRAME.format(entry=ENTRY, body=_BODIES[name]), Processor.host())


def load(driver, name, *, cost=UNBOUNDED, granule=1, scratch=8, group=None):
    binary = Binary(code=Image(object_code(name), granule, cost, scratch).pack(), source="")
    return driver.load(binary, ir.Abi(name, 1, group, (), "<q"))


def words(count):
    return np.zeros(count, np.int64)


def words_at(address, count):
    return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))


def arguments(grid, a, b=None, n=0):
    """The grid, buffers and parameters of a launch."""
    grid = grid if isinstance(grid, tuple) else (grid,)
    return grid, [a.ctypes.data, (a if b is None else b).ctypes.data], struct.pack("<q", n)


def finish(queue):
    assert queue.mark(PLAIN).wait(PATIENCE)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Rig:
    """A driver that opens its gates and closes its queues at the end, whatever a test did."""

    def __init__(self, threads=2):
        self.driver = CpuDriver(threads)
        self.load = functools.cache(functools.partial(load, self.driver))
        self._queues = []
        self._gates = []

    def queue(self):
        self._queues.append(self.driver.queue(QueueOptions()))
        return self._queues[-1]

    def gate(self, queue):
        """Hold the queue until the function that this returns is called."""
        state = words(2)
        self._gates.append(state)
        queue.launch(self.load("meet"), *arguments(1, state, state[1:], n=2))
        return lambda: state[:1].fill(2)

    def close(self):
        for state in self._gates:
            state[0] = 2
        for queue in self._queues:
            finish(queue)
            queue.close()
        self.driver.close()


def python(script, *args, **environment):
    """Start a process that runs the script, with this module's names in scope."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-c", "from cpu_rig import *\n" + textwrap.dedent(script), *args],
        env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_cleanly(script, *args, **environment):
    """What the script prints. It must exit with status 0 and nothing on stderr."""
    with python(script, *args, **environment) as process:
        try:
            output, errors = process.communicate(timeout=2 * PATIENCE)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    return output.strip()
