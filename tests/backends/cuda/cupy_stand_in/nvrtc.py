"""The real `cupy.cuda.nvrtc`, watched: it notes what each cubin was made from, and checks generated code."""

import json
import os
import re
import zlib

from cupy_backends.cuda.libs import nvrtc as _real

from cupy_stand_in import host as _host
from cupy_stand_in import state as _state

NVRTCError, getVersion, getSupportedArchs = _real.NVRTCError, _real.getVersion, _real.getSupportedArchs
getLoweredName, getPTX = _real.getLoweredName, _real.getPTX
_ALSO_FOR = os.environ.get("CUPY_STAND_IN_ALSO_FOR", "").split()
"""More architectures for which generated code must compile with no warning."""
_ONE_IN = 1 if os.environ.get("CUPY_STAND_IN_ALL") else 4
"""The share of kernels that are compiled for those too. It takes as long as the first compilation."""
_REPORT = re.compile(r"^(ptxas info|ptxas +\.|\s+\d+ bytes stack frame).*\n?", re.MULTILINE)
_programs = {}


def createProgram(src, name, headers, include_names):
    program = _real.createProgram(src, name, headers, include_names)
    _programs[program] = {"source": src, "expressions": []}
    return program


def destroyProgram(prog):
    del _programs[prog]
    _real.destroyProgram(prog)


def addNameExpression(prog, name):
    _programs[prog]["expressions"].append(name)
    _real.addNameExpression(prog, name)


def compileProgram(prog, options):
    source = _programs[prog]["source"]
    _programs[prog]["options"] = list(options)
    _real.compileProgram(prog, [*options, "--ptxas-options=-v"])
    if "long long first_x" in source:
        _require_silence(getProgramLog(prog), source)
        for arch in _ALSO_FOR if zlib.crc32(source.encode()) % _ONE_IN == 0 else ():
            _compile_also(source, [re.sub(r"sm_\d+", arch, option) for option in options])
        with (_state.FOLDER / "compiled").open("a") as file:
            print(re.search(r"ab_\w*kernel", source)[0], file=file)


def getProgramLog(prog):
    return _REPORT.sub("", _real.getProgramLog(prog))


def getCUBIN(prog):
    """What ptxas reported of each kernel is what the driver would know of it."""
    cubin, made = _real.getCUBIN(prog), _programs[prog]
    names = {_real.getLoweredName(prog, name): name for name in made["expressions"]}
    kernels = {}
    for report in _real.getProgramLog(prog).split("Compiling entry function '")[1:]:
        symbol, shared = report.partition("'")[0], re.search(r"(\d+) bytes smem", report)
        if symbol in names or not symbol.startswith("_Z"):
            registers = int(re.search(r"Used (\d+) registers", report)[1])
            stack = int(re.search(r"(\d+) bytes stack frame", report)[1])
            kernels[symbol] = names.get(symbol, symbol), registers, int(shared[1]) if shared else 0, stack
    arch = int(re.search(r"sm_(\d+)", " ".join(made["options"]))[1])
    _host.write_whole(_host.path_for(cubin + b"\0", ".json"), json.dumps({**made, "arch": arch, "kernels": kernels}))
    return cubin


def _compile_also(source, options):
    program = _real.createProgram(source, "kernel.cu", [], [])
    try:
        _real.compileProgram(program, options)
    finally:
        log = _real.getProgramLog(program)
        _real.destroyProgram(program)
        _require_silence(log, source)


def _require_silence(log, source):
    _state.require(not log.strip("\0 \n"), f"NVRTC warned of generated code:\n{log}\n{source}")
