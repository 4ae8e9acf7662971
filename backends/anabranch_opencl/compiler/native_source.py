"""Compiles hand-written OpenCL C.

OpenCL has no pointer into the middle of a buffer, so the kernel that is queued takes whole buffers and the parameter
block, as a generated one does, and works out the parameters of the user's entry point.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import pyopencl as cl

import anabranch as ab
from anabranch.spi import NATIVE_CELL_BYTES, Binary, DeclaredParameter, NativeKernel, NativeParameter, ir
from anabranch_opencl.binary import OpenClBinary
from anabranch_opencl.compiler import build, kernel_limits
from anabranch_opencl.compiler.dialect import OpenClC, extension_pragmas
from anabranch_opencl.discovery.devices import OpenClDevice
from anabranch_opencl.error_translation import translating_errors
from anabranch_opencl.pyopencl_internals import BareProgram

WRAPPER = "ab_wrapper"
"""The name of the kernel that calls the user's entry point."""

_Space, _Group = cl.kernel_arg_address_qualifier, cl.kernel_work_group_info
_SPACES: dict[object, str] = {_Space.GLOBAL: "global", _Space.CONSTANT: "constant", _Space.LOCAL: "local"}
_TYPES: dict[str, ir.Type] = {name: type for type, name in OpenClC.types.items() if type is not ir.Type.BOOL}


class _Parameter(NamedTuple):
    """A parameter of the entry point, as the driver describes it."""

    name: str
    type: str
    space: str
    """The address space of a pointer. It is empty for a scalar."""


def type_name(type: ir.Type) -> str:
    """OpenCL's name for the type of a parameter. A bool has no fixed size, so it is passed as a byte."""
    return OpenClC.types[ir.Type.U8 if type is ir.Type.BOOL else type]


def compile_native(kernel: NativeKernel, device: OpenClDevice) -> Binary:
    """The binary of hand-written source. It is built twice: first as it is, to learn what the entry point takes."""
    with translating_errors("inspect the native kernel"):
        entry = _entry_point(kernel, _build(kernel, device, kernel.text, "-cl-kernel-arg-info"))
        spaces = _check_parameters(kernel, [_declared(entry, at) for at in range(entry.num_args)])
        _check_group(kernel, required_group(entry, device))
        local_bytes = kernel_limits.local_bytes(entry, device)
        kernel_limits.check_local_memory(kernel.entry, entry, device, kernel.shared_bytes)
        # OpenCL leaves open what becomes of the local variables of a kernel that another calls. PoCL shares them
        # between groups that run at the same time.
        spliced = _spliced(kernel, spaces) if local_bytes else None
        source = spliced or _wrapped(kernel, spaces)
        program = _build(kernel, device, source)
        if spliced is None and kernel_limits.local_bytes(cl.Kernel(program, WRAPPER), device) < local_bytes:
            raise ab.CompileError(
                f"{kernel.entry} has local variables, so on this driver a macro may not write its heading",
                code="native-signature",
                hint=f"write `kernel void {kernel.entry}(...) {{` out, or take local memory through shared_bytes=",
            )
    return Binary(code=OpenClBinary(build.code_of(program)).pack(), source=source)


def _build(kernel: NativeKernel, device: OpenClDevice, text: str, *extra: str) -> BareProgram:
    heading = [f"{line}\n" for line in extension_pragmas(device.info.target)]
    heading += ["#pragma OPENCL FP_CONTRACT OFF\n"] * (kernel.math == "strict")
    ours = ["-cl-fast-relaxed-math"] * (kernel.math == "fast") + ["-w"] * ("-Werror" not in kernel.options)
    with contextlib.ExitStack() as cleanup:
        options = [_without_spaces(option, cleanup) for option in kernel.options]
        try:
            return build.build_program(device, kernel.abi.name, "".join(heading) + text, [*options, *ours, *extra])
        except ab.CompileError as error:
            raise kernel.build_error(error.note or "") from None


def _without_spaces(option: str, cleanup: contextlib.ExitStack) -> str:
    """The option, with a link in place of a folder whose name has a space.

    Options reach a driver as one string, and some drivers understand no quotes.
    """
    if not option.startswith("-I") or " " not in option:
        return option
    try:
        link = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="anabranch-")), "headers")
        os.symlink(option[2:], link, target_is_directory=True)
    except OSError:
        return f'-I "{option[2:]}"'
    return f"-I{link}"


def kernel_names(program: BareProgram) -> list[str]:
    """The names of a built program's kernels."""
    return [name for name in str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";") if name]


def _entry_point(kernel: NativeKernel, program: BareProgram) -> cl.Kernel:
    names = kernel_names(program) if program.get_info(cl.program_info.NUM_KERNELS) else []
    if kernel.entry not in names:
        raise kernel.missing_entry(names, "declare it `kernel void`" if kernel.entry_location() else None)
    return cl.Kernel(program, kernel.entry)


def _declared(entry: cl.Kernel, position: int) -> _Parameter:
    info = cl.kernel_arg_info
    name, type, space = (entry.get_arg_info(position, x) for x in (info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER))
    return _Parameter(str(name), str(type).strip(), _SPACES.get(space, ""))


def _check_parameters(kernel: NativeKernel, declared: list[_Parameter]) -> list[str]:
    """Refuse an entry point that does not fit the launch, and return the address space of each passed parameter."""
    takes_scratch = bool(declared) and declared[-1].space == "local"
    passed = declared[: len(declared) - takes_scratch]
    if takes_scratch != bool(kernel.shared_bytes) or any(each.space == "local" for each in passed):
        raise ab.CompileError(
            f"{kernel.entry} must have one `local` pointer, as its last parameter, if and only if it has shared_bytes",
            code="native-signature",
            location=kernel.entry_location(),
            note=f"shared_bytes is {kernel.shared_bytes}",
            hint="give the size with ab.Native(source, shared_bytes=...)",
        )
    given: list[NativeParameter | None] = [*kernel.parameters, *[None] * len(passed)]
    kernel.check_signature(list(map(_portable, passed, given)))
    return [each.space for each in passed]


def _portable(declared: _Parameter, given: NativeParameter | None) -> DeclaredParameter:
    """The parameter in the form that the core checks."""
    base = re.sub(r"^(float|double)\d+$", r"\1", declared.type.rstrip("* ").replace("unsigned ", "u"))
    type = _TYPES.get(base)
    if given and given.type is ir.Type.BOOL and not given.is_array and type and type.is_integer:
        type = given.type  # Any integer will do, since the wrapper converts it.
    return DeclaredParameter(f"{declared.space} {declared.type} {declared.name}".strip(), type, bool(declared.space))


def required_group(entry: cl.Kernel, device: OpenClDevice) -> tuple[int, ...]:
    """The group that `reqd_work_group_size` asks for, on three axes with x last, or else an empty tuple."""
    sizes = tuple(entry.get_work_group_info(_Group.COMPILE_WORK_GROUP_SIZE, device.handle))
    return sizes[::-1] if any(sizes) else ()


def _check_group(kernel: NativeKernel, required: tuple[int, ...]) -> None:
    """Refuse a launch whose group is not the one that the source requires."""
    group = kernel.abi.group or required[-kernel.abi.ndim :]
    if required and (1, 1, *group)[-3:] != required:
        raise ab.UnsupportedError(
            f"{kernel.entry} requires groups of {required}, with x last, but the launch's are {group}",
            code="opencl-launch-size",
            location=kernel.entry_location(),
        )


def _block_type(kernel: NativeKernel) -> str:
    """The declaration of the parameter block's struct."""
    members = []
    for at, (_, type, is_array) in enumerate(kernel.parameters):
        stored = ir.Type.I64 if is_array else type
        members.append(f"{type_name(stored)} ab_{at}[{NATIVE_CELL_BYTES // stored.nbytes}];")
    return f"typedef struct {{ {' '.join(members) or f'char ab_0[{NATIVE_CELL_BYTES}];'} }} ab_Block;\n"


def _own_parameters(kernel: NativeKernel, spaces: Sequence[str]) -> str:
    """The parameter list of the kernel that is queued."""
    buffers = [f"{space} char *ab_buffer{at}" for at, space in enumerate(spaces) if space]
    return ", ".join([*buffers, "const ab_Block ab_block", *["local float16 *ab_scratch"] * bool(kernel.shared_bytes)])


def _values(kernel: NativeKernel, spaces: Sequence[str]) -> list[str]:
    """The expression that gives each of the entry point's parameters from those of the kernel that is queued."""
    values = [
        f"({space} void *)(ab_buffer{at} + ab_block.ab_{at}[0])" if space else f"ab_block.ab_{at}[0]"
        for at, space in enumerate(spaces)
    ]
    return values + ["(local void *)ab_scratch"] * bool(kernel.shared_bytes)


def _wrapped(kernel: NativeKernel, spaces: Sequence[str]) -> str:
    """The source, and a kernel that calls its entry point."""
    call = f"{kernel.entry}({', '.join(_values(kernel, spaces))});"
    wrapper = f"kernel void {WRAPPER}({_own_parameters(kernel, spaces)})\n{{\n    {call}\n}}\n"
    return f'{_block_type(kernel)}{kernel.text}\n#line 1 "<wrapper>"\n{wrapper}'


def _spliced(kernel: NativeKernel, spaces: Sequence[str]) -> str | None:
    """The source, with the entry point's parameters made into its first variables. None if it cannot be found."""
    text, values, is_defined = kernel.text, _values(kernel, spaces), False
    nested = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*"
    attributes = rf"(?:__attribute__\s*\({nested}\)\s*)*"
    heading = rf"\bvoid\s+{attributes}{re.escape(kernel.entry)}\s*\(({nested})\)\s*{attributes}([{{;])"
    for found in reversed(list(re.finditer(heading, kernel.bare_text()))):
        # The preprocessor splits the list, since macros and conditions in it may add parameters.
        listed = re.sub(r"(\w+)\s*\[\w*\]", r"*\1", found[1])
        binding = f" AB_BIND(({listed}))" if found[2] == "{" and values else ""
        lost_lines = "\n" * (text.count("\n", *found.span(1)) - binding.count("\n"))
        is_defined |= found[2] == "{"
        rest = text[found.end(1) : found.end()] + binding + lost_lines + text[found.end() :]
        text = text[: found.start(1)] + _own_parameters(kernel, spaces) + rest
    names = ", ".join(f"ab_p{at}" for at in range(len(values)))
    bindings = " ".join(f"ab_p{at} = {value};" for at, value in enumerate(values))
    macros = f"#define AB_SPLIT({names}) {bindings}\n#define AB_BIND(list) AB_SPLIT list\n"
    return _block_type(kernel) + macros + text if is_defined else None
