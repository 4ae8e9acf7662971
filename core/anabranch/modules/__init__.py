"""Registries of kernels, and the files that they are shipped in. Only what is used gets imported."""

import copyreg
from typing import Any

from anabranch.kernels import Kernel


def _reduce(kernel: Kernel) -> tuple[Any, ...]:
    from anabranch.modules import pickling

    return pickling.restore, (pickling.flatten(kernel),)


# Kernels lie a layer below module files, so they cannot do this in a `__reduce__`.
copyreg.pickle(Kernel, _reduce)
