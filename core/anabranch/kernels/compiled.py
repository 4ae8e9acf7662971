"""`CompiledKernel`, which `kernel[grid].compile(...)` returns, and the meaning of its `target`."""

from __future__ import annotations

from typing import TypeAlias

from anabranch.errors import UnsupportedError
from anabranch.kernels.specialisation import Specialisation
from anabranch.runtime.base import backend_errors
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.discovery import device_state
from anabranch.runtime.handles import devices
from anabranch.runtime.handles.devices import Context, Device, state_of
from anabranch.spi import Backend, OfflineBackend, Target

TargetLike: TypeAlias = "str | devices.Device | Context | None"


class CompiledKernel:
    """A kernel's code for one target and one set of argument types."""

    def __init__(self, specialisation: Specialisation) -> None:
        self._specialisation = specialisation
        self._binary = specialisation.binary

    @property
    def source(self) -> str:
        """The text that the backend generated."""
        return self._binary.source

    @property
    def binary(self) -> bytes:
        """The code that the backend loads."""
        return self._binary.code

    @in_default_mode
    def explain(self) -> str:
        """A report by source line: which accesses became gathers, which checks are left, and where float64 crept in."""
        return self._specialisation.explain()

    def __repr__(self) -> str:
        return f"<compiled kernel {self._specialisation.source.name}, {len(self.binary)} bytes>"


def specialisation_of(compiled: CompiledKernel) -> Specialisation:
    return compiled._specialisation


def resolve_target(target: str | Device | Context) -> tuple[Backend, Target, Device | None]:
    """The backend and the target that a `target=` argument names, and the device if it names one."""
    name, _, arch = target.strip().lower().partition(":") if isinstance(target, str) else ("", "", "")
    if not arch or arch.isdigit():
        device = target.device if isinstance(target, Context) else devices.device(target)
        return state_of(device).backend, state_of(device).target, device
    backend = device_state.find_backend(name)
    if not isinstance(backend, OfflineBackend):
        raise UnsupportedError(
            f"the backend {name} compiles only for devices that are present, so not for {arch!r}",
            code="no-offline-target",
            hint=f"name a device, such as {name + ':0'!r}",
        )
    with backend_errors.using_toolchain(name):
        return backend, backend.target(arch), None
