"""Compiles IR to CUDA C, and CUDA C to a cubin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cupy.cuda import nvrtc

import anabranch as ab
from anabranch.spi import Binary, Target, ir
from anabranch_cuda.compiler.entries import print_entries
from anabranch_cuda.discovery import requirements, targets

_FAST = ("--ftz=true", "--prec-div=false", "--prec-sqrt=false")
"""The options for fast maths, in place of --use_fast_math, whose powf gives NaN for every negative base."""
_FIRST_STACK_BYTES = 1024
"""The stack that a thread starts with."""


class BuildResult(NamedTuple):
    """The result of one run of NVRTC.

    `code` is None if the build failed. `symbols` are the linker's names for the expressions that were asked for.
    """

    code: bytes | None
    log: str
    symbols: Sequence[str] = ()


def compile_kernel(kernel: ir.Kernel, target: Target) -> Binary:
    """The binary of a prepared kernel."""
    source, compiled = print_entries(kernel, target)
    # What may be fused is written as fma, so that the compiler has no choices to make.
    options = ["--fmad=false", *(_FAST if kernel.math == "fast" else ())]
    # Without the declarations of textures and of the device's runtime, which generated code never uses, it is quicker.
    built = build(source, target, options + ["--minimal"] * (nvrtc.getVersion() >= (12, 4)))
    if built.code is None:
        raise ab.CompileError(f"NVRTC could not build {kernel.name!r}", code="cuda-refused", note=built.log)
    compiled = compiled._replace(code=built.code, private_bytes=_private_bytes(kernel))
    return Binary(code=compiled.pack(), source=source)


def build(
    source: str,
    target: Target,
    options: Sequence[str],
    expressions: Sequence[str] = (),
    headers: Mapping[bytes, bytes] = {},
) -> BuildResult:
    """Run NVRTC on source, with `headers` as texts by name, and find the linker's names for `expressions`."""
    if not targets.can_compile(target):
        raise targets.too_old_error(target)
    program = nvrtc.createProgram(source, "kernel.cu", list(headers.values()), list(headers))
    try:
        for expression in expressions:
            nvrtc.addNameExpression(program, expression)
        nvrtc.compileProgram(program, [f"--gpu-architecture={target.arch}", *requirements.no_cache_options(), *options])
        code = nvrtc.getCUBIN(program) if target.arch.startswith("sm_") else nvrtc.getPTX(program)
        symbols = [nvrtc.getLoweredName(program, expression) for expression in expressions]
        return BuildResult(code + b"\0", _log(program), symbols)  # CuPy drops the last byte of both.
    except nvrtc.NVRTCError as error:
        return BuildResult(None, _log(program) or str(error))
    finally:
        nvrtc.destroyProgram(program)


def _private_bytes(kernel: ir.Kernel) -> int:
    """The size of an item's private arrays, or zero if they need no larger stack."""
    nbytes = sum(memory.nbytes for memory in kernel.memories if memory.space is ir.Space.PRIVATE)
    return nbytes if nbytes > _FIRST_STACK_BYTES else 0


def _log(program: int) -> str:
    try:
        return str(nvrtc.getProgramLog(program)).strip("\0 \n")
    except UnicodeDecodeError as error:  # It may cut a quoted line in the middle of a character.
        return bytes(error.object).decode(errors="replace").strip("\0 \n")
