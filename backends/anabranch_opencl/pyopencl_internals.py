"""The private parts of PyOpenCL that the backend uses, and why. The lowest version that we allow has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import pyopencl as cl
from pyopencl._cl import _Program

BareProgram: TypeAlias = _Program
"""OpenCL's own program object.

The public `Program` keeps a second cache, adds options from the environment, and warns of any build log.
"""

set_bytes_argument: Callable[[cl.Kernel, int, bytes], None] = cl.Kernel._set_arg_buf  # type: ignore[attr-defined]
"""Sets a kernel's argument to bytes. The public `set_arg` tries other types first, and takes 70 times as long."""


def build(program: BareProgram, options: Sequence[str], device: cl.Device) -> None:
    """Build a program for one device, with exactly these options."""
    program._build(" ".join(options).encode(), [device])
