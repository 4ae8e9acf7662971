"""Copies of any bytes. WebGPU's own move only whole words, and only from one buffer to another."""

from __future__ import annotations

import functools
import struct

import wgpu

from anabranch.spi import codegen, ir
from anabranch_webgpu.compiler.build import write_shader
from anabranch_webgpu.discovery import targets
from anabranch_webgpu.driver.programs import WebGpuProgram
from anabranch_webgpu.driver.recorder import CHUNK_BYTES, STORAGE, CommandRecorder


class Copier:
    """Records copies and writes at any offset, with a kernel for the bytes that are not in whole words."""

    def __init__(self, recorder: CommandRecorder) -> None:
        self._recorder = recorder
        self._temporary = recorder.device.create_buffer(size=CHUNK_BYTES + 8, usage=STORAGE)

    def copy(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        """Copy bytes on the device. Within one buffer, they go through a temporary one."""
        if dst is not src:
            self._move(dst, dst_at, src, src_at, nbytes)
            return
        lead = src_at % 4
        for start in range(0, nbytes, CHUNK_BYTES):
            size = min(CHUNK_BYTES, nbytes - start)
            self._recorder.copy(self._temporary, 0, src, src_at - lead + start, lead + size + -(lead + size) % 4)
            self._move(dst, dst_at + start, self._temporary, lead, size)

    def write(self, dst: wgpu.GPUBuffer, at: int, data: memoryview) -> None:
        """Copy bytes from the host."""
        for start, stop, is_words in _parts(at, len(data)):
            if is_words:
                self._recorder.write(dst, at + start, data[start:stop])
            else:
                self._recorder.write(self._temporary, 0, memoryview(bytes(data[start:stop]).ljust(4)))
                self._move_bytes(dst, at + start, self._temporary, 0, stop - start)

    def _move(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        """Copy bytes between two different buffers."""
        for start, stop, is_words in _parts(dst_at, nbytes):
            move = self._recorder.copy if is_words and (src_at + start) % 4 == 0 else self._move_bytes
            move(dst, dst_at + start, src, src_at + start, stop - start)

    def _move_bytes(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        for start in range(0, nbytes, ir.NARROW_LIMIT):
            size = min(ir.NARROW_LIMIT, nbytes - start)
            params = struct.pack("<3i4x", size, dst_at + start, src_at + start)
            self._recorder.launch(self._byte_mover, (size,), (dst, src), params)

    @functools.cached_property
    def _byte_mover(self) -> WebGpuProgram:
        """The kernel that copies one byte for each item."""
        b = ir.KernelBuilder("move bytes", 1, index_type=ir.Type.I32)
        dst_at, src_at = (b.add(b.field(name, ir.Type.I32), b.index[0]) for name in ("dst_at", "src_at"))
        dst, src = (b.buffer(name, ir.Type.U8) for name in ("dst", "src"))
        b.store(dst, dst_at, b.load(src, src_at))
        kernel, target = b.finish(), targets.portable_target()
        return WebGpuProgram(self._recorder.device, write_shader(codegen.prepare(kernel, target), target), kernel.abi)


def _parts(at: int, nbytes: int) -> list[tuple[int, int, bool]]:
    """A range as the bytes before its whole words, those words, and the bytes after, counted from its start."""
    head = min(-at % 4, nbytes)
    tail = nbytes - (nbytes - head) % 4
    return [part for part in ((0, head, False), (head, tail, True), (tail, nbytes, False)) if part[0] < part[1]]
