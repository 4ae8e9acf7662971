"""The open device. Its memory is the host's, and its queues do each piece of work at once."""

import ctypes
import threading
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import anabranch as ab
from anabranch.spi import Binary, Driver, Mark, MarkOptions, Queue, QueueOptions, ir
from anabranch_tiny import cc

RUNNER = cc.load(cc.build(resources.files("anabranch_tiny").joinpath("runner.c").read_text()))
RUNNING = threading.Lock()  # The runner's state, and each kernel's shared memory, are static.


class Program(NamedTuple):
    library: ctypes.CDLL
    group: tuple[int, ...]


class Reached(Mark):
    def wait(self, timeout: float) -> bool:
        return True


class TinyQueue(Queue):
    def launch(self, program: Program, grid: tuple[int, ...], buffers: Sequence[memoryview], params: bytes) -> None:
        pointers = (ctypes.c_void_p * len(buffers))(*(ctypes.addressof(ctypes.c_char.from_buffer(b)) for b in buffers))
        shapes = [(ctypes.c_int * 3)(*(*shape, 1, 1, 1)[:3]) for shape in (grid, program.group)]
        with RUNNING:
            RUNNER.run_grid(program.library.run_item, pointers, params, *shapes)

    def copy(self, dst: memoryview, dst_at: int, src: memoryview, src_at: int, nbytes: int) -> None:
        dst[dst_at : dst_at + nbytes] = src[src_at : src_at + nbytes]

    def write(self, dst: memoryview, at: int, data: memoryview) -> None:
        dst[at : at + data.nbytes] = data

    def read(self, src: memoryview, at: int, into: memoryview) -> None:
        into[:] = src[at : at + into.nbytes]

    def mark(self, options: MarkOptions) -> Mark:
        return Reached()

    def wait(self, mark: Mark) -> None:
        """Every mark is reached already."""

    def close(self) -> None:
        """It holds nothing."""


class TinyDriver(Driver):
    def allocate(self, nbytes: int) -> memoryview:
        try:
            return memoryview(bytearray(nbytes))
        except MemoryError:
            raise ab.OutOfMemoryError(f"the host has no room for {nbytes:,} bytes", code="out-of-memory") from None

    def free(self, buffer: memoryview) -> None:
        buffer.release()

    def load(self, binary: Binary, abi: ir.Abi) -> Program:
        return Program(cc.load(binary.code), abi.group or ())

    def queue(self, options: QueueOptions) -> Queue:
        return TinyQueue()

    def close(self) -> None:
        """It has no threads to stop."""
