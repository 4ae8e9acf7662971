"""Builds CUDA C for the host, with g++."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

from cupy_stand_in import state

_HERE = Path(__file__).parent
_QUICK = "-O0 -w -shared -fPIC -nostdlib -pipe -std=c++17 -fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables"
_STRICT = "-fsanitize=signed-integer-overflow,shift-exponent,integer-divide-by-zero,alignment,bounds"
"""What is undefined in C++ and would go unnoticed on the host. It traps, which is a violation."""
_APART = "-fno-gnu-unique"
"""Without it, all libraries share the static variables of templates and inline functions of one name."""


def path_for(content, suffix):
    return state.FOLDER / (hashlib.sha256(content).hexdigest()[:32] + suffix)


def write_whole(path, text):
    _private(path).write_text(text)
    _private(path).replace(path)


def _private(path):
    return path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")


def _library(text, options, mode=ctypes.RTLD_LOCAL):
    path = path_for((text + repr(options)).encode(), ".so")
    if not path.exists():
        command = ["g++", "-x", "c++", "-", "-o", _private(path), f"-I{_HERE}", *options]
        built = subprocess.run(command, input=text, capture_output=True, text=True)
        state.require(built.returncode == 0, f"g++ could not build:\n{built.stderr}")
        _private(path).replace(path)
    return ctypes.CDLL(str(path), mode)


@functools.cache
def machine():
    text = (_HERE / "machine.cpp").read_text()
    library = _library(text, ["-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-Wl,--no-as-needed"], ctypes.RTLD_GLOBAL)
    library.run_grid.restype = ctypes.c_char_p
    return library


def build(made):
    """A library in which kernel k has `run_k(void **arguments)` and `describe_k(int *sizes)`."""
    source = made["source"].partition('#line 1 "anabranch-signature"')[0]
    source = re.sub(r"#\s*include\s*<math\.h>", "", source)
    source = re.sub(r"(#define \w+\(.*?\) )?extern __shared__ (?:__align__\(\d+\) )?(.+?) (\w+)\[\]", _dynamic, source)
    source = re.sub(r'asm\("cvt\.\S*?(f\d+\.f\d+) [^(]*\((\w+)\)[^(]*\((\w+)\)\)', _converted, source)
    source = re.sub(r'asm\("cvt\.rzi\.[su]\d+\.f\d+ [^(]*\((\w+)\)[^(]*\((\w+)\)\)', r"host::clamp(\1, \2)", source)
    lines = ['#include "device.h"', source]
    for number, (name, *_) in enumerate(made["kernels"].values()):
        if not name.startswith("ab_probe<"):
            lines.append(f'extern "C" void run_{number}(void **arguments) {{ host::run({name}, arguments); }}')
            lines.append(f'extern "C" int describe_{number}(int *sizes) {{ return host::describe({name}, sizes); }}')
    passed_on = [option for option in made["options"] if option.startswith(("-D", "-U", "-I"))]
    machine()
    options = [*_QUICK.split(), _STRICT, "-fsanitize-undefined-trap-on-error", _APART, *passed_on]
    return _library("\n".join(lines), options)


def _converted(match):
    """An instruction of PTX that converts to or from float16, as the host's own conversion."""
    forms = {"f32.f16": "{} = host::cast<_Float16>({})", "f16.f32": "{} = host::cast<unsigned short>((_Float16){})"}
    return forms[match[1]].format(match[2], match[3])


def _dynamic(match):
    return f"{match[1] or ''}static host::Dynamic<{match[2]}> {match[3]}"
