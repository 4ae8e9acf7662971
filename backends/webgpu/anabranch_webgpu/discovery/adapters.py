"""Finds wgpu's adapters, without a word on stderr."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

import anabranch as ab
from anabranch.spi import DeviceInfo
from anabranch_webgpu.discovery import hints, priorities, targets

_APIS = ("Vulkan", "Metal", "D3D12")
"""The native APIs that the backend uses. OpenGL's compute shaders lack too much."""


class Adapter(NamedTuple):
    """One of wgpu's adapters, and its description for the core."""

    handle: wgpu.GPUAdapter
    info: DeviceInfo

    @property
    def features(self) -> list[str]:
        """The features of wgpu that the device must be opened with."""
        capabilities = self.info.target.capabilities
        return sorted({name for each in capabilities for name in targets.NEEDED_FEATURES.get(each, ())})


def find_adapters() -> list[Adapter]:
    """Every usable adapter, the best first. Raises `BackendUnavailableError` if there is none."""
    with _quietly():
        with contextlib.suppress(RuntimeError):  # The program has used wgpu already, and made its own choice.
            set_instance_extras(backends=["Primary"])
        try:
            handles, problem = wgpu.gpu.enumerate_adapters_sync(), None
        except Exception as error:
            handles, problem = [], f"{type(error).__name__}: {error}"
    adapters = [Adapter(handle, describe(handle)) for handle in handles if handle.info["backend_type"] in _APIS]
    if not adapters:
        raise ab.BackendUnavailableError(
            "wgpu found no Vulkan, Metal or Direct3D 12 adapter",
            code="no-webgpu-adapter",
            note=problem,
            hint=hints.for_driver(),
        )
    return sorted(adapters, key=lambda adapter: -adapter.info.priority)


def describe(handle: wgpu.GPUAdapter) -> DeviceInfo:
    """The description of an adapter, whose target is the portable one if `ANABRANCH_WEBGPU_PORTABLE` is set."""
    name, kind = handle.info["device"], handle.info["adapter_type"]
    is_llvmpipe = "llvmpipe" in name
    if os.environ.get("ANABRANCH_WEBGPU_PORTABLE", "") in ("", "0"):
        target = targets.make_target(name, set(handle.features), handle.limits, is_llvmpipe=is_llvmpipe)
    else:
        target = targets.portable_target(is_llvmpipe=is_llvmpipe)
    return DeviceInfo(
        name=f"{name} ({handle.info['backend_type']})",
        kind="cpu" if kind == "CPU" else "gpu",
        target=target,
        priority=priorities.OF_GPUS.get(kind, priorities.BY_NAME_ONLY),
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Keep wgpu and Mesa silent in the block.

    wgpu logs each API that it cannot load, and Mesa's layer that sorts GPUs complains if there is no desktop.
    """
    logger = logging.getLogger("wgpu")
    was_disabled, logger.disabled = logger.disabled, True
    skips_layer = not os.environ.get("XDG_RUNTIME_DIR") and "NODEVICE_SELECT" not in os.environ
    if skips_layer:
        os.environ["NODEVICE_SELECT"] = "1"
    try:
        yield
    finally:
        logger.disabled = was_disabled
        if skips_layer:
            del os.environ["NODEVICE_SELECT"]
