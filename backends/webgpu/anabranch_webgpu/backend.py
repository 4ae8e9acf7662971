"""The `Backend` of webgpu. wgpu is loaded only when a method needs it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import anabranch as ab
from anabranch.spi import Binary, DeviceInfo, Driver, OfflineBackend, Target, ir
from anabranch_webgpu.discovery import hints, priorities, targets

if TYPE_CHECKING:
    from anabranch_webgpu.discovery.adapters import Adapter


class WebGpuBackend(OfflineBackend):
    """Lists wgpu's adapters, compiles for them or for the portable target, and opens drivers."""

    name = "webgpu"
    spi_version = 1

    def priority_ceiling(self, has_gpu: bool) -> int:
        return max(priorities.OF_GPUS.values()) if has_gpu else priorities.BY_NAME_ONLY

    def devices(self) -> Sequence[DeviceInfo]:
        return [adapter.info for adapter in self._adapters]

    def target(self, arch: str) -> Target:
        if arch != targets.PORTABLE:
            hint = f"the only one is 'webgpu:{targets.PORTABLE}'"
            raise ab.UnsupportedError(f"webgpu has no target named {arch!r}", code="unknown-target", hint=hint)
        return targets.portable_target()

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_webgpu.compiler.build import write_shader

        return write_shader(kernel, target).to_binary()

    def open(self, index: int) -> Driver:
        from anabranch_webgpu.driver.driver import WebGpuDriver

        return WebGpuDriver(self._adapters[index])

    @functools.cached_property
    def _adapters(self) -> list[Adapter]:
        try:
            from anabranch_webgpu.discovery.adapters import find_adapters
        except Exception as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == "wgpu"
            raise ab.BackendUnavailableError(
                "the wgpu package is not installed" if is_absent else f"wgpu could not be loaded: {error}",
                code="no-wgpu",
                hint=hints.for_wgpu(is_absent),
            ) from None
        return find_adapters()
