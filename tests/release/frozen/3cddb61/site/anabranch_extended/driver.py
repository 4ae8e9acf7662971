"""The driver of `anabranch_tiny`, with addresses, pinned memory, graphs and timed marks."""

import ctypes
import json
import time
from typing import NamedTuple

from anabranch_tiny import cc
from anabranch_tiny.driver import Program, TinyDriver, TinyQueue

from anabranch import spi
from anabranch.spi import codegen
from anabranch_extended import calls


class TwoPrograms(NamedTuple):
    test: codegen.LaunchTest | None
    quick: Program
    checked: Program


class Stamp(spi.TimedMark):
    def __init__(self):
        self.time = time.perf_counter()

    def wait(self, timeout):
        return True

    def seconds_since(self, start):
        calls["seconds_since"] += 1
        return self.time - start.time


class ExtendedQueue(TinyQueue):
    def launch(self, program, grid, buffers, params):
        is_quick = program.test is None or program.test.passes(params)
        calls["quick launch" if is_quick else "checked launch"] += 1
        super().launch(program.quick if is_quick else program.checked, grid, buffers, params)

    def mark(self, options):
        return Stamp()


class ExtendedDriver(TinyDriver, spi.AddressedDriver, spi.PinningDriver, spi.GraphDriver):
    dlpack_device = (1, 0)

    def load(self, binary, abi):
        heading, _, codes = binary.code.partition(b"\n")
        test, size = json.loads(heading)
        quick, checked = (Program(cc.load(code), abi.group or ()) for code in (codes[:size], codes[size:] or codes))
        return TwoPrograms(test and codegen.LaunchTest(test), quick, checked)

    def queue(self, options):
        return ExtendedQueue()

    def address(self, buffer):
        calls["address"] += 1
        return ctypes.addressof(ctypes.c_char.from_buffer(buffer))

    def borrow(self, address, nbytes):
        calls["borrow"] += 1
        return memoryview((ctypes.c_char * nbytes).from_address(address)).cast("B")

    def pinned(self, nbytes):
        calls["pinned"] += 1
        return memoryview(bytearray(nbytes))

    def graph(self, commands):
        return tuple(commands)

    def replay(self, queue, graph, times):
        calls["replay"] += 1
        for command in graph * times:
            if isinstance(command, spi.LaunchCommand):
                queue.launch(command.program, command.grid, command.buffers, command.params)
            else:
                queue.copy(command.dst, command.dst_at, command.src, command.src_at, command.nbytes)
