"""Gathers launches and whole-word copies into wgpu's command buffers, and submits them. One thread uses it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import wgpu

import anabranch as ab
from anabranch_webgpu.driver.launch_shapes import Shape, dispatches
from anabranch_webgpu.driver.programs import WebGpuProgram

_Usage = wgpu.BufferUsage
STORAGE = _Usage.STORAGE | _Usage.COPY_SRC | _Usage.COPY_DST

_LAUNCH_BYTES = 128 << 10
_LAUNCH_ALIGNMENT = 256
_SCRATCH_BYTES = 32 << 20
_MOST_ITEMS = 1 << 24
"""The most items in one submission, if they have no loops. A word that is copied counts as an item.

A display's watchdog resets a GPU that spends about two seconds on one submission.
"""
_MOST_LOOPING_ITEMS = 1 << 20
"""The most items in a dispatch that has loops. Nothing tells how long they will take, so it is submitted alone."""
CHUNK_BYTES = 4 << 20
"""Large copies go through buffers of this size, so that they need little memory besides their own."""
_MOST_UPLOADED = 16 * CHUNK_BYTES


class CommandRecorder:
    """The open command buffer of one device, and the buffers through which parameters and reads go."""

    def __init__(self, device: wgpu.GPUDevice) -> None:
        self.device = device
        self._encoder: wgpu.GPUCommandEncoder | None = None
        self._compute_pass: wgpu.GPUComputePassEncoder | None = None
        self._launches = device.create_buffer(size=_LAUNCH_BYTES, usage=_Usage.UNIFORM | _Usage.COPY_DST)
        self._blocks = bytearray()
        """The parameter blocks of the launches that are not yet submitted."""
        self._readable = device.create_buffer(size=CHUNK_BYTES, usage=_Usage.MAP_READ | _Usage.COPY_DST)
        self._items = 0
        """The items in the commands that are not yet submitted."""
        self._is_busy = False
        self._uploaded = 0
        """The bytes of which wgpu may still hold a copy."""

    @functools.cached_property
    def _scratch(self) -> wgpu.GPUBuffer:
        return self.device.create_buffer(size=_SCRATCH_BYTES, usage=STORAGE)

    def check_fits(self, name: str, saved_bytes: int) -> None:
        """Raise `UnsupportedError` if one workgroup needs more than the whole scratch buffer."""
        if saved_bytes >= _SCRATCH_BYTES:
            raise ab.UnsupportedError(
                f"a group of {name} has {saved_bytes:,} bytes of private data, too many for a software adapter",
                code="webgpu-too-large",
                hint="use a smaller group, or smaller private arrays",
            )

    def launch(self, program: WebGpuProgram, grid: Shape, buffers: Sequence[wgpu.GPUBuffer], params: bytes) -> None:
        """Record the dispatches of a launch. A kernel that pauses is waited for, and resumed until it is done."""
        most_groups = (_MOST_LOOPING_ITEMS if program.has_loops else _MOST_ITEMS) // program.group_size
        if program.saved_bytes:
            most_groups = min(most_groups, (_SCRATCH_BYTES - 4) // program.saved_bytes)
        for dispatch in dispatches(grid, program.group, most_groups):
            self._dispatch(program, dispatch.counts, buffers, dispatch.header() + params)
            while program.pauses and self._take_pause_flag():
                self._dispatch(program, dispatch.counts, buffers, dispatch.header(resuming=True) + params)

    def _take_pause_flag(self) -> bool:
        """Wait for the device, and return whether an item paused. The flag is cleared."""
        flag = bytearray(4)
        self.read(self._scratch, 0, memoryview(flag))
        if any(flag):
            self._open_encoder().clear_buffer(self._scratch, 0, 4)
        return any(flag)

    def _dispatch(self, program: WebGpuProgram, counts: Shape, buffers: Sequence[wgpu.GPUBuffer], block: bytes) -> None:
        block += bytes(-len(block) % _LAUNCH_ALIGNMENT)
        if len(self._blocks) + len(block) > _LAUNCH_BYTES:
            self.submit()
        self._count_items(_MOST_ITEMS if program.has_loops else math.prod(counts) * program.group_size)
        bind_group = program.bind_group(
            buffers, self._launches, len(block), self._scratch if program.saved_bytes else None
        )
        if self._compute_pass is None:
            self._compute_pass = self._open_encoder().begin_compute_pass()
        self._compute_pass.set_pipeline(program.pipeline)
        self._compute_pass.set_bind_group(0, bind_group, [len(self._blocks)])
        self._compute_pass.dispatch_workgroups(*counts)
        self._blocks += block

    def copy(self, dst: wgpu.GPUBuffer, dst_at: int, src: wgpu.GPUBuffer, src_at: int, nbytes: int) -> None:
        """Record a copy of whole words between two buffers."""
        self._count_items(nbytes // 4)
        self._open_encoder().copy_buffer_to_buffer(src, src_at, dst, dst_at, nbytes)

    def _count_items(self, items: int) -> None:
        """Count the items of the next command, and first submit the earlier ones if together they would be too many."""
        if self._items and self._items + items > _MOST_ITEMS:
            self.submit()
        self._items += items

    def write(self, dst: wgpu.GPUBuffer, at: int, data: memoryview) -> None:
        """Write whole words from the host. wgpu puts a write ahead of all commands that are not yet submitted."""
        if self._encoder is not None:
            self.submit()
        for start in range(0, len(data), CHUNK_BYTES):
            if self._uploaded > _MOST_UPLOADED:
                self.finish()
            chunk = data[start : start + CHUNK_BYTES]
            self.device.queue.write_buffer(dst, at + start, chunk)
            self._uploaded += len(chunk)
        self._open_encoder()  # so that the next `submit` sends it

    def read(self, src: wgpu.GPUBuffer, at: int, into: memoryview) -> None:
        """Read any bytes to the host. It waits for all work so far."""
        lead = at % 4
        for start in range(0, len(into), CHUNK_BYTES - 4):
            chunk = into[start : start + CHUNK_BYTES - 4]
            end = lead + len(chunk)
            self.copy(self._readable, 0, src, at - lead + start, end + -end % 4)
            self.submit()
            self._readable.map_sync(wgpu.MapMode.READ, 0, end + -end % 4)
            chunk[:] = self._readable.read_mapped(copy=False)[lead:end]
            self._readable.unmap()
        self._is_busy, self._uploaded = False, 0

    def submit(self) -> None:
        """Send the recorded commands to the device."""
        if self._encoder is None:
            return
        commands, self._encoder, self._items = self._open_encoder().finish(), None, 0
        if self._blocks:
            self.device.queue.write_buffer(self._launches, 0, self._blocks)
            self._blocks = bytearray()
        self.device.queue.submit([commands])
        self._is_busy = True

    def finish(self) -> None:
        """Wait for all work so far."""
        self.submit()
        if self._is_busy:
            self.device.queue.on_submitted_work_done_sync()
        self._is_busy, self._uploaded = False, 0

    def _open_encoder(self) -> wgpu.GPUCommandEncoder:
        """The command encoder, made if there is none, with no compute pass open on it."""
        if self._compute_pass is not None:
            self._compute_pass.end()
            self._compute_pass = None
        if self._encoder is None:
            self._encoder = self.device.create_command_encoder()
        return self._encoder
