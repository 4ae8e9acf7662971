"""The `sim` backend: it interprets kernels as a hostile GPU would run them, and reports what they do wrong."""

from anabranch.spi import Backend, hookimpl
from anabranch_sim.backend import SimBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [SimBackend()]
