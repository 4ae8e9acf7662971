"""Compiles IR to OpenCL C, and builds source or a binary with a device's own driver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import pyopencl as cl

import anabranch as ab
from anabranch.spi import Binary, codegen, ir, offset_folding_pass
from anabranch_opencl import pyopencl_internals
from anabranch_opencl.binary import OpenClBinary
from anabranch_opencl.compiler.dialect import OpenClC
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.error_translation import translating_errors
from anabranch_opencl.pyopencl_internals import BareProgram

_CPU_PRIVATE_BYTES = 1 << 20


def compile_kernel(kernel: ir.Kernel, device: OpenClDevice) -> Binary:
    """The binary of a prepared kernel.

    On a CPU, its quick version and its checked one are two programs, and the host chooses for each launch.
    """
    versions = codegen.split_versions(kernel) if device.is_cpu else None
    source = _source_of(kernel if versions is None else versions.quick, device)
    code = code_of(build_program(device, kernel.name, source))
    if versions is None:
        return Binary(code=OpenClBinary(code).pack(), source=source)
    checked = _source_of(versions.checked, device)
    both = f"#ifndef EVERY_CHECK\n{source}\n#else\n{checked}\n#endif\n"
    return Binary(code=OpenClBinary(code, versions.test.text, checked).pack(), source=both)


def _source_of(kernel: ir.Kernel, device: OpenClDevice) -> str:
    if device.is_cpu:
        _check_stack(kernel)
    folding, offsets = offset_folding_pass(kernel)
    folded = codegen.run_passes(kernel, device.info.target, [folding])
    return codegen.print_c(OpenClC(folded, device.info.target, None if folded is kernel else offsets))


def code_of(program: BareProgram) -> bytes:
    """The device's own binary of a built program."""
    with translating_errors("read the compiled program"):
        (code,) = cast("Sequence[bytes]", program.get_info(cl.program_info.BINARIES))
    return bytes(code)


def _check_stack(kernel: ir.Kernel) -> None:
    """Refuse a group whose private arrays would overflow one thread's stack, on which a CPU's driver keeps them all."""
    each = sum(memory.nbytes for memory in kernel.memories if memory.space is ir.Space.PRIVATE)
    total = each * math.prod(kernel.group or ())
    if total > _CPU_PRIVATE_BYTES:
        raise ab.UnsupportedError(
            f"a group of {kernel.name!r} has {total:,} bytes of private arrays, and may have {_CPU_PRIVATE_BYTES:,}",
            code="opencl-launch-size",
            hint="use a smaller group, or smaller arrays",
        )


def build_program(device: OpenClDevice, name: str, code: str | bytes, given: Sequence[str] = ("-w",)) -> BareProgram:
    """Build source text or a binary, with the `given` options and those that every kernel needs."""
    options = [*given] if any(each.startswith("-cl-std") for each in given) else ["-cl-std=CL1.2", *given]
    if device.handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    context, program = device.context, None
    try:
        program = BareProgram(context, code) if isinstance(code, str) else BareProgram(context, [device.handle], [code])
        pyopencl_internals.build(program, options, device.handle)
    except cl.Error as error:
        log = "" if program is None else str(program.get_build_info(device.handle, cl.program_build_info.LOG))
        raise build_error(name, f"{error}\n{log}".strip()) from None
    return program


def build_error(name: str, log: str) -> ab.CompileError:
    """The error for a kernel that the driver refused."""
    return ab.CompileError(f"the OpenCL driver could not build {name!r}", code="opencl-refused", note=log)
