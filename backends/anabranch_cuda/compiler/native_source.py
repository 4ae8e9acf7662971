"""Compiles hand-written CUDA C++, and reads its entry point's signature out of the compiler."""

from __future__ import annotations

import contextlib
import re

from anabranch.spi import Binary, DeclaredParameter, NativeKernel, Target, ir
from anabranch_cuda.binary import CudaBinary, Entry
from anabranch_cuda.compiler.build import build
from anabranch_cuda.compiler.dialect import CudaC

_TYPES = (*CudaC.types.items(), (ir.Type.I8, "char"))
_POINTER, _KIND = 100_000_000, 1_000_000
"""A parameter's code is the first if it is a pointer, plus the second times its place in `_TYPES`, plus its size."""
_KINDS = "\n".join(
    f"template <> struct ab_kind<{name}> {{ enum {{ ab_value = {place} * {_KIND} }}; }};"
    for place, (_, name) in enumerate(_TYPES, 1)
)
_PROBE = f"""
#line 1 "anabranch-signature"
template <typename ab_T> struct ab_kind {{ enum {{ ab_value = 0 }}; }};
{_KINDS}
template <> struct ab_kind<long> : ab_kind<long long> {{}};
template <> struct ab_kind<unsigned long> : ab_kind<unsigned long long> {{}};
template <typename ab_T> struct ab_kind<const ab_T> : ab_kind<ab_T> {{}};
template <typename ab_T> struct ab_kind<volatile ab_T> : ab_kind<ab_T> {{}};
template <typename ab_T> struct ab_kind<const volatile ab_T> : ab_kind<ab_T> {{}};
template <typename ab_T> struct ab_code {{ enum {{ ab_value = ab_kind<ab_T>::ab_value + sizeof(ab_T) }}; }};
template <typename ab_T> struct ab_code<ab_T *> {{ enum {{ ab_value = ab_kind<ab_T>::ab_value + {_POINTER} }}; }};
template <typename ab_T> struct ab_code<ab_T *__restrict__> : ab_code<ab_T *> {{}};
template <int... ab_N> struct ab_codes {{}};
template <typename ab_T> struct ab_signature;
template <typename... ab_T> struct ab_signature<void(ab_T...)> {{
    typedef ab_codes<ab_code<ab_T>::ab_value...> ab_type;
}};
template <typename ab_T> __global__ void ab_probe() {{}}
"""
"""An instance of `ab_probe` has a signature's codes in its linker name. The prefix keeps the user's macros away."""

_STDINT = "#pragma once\n" + "".join(
    f"typedef {name} {type.value}_t;\n" for type, name in CudaC.types.items() if type.is_integer
)
_MATH = "#pragma once\n#define INFINITY __int_as_float(0x7f800000)\n#define NAN __int_as_float(0x7fc00000)\n"
_MATH += "#define M_PI 3.14159265358979323846\n"
_HEADERS = {b"stdint.h": _STDINT.encode(), b"math.h": _MATH.encode()}
"""NVRTC has no C library. The maths functions themselves are built in."""
_MATH_OPTIONS = {"default": (), "strict": ("--fmad=false",), "fast": ("--use_fast_math",)}


def compile_native(kernel: NativeKernel, target: Target) -> Binary:
    """The binary of hand-written source, whose entry point has been checked against the launch's arguments."""
    probe = f"ab_probe<ab_signature<decltype({kernel.entry})>::ab_type>"
    # NVRTC warns of an option that is given twice, or refuses it.
    given = {option.lstrip("-").partition("=")[0] for option in kernel.options}
    defaults = [option for option in _MATH_OPTIONS[kernel.math] if option[2:].partition("=")[0] not in given]
    options = [*defaults, *kernel.options, *_toolkit_includes(kernel.text)]
    built = build(kernel.text + _PROBE, target, options, [kernel.entry, probe], _HEADERS)
    if built.code is None:
        alone = build(kernel.text, target, options, headers=_HEADERS)
        if alone.code is None:
            raise kernel.build_error(alone.log)
        hint = "name one __global__ function, which is not overloaded, with ab.Native(source, entry=...)"
        raise kernel.missing_entry(_kernels_in(alone.code), hint)
    symbol, codes = built.symbols
    declared = [_declared(int(code)) for code in re.findall(r"Li(\d+)E", codes)]
    kernel.check_signature(declared)
    return Binary(code=CudaBinary(built.code, [Entry(symbol)]).pack(), source=kernel.text)


def _kernels_in(cubin: bytes) -> list[str]:
    """The names of a cubin's kernels, found by their sections of parameters. A name in a namespace is left mangled."""
    names = []
    for symbol in dict.fromkeys(re.findall(r"\.nv\.constant0\.(\w+)", cubin.decode("ascii", "replace"), re.ASCII)):
        mangled = re.match(r"_Z(\d+)(.*)", symbol)
        names.append(mangled[2][: int(mangled[1])] if mangled else symbol)
    return names


def _declared(code: int) -> DeclaredParameter:
    """The parameter that one of the probe's codes describes."""
    is_pointer, (place, nbytes) = code >= _POINTER, divmod(code % _POINTER, _KIND)
    if place:
        type, name = _TYPES[place - 1]
        return DeclaredParameter(name + " *" * is_pointer, type, is_pointer)
    if is_pointer:
        return DeclaredParameter("a pointer", None, True)
    # An enum or a small struct may take an integer of its size. A larger one would run on into the next parameter.
    integer = next((type for type, _ in _TYPES if type.is_integer and type.nbytes == nbytes), None)
    return DeclaredParameter(f"a type of {nbytes} bytes", integer or ir.Type.I8, False)


def _toolkit_includes(text: str) -> list[str]:
    """The folders of headers such as cuda_fp16.h, if they are installed and may be wanted."""
    folders = []
    if re.search(r"#\s*include\s*<", text):
        with contextlib.suppress(ImportError):
            from cuda.pathfinder import find_nvidia_header_directory

            for library in ("cudart", "cccl"):
                with contextlib.suppress(RuntimeError, ValueError):
                    folders.append(find_nvidia_header_directory(library))
    return [f"--include-path={folder}" for folder in folders if folder]
