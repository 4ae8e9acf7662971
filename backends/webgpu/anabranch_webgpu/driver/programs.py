"""Loaded shaders: their pipelines, and the bind groups that give them their buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import wgpu

import anabranch as ab
from anabranch.spi import codegen, ir
from anabranch_webgpu import binary

_CACHED_BIND_GROUPS = 8


class WebGpuProgram:
    """A shader that is loaded as a compute pipeline, with its constant tables and its latest bind groups."""

    def __init__(self, device: wgpu.GPUDevice, shader: binary.Shader, abi: ir.Abi) -> None:
        self.name = abi.name
        self.group = abi.group
        self.group_size = math.prod(abi.group) if abi.group else binary.DEFAULT_GROUP_SIZE
        self.has_loops = shader.has_loops
        self.packed = shader.packed
        self.written = {position for position, slot in enumerate(abi.slots) if slot.writes}
        self.saved_bytes = shader.saved_bytes
        self.pauses = shader.pauses
        self._device = device
        self._slots = shader.slots
        self._bind_groups: dict[tuple[wgpu.GPUBuffer, ...], wgpu.GPUBindGroup] = {}
        self._tables: dict[int, wgpu.GPUBuffer] = {}
        try:
            if shader.tables:
                tables = device.create_buffer_with_data(data=shader.tables, usage=wgpu.BufferUsage.STORAGE)
                self._tables[binary.TABLES_BINDING] = tables
            self._layout = device.create_bind_group_layout(entries=_layout_entries(shader))
            self.pipeline = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[self._layout]),
                compute={
                    "module": device.create_shader_module(code=shader.text),
                    "entry_point": codegen.entry_name(abi),
                },
            )
        except wgpu.GPUError as error:
            raise ab.CompileError(
                f"wgpu could not build {abi.name!r}", code="webgpu-refused", note=str(error)
            ) from None

    def bind_group(
        self,
        buffers: Sequence[wgpu.GPUBuffer],
        launch: wgpu.GPUBuffer,
        launch_bytes: int,
        scratch: wgpu.GPUBuffer | None,
    ) -> wgpu.GPUBindGroup:
        """The bind group for these buffers. The other arguments are the same in every call."""
        key = tuple(buffers)
        if key not in self._bind_groups:
            if len(self._bind_groups) >= _CACHED_BIND_GROUPS:
                del self._bind_groups[next(iter(self._bind_groups))]
            resources = {
                binary.LAUNCH_BINDING: {"buffer": launch, "offset": 0, "size": launch_bytes},
                **self._tables,
                **({} if scratch is None else {binary.SCRATCH_BINDING: scratch}),
                **{binary.FIRST_BUFFER_BINDING + slot: buffers[slot] for slot in self._slots},
            }
            entries = [{"binding": binding, "resource": resource} for binding, resource in resources.items()]
            self._bind_groups[key] = self._device.create_bind_group(layout=self._layout, entries=entries)
        return self._bind_groups[key]

    def unload(self) -> None:
        self._bind_groups.clear()
        for tables in self._tables.values():
            tables.destroy()


def _layout_entries(shader: binary.Shader) -> list[dict[str, Any]]:
    kinds: dict[int, dict[str, Any]] = {binary.LAUNCH_BINDING: {"type": "uniform", "has_dynamic_offset": True}}
    if shader.tables:
        kinds[binary.TABLES_BINDING] = {"type": "read-only-storage"}
    if shader.saved_bytes:
        kinds[binary.SCRATCH_BINDING] = {"type": "storage"}
    kinds |= {binary.FIRST_BUFFER_BINDING + slot: {"type": "storage"} for slot in shader.slots}
    return [{"binding": at, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": kind} for at, kind in kinds.items()]
