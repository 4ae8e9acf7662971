"""Drives the simulator through the driver interface alone."""

import struct

import numpy as np

from anabranch import ir, spi
from anabranch_sim.backend import TARGET, SimBackend
from anabranch_sim.driver import SimDriver


class Rig:
    def __init__(self, seed=0):
        self.driver = SimDriver(seed, TARGET.limits)
        self.queue = self.new_queue()

    def new_queue(self):
        return self.driver.queue(spi.QueueOptions())

    def finish(self, queue=None):
        assert (queue or self.queue).mark(spi.MarkOptions()).wait(60)

    def upload(self, array):
        buffer = self.driver.allocate(array.nbytes)
        self.queue.write(buffer, 0, memoryview(array.tobytes()))
        self.finish()
        return buffer

    def download(self, buffer, dtype, queue=None):
        array = np.empty(buffer.nbytes, np.uint8)
        (queue or self.queue).read(buffer, 0, memoryview(array))
        self.finish(queue)
        return array.view(dtype)

    def launch(self, kernel, grid, buffers, fields=(), queue=None):
        """Queue a launch, and return the buffer of its fault record, if it has one."""
        program = self.driver.load(SimBackend().compile(kernel, TARGET), kernel.abi)
        faults = [self.upload(np.zeros(ir.FAULT_WORDS, np.uint32))] if kernel.faults else []
        params = struct.pack(kernel.abi.params_format, *grid, *fields, *[0] * len(faults))
        (queue or self.queue).launch(program, grid, [*buffers, *faults], params)
        return faults[0] if faults else None

    def run(self, kernel, grid, *arrays):
        """Launch over host arrays, which are updated. Returns the fault record as 64-bit words."""
        buffers = [self.upload(array) for array in arrays]
        record = self.launch(kernel, grid, buffers)
        for array, buffer in zip(arrays, buffers, strict=True):
            array[...] = self.download(buffer, array.dtype).reshape(array.shape)
        return record and self.download(record, np.int64).tolist()

    def finding(self, record):
        return self.driver.finding(record[ir.FAULT_VALUE_WORD // 2]) if record[0] else None


def elementwise(build, result, *inputs):
    """A kernel that stores `build(builder, *elements)`."""
    b = ir.KernelBuilder("elementwise", 1)
    (i,) = b.index
    values = [b.load(b.buffer(f"x{n}", type), i) for n, type in enumerate(inputs)]
    b.store(b.buffer("out", result), i, build(b, *values))
    return b.finish()
