"""Compiles IR to a `Shader`."""

from __future__ import annotations

import anabranch as ab
from anabranch.spi import Target, codegen, ir
from anabranch_webgpu.binary import Shader
from anabranch_webgpu.compiler.dialect import Wgsl
from anabranch_webgpu.discovery import targets


def write_shader(kernel: ir.Kernel, target: Target) -> Shader:
    """The shader of a prepared kernel. Raises `UnsupportedError` if it needs more bindings than the target has."""
    dialect = Wgsl(kernel, target)
    text = codegen.print_c(dialect)
    memory = dialect.memory
    has_loops = any(isinstance(statement, ir.Loop) for statement in dialect.kernel.body.walk())
    pauses = dialect.pauses is not None
    shader = Shader(text, memory.slots, bytes(memory.tables), dialect.saved_bytes, pauses, memory.packed, has_loops)
    needed, most = len(shader.slots) + bool(shader.tables) + bool(shader.saved_bytes), targets.most_buffers(target)
    if needed > most:
        raise ab.UnsupportedError(
            f"the kernel {kernel.name} needs {needed} buffers, and this device gives a kernel {most}",
            code="too-many-buffers",
            note="each array that has atomics or is passed as two dtypes needs one of its own, and so may checks, "
            "constant tables and long loops",
            hint="pass views of one array, which share a buffer, or split the kernel",
        )
    return shader
