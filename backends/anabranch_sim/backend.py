"""The sim backend's entry point: its one device, and its compiler, whose binaries are the IR itself."""

from __future__ import annotations

import os
from collections.abc import Sequence

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir

TARGET = spi.Target(
    backend="sim",
    arch="ir",
    toolchain=f"anabranch {ab.__version__}",
    capabilities=frozenset({"atomics64", "float64", "ieee-specials", "int64", "small-ints", "strict-math", "timing"}),
    limits=spi.Limits(group_size=1024, shared_bytes=48 << 10, allocation_bytes=1 << 30),
    operations=frozenset({*ir.Opcode, "check", "collective"}),
    debug=True,
    ir_version=3,
)


class SimBackend(spi.Backend):
    """Describes the simulated GPU, "compiles" for it by serialising the IR, and opens it."""

    name = "sim"
    spi_version = 1
    survives_fork = True

    def devices(self) -> Sequence[spi.DeviceInfo]:
        return [spi.DeviceInfo(name="Simulated GPU", kind="gpu", target=TARGET, priority=-1)]

    def compile(self, kernel: ir.Kernel, target: spi.Target) -> spi.Binary:
        return spi.Binary(code=ir.to_json(kernel).encode(), source=ir.to_text(kernel))

    def open(self, index: int) -> spi.Driver:
        # Every process that lists its devices imports this module, and few of them open this one.
        from anabranch_sim.driver import SimDriver

        return SimDriver(_seed(), TARGET.limits)


def _seed() -> int:
    text = os.environ.get("ANABRANCH_SIM_SEED", "").strip() or "0"
    if not (text.isascii() and text.isdecimal() and len(text) <= 100):
        raise ab.BackendUnavailableError.also(ValueError)(
            f"ANABRANCH_SIM_SEED must be a whole number, not {text!r}",
            code="sim-seed",
            hint="set it to a number from 0 up, such as 7, or unset it",
        )
    return int(text)
