"""The `sim` backend: it interprets kernels as a hostile GPU would run them, and reports what they do wrong."""

from anabranch import spi
from anabranch_sim.backend import SimBackend

__all__ = ["SimBackend", "anabranch_backends"]


@spi.hookimpl
def anabranch_backends() -> list[spi.Backend]:
    return [SimBackend()]
