"""From IR to WGSL. Nothing here needs wgpu."""

from __future__ import annotations

import anabranch as ab
from anabranch.spi import Target, codegen, ir
from anabranch_webgpu import targets
from anabranch_webgpu.shaders import Shader
from anabranch_webgpu.wgsl.dialect import Wgsl


def write_shader(kernel: ir.Kernel, target: Target) -> Shader:
    dialect = Wgsl(kernel, target)
    text = codegen.print_c(dialect)
    memory = dialect.memory
    shader = Shader(text, memory.slots, bytes(memory.tables), dialect.saved_bytes, dialect.pauses is not None)
    needed, most = len(shader.slots) + bool(shader.tables) + bool(shader.saved_bytes), targets.most_buffers(target)
    if needed > most:
        raise ab.UnsupportedError(
            f"the kernel {kernel.name} needs {needed} buffers, and this device gives a kernel {most}",
            code="too-many-buffers",
            note="each allocation among the arguments takes one, and so may checks, constant tables and long loops",
            hint="pass views of one array, which share a buffer, or split the kernel",
        )
    return shader
