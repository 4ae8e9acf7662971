"""Copies of any bytes. WebGPU's own move only whole words, and only from one buffer to another."""

from __future__ import annotations

import functools
import struct

import wgpu

from anabranch.spi import codegen, ir
from anabranch_webgpu.compiler import write_shader
from anabranch_webgpu.discovery import targets
from anabranch_webgpu.driver.programs import Program
from anabranch_webgpu.driver.recorder import PIECE, STORAGE, Recorder


class Copier:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._between = recorder.device.create_buffer(size=PIECE + 8, usage=STORAGE)

    def copy(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        if dst is not src:
            self._move(dst, dst_at, src, src_at, nbytes)
            return
        lead = src_at % 4
        for start in range(0, nbytes, PIECE):
            size = min(PIECE, nbytes - start)
            self._recorder.copy(self._between, 0, src, src_at - lead + start, lead + size + -(lead + size) % 4)
            self._move(dst, dst_at + start, self._between, lead, size)

    def write(self, dst: wgpu.GPUBuffer, at: int, data: memoryview) -> None:
        for start, stop, is_words in _parts(at, len(data)):
            if is_words:
                self._recorder.write(dst, at + start, data[start:stop])
            else:
                self._recorder.write(self._between, 0, memoryview(bytes(data[start:stop]).ljust(4)))
                self._move_bytes(dst, at + start, self._between, 0, stop - start)

    def _move(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        for start, stop, is_words in _parts(dst_at, nbytes):
            move = self._recorder.copy if is_words and (src_at + start) % 4 == 0 else self._move_bytes
            move(dst, dst_at + start, src, src_at + start, stop - start)

    def _move_bytes(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        for start in range(0, nbytes, ir.NARROW_LIMIT):
            size = min(ir.NARROW_LIMIT, nbytes - start)
            params = struct.pack("<3i4x", size, dst_at + start, src_at + start)
            self._recorder.launch(self._byte_mover, (size,), (dst, src), params)

    @functools.cached_property
    def _byte_mover(self) -> Program:
        b = ir.KernelBuilder("move bytes", 1, index_type=ir.Type.I32)
        dst_at, src_at = (b.add(b.field(name, ir.Type.I32), b.index[0]) for name in ("dst_at", "src_at"))
        dst, src = (b.buffer(name, ir.Type.U8) for name in ("dst", "src"))
        b.store(dst, dst_at, b.load(src, src_at))
        kernel, target = b.finish(), targets.portable_target()
        return Program(self._recorder.device, write_shader(codegen.prepare(kernel, target), target), kernel.abi)


def _parts(at: int, nbytes: int) -> list[tuple[int, int, bool]]:
    """A range as the bytes before its whole words, those words, and the bytes after, counted from its start."""
    head = min(-at % 4, nbytes)
    tail = nbytes - (nbytes - head) % 4
    return [part for part in ((0, head, False), (head, tail, True), (tail, nbytes, False)) if part[0] < part[1]]
