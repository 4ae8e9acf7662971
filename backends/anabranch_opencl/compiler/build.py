"""On a CPU, a kernel's quick body and its fully checked one are two programs, and the host chooses for each launch."""

from __future__ import annotations

import functools
import json

from anabranch.spi import Binary, codegen, ir
from anabranch_opencl.discovery.devices import Device
from anabranch_opencl.driver import programs
from anabranch_opencl.driver.programs import Program

_HEADING = b"anabranch: two versions\n"
"""It is followed by a line of JSON with the test and the checked source, and then by the quick program's binary."""


def compile_versions(kernel: ir.Kernel, device: Device) -> Binary:
    versions = codegen.split_versions(kernel) if device.is_cpu else None
    if versions is None:
        return programs.compile_kernel(kernel, device)
    quick, checked = programs.compile_kernel(versions.quick, device), programs.source_of(versions.checked, device)
    code = _HEADING + json.dumps([versions.test.text, checked]).encode() + b"\n" + quick.code
    return Binary(code=code, source=f"#ifndef EVERY_CHECK\n{quick.source}\n#else\n{checked}\n#endif\n")


def load(device: Device, binary: Binary, abi: ir.Abi) -> Program | TwoPrograms:
    if not binary.code.startswith(_HEADING):
        return _program(device, binary.code, abi)
    _, description, code = binary.code.split(b"\n", 2)
    test, checked = json.loads(description)
    return TwoPrograms(device, abi, codegen.LaunchTest(test), _program(device, code, abi), checked)


def _program(device: Device, code: str | bytes, abi: ir.Abi) -> Program:
    return Program(device, programs.build(device, abi.name, code), codegen.entry_name(abi), abi)


class TwoPrograms:
    """Few launches need the checked one, so it is built by the first that does."""

    def __init__(self, device: Device, abi: ir.Abi, test: codegen.LaunchTest, quick: Program, checked: str) -> None:
        self._passes = test.passes
        self._quick = quick
        self._checked = functools.cache(lambda: _program(device, checked, abi))

    def choose(self, params: bytes) -> Program:
        return self._quick if self._passes(params) else self._checked()

    def unload(self) -> None:
        self._quick.unload()
        self._checked.cache_clear()
