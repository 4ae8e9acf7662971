"""The values that `record.py` pickles, and the modules that it exports. Only the release itself runs this.

Every kernel is launched as `kernel.cover(8)(x, out)`, on eight int32 and eight float32 elements.
"""

import enum
import functools
import importlib
import math
import types
from importlib.metadata import entry_points
from typing import NamedTuple
from unittest import mock

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch.spi import codegen, ir

DTYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64")
TARGETS = {"cpu": "cpu", "sim": "sim", "opencl": "opencl", "webgpu": "webgpu", "cuda": "cuda:sm_90"}

GAIN = 2.5
TABLE = np.array([[1, 2, 3], [4, 5, 6]], np.int32)
WEIGHTS = (0.5, np.float32(0.25), 2)
SETTINGS = types.SimpleNamespace(offset=3, dtype=np.dtype("float32"), huge=1 << 70, top=math.inf, part=slice(0, 2))
SYMBOLS = tuple(
    value
    for value in importlib.import_module("anabranch.modules.symbols").BY_NAME.values()
    if not isinstance(value, type) or value.__module__ == "builtins" or value.__name__ in DTYPES
)
"""All that a module file may name, less the NumPy types that depend on the platform."""


class Mode(enum.Enum):
    ADD = 1
    SUBTRACT = 2


class Pair(NamedTuple):
    left: float
    right: float = 1.0

    def __add__(self, other):
        return Pair(self.left + other.left, self.right + other.right)

    def product(self):
        return self.left * self.right

    @property
    def gap(self):
        return self.left - self.right


def scaled(value, factor=2, *, shift=0):
    return value * factor + shift


tripled = functools.partial(scaled, factor=3)
UNIT = Pair(2.0, 3.0)
unit_product = UNIT.product


@ab.kernel
def plain(x, out):
    """Doubles each element."""
    i = ab.index()
    out[i] = 2 * x[i]


@ab.kernel(math="strict")
def with_helpers(x, out):
    i = ab.index()
    pair = Pair(float(x[i])) + UNIT
    out[i] = scaled(x[i], shift=1) + tripled(i) + pair.product() + pair.gap + unit_product() + math.floor(x[i] / 2)


@ab.kernel(checked=False)
def with_constants(x: ab.In[ab.int32], out: ab.Array[ab.float32], bias: ab.float32 = 0.5, mode: ab.Const = Mode.ADD):
    i = ab.index()
    total = SETTINGS.dtype.type(GAIN * x[i] + TABLE[i % 2, i % 3] + SETTINGS.offset + (SETTINGS.huge >> 68))
    for weight in WEIGHTS[SETTINGS.part]:
        total += weight
    out[i] = min(total + bias if mode == Mode.ADD else total - bias, 1000 if SETTINGS.top > 0 else 0)


@ab.kernel
def with_symbols(x, out):
    out[ab.index()] = len(SYMBOLS)


@ab.kernel(group=4)
def with_groups(x, out):
    i, t = ab.index(), ab.local_index()
    tile = ab.shared(4, ab.int32)
    tile[t] = x[i]
    ab.barrier()
    out[i] = tile[3 - t] + ab.group_sum(x[i]) + ab.int32(ab.random.bits(7, i) % 16)


@ab.kernel(tune=[{"group": 2, "STEP": 1}, {"group": 4, "STEP": 2}])
def tuned(x, out, STEP: ab.Const[int]):
    out[ab.index()] = x[ab.index()] * STEP // STEP + 1


OPENCL = "kernel void shift(global const int *x, global float *y) { y[get_global_id(0)] = x[get_global_id(0)] + BY; }"
CUDA = "__global__ void with_native(const int *x, float *y) { y[threadIdx.x] = x[threadIdx.x] + 200; }"
NATIVE = ab.Native(OPENCL, entry="shift", options=["-DBY=100"])


@ab.kernel(group=8, native={"opencl": NATIVE, "cuda": CUDA})
def with_native(x: ab.In[ab.int32], out: ab.Array[ab.float32]):
    """Each variant adds another number, so the result shows which of them ran."""
    out[ab.index()] = x[ab.index()]


@ab.kernel
def faulting(x, out):
    i = ab.index()
    out[i] = x[i + 1]


def closed_over(step):
    @ab.kernel
    def add_all(x, out):
        ab.atomic_add(out, 0, step * x[ab.index()])

    return add_all


KERNELS = {
    **{each.__name__: each for each in (plain, with_helpers, with_constants, with_symbols, with_groups)},
    **{each.__name__: each for each in (tuned, with_native, faulting)},
    "closure": closed_over(3),
    "from_source": ab.kernel_from_source("def negate(x, out):\n    out[ab.index()] = -x[ab.index()] - 1\n"),
}


def module_of(*names):
    module = ab.Module("samples")
    for name in names:
        module.add(KERNELS[name], name)
    return module


def with_imports():
    module, inner = module_of("plain"), ab.Module("inner")
    inner.add(tuned)
    module.import_module(inner)
    module.import_module(ab.system_library)
    return module


def export_modules(folder):
    module_of(*KERNELS).export(folder / "source.abm")
    with_imports().export(folder / "imports.abm")
    arguments = np.zeros(8, np.int32), np.zeros(8, np.float32)
    for backend, target in TARGETS.items():
        kernels = (plain, with_native) if backend == "cuda" else (plain,)
        compiled = [each.cover(8).compile(*arguments, target=target) for each in kernels]
        module_of("plain", "with_native").export(folder / f"{backend}.abm", compiled=compiled)


def arrays():
    cube = ab.arange(24, dtype=ab.int32).reshape(2, 3, 4)
    views = {"transposed": cube.T, "strided": cube[:, ::-2, 1:], "0-d": cube[1, 2, 3], "empty": cube[:0]}
    return {
        **{f"array of {dtype}": ab.asarray(np.array([0, 1, 100]).astype(dtype)) for dtype in DTYPES},
        **{f"array, {name}": view for name, view in views.items()},
        "array on sim": ab.ones(2, ab.float32, device="sim"),
    }


def raised(function, *args):
    try:
        function(*args)
    except ab.Error as error:
        return error
    raise AssertionError(f"{function} raised nothing")


def errors():
    place = spi.Location("program.py", 3, 4, 9, "    wrong = 1")
    details = {"code": "custom", "location": place, "note": "a note", "hint": "a hint", "related": [("here", place)]}
    kinds = [kind for kind in map(ab.__dict__.get, ab.__all__) if isinstance(kind, type) and issubclass(kind, ab.Error)]
    noted = ab.UnsupportedError.also(TypeError)("wrong", **details)
    noted.add_note("added later")
    refused = ab.kernel_from_source("def refused(x):\n    x[0] = [1]\n")
    return {
        **{kind.__name__: kind("wrong", **details) for kind in kinds},
        "error with a builtin base and a note": noted,
        "error of a fault": raised(faulting[8], np.zeros(8, np.int32), np.zeros(8, np.float32)),
        "error of a refused kernel": raised(refused[1], np.zeros(1)),
        "error of a launch": raised(plain[1]),
        "error of a missing name": raised(module_of("plain").__getitem__, "plane"),
        "error of a missing file": raised(ab.load_module, "absent.abm"),
        "MalformedKernelError": ir.MalformedKernelError("wrong"),
    }


def ir_kernel():
    """It has each kind of statement that a backend may be given."""
    b = ir.KernelBuilder("sample", 1, group=(4,), index_type=ir.Type.I32)
    data, limit = b.buffer("data", ir.Type.I32), b.field("limit", ir.Type.I32, (0, 100))
    cells = b.allocate(ir.Space.SHARED, ir.Type.I32, 4, "cells")
    b.check(b.lt(b.index[0], limit), ir.Site("index", "{0} is too large", spi.Location("program.py", 3)), [b.index[0]])
    b.store(cells, b.local_index[0], b.load(data, b.index[0]))
    b.emit(ir.Barrier())
    (total,) = b.for_(0, 4, lambda k, total: [b.add(total, b.load(cells, k))], [ir.Const(0, ir.Type.I32)])
    (total,) = b.while_(lambda total: b.lt(limit, total), lambda total: [b.shr(total, 1)], [total])
    b.if_(b.lt(0, total), lambda: [b.atomic("add", data, 0, total)][:0])
    return b.finish()


def spi_records():
    (backend,) = entry_points(group="anabranch")["sim"].load().anabranch_backends()
    place, kernel = spi.Location("program.py", 3, line="wrong = 1"), ir_kernel()
    origin = spi.Origin(1, "MainThread", place)
    work = spi.WorkQueued(1, "launch", "plain", "cpu:0", 1, 2, 0.5, origin, (0,), grid=(8,))
    parameter = spi.NativeParameter("x", ir.Type.F32, True)
    records = [
        *(backend.devices()[0], backend.devices()[0].target, ab.device("sim").limits, kernel.abi, place, origin, work),
        *(spi.Binary(code=b"\0\1", source="text"), spi.MarkOptions(timing=True), spi.QueueOptions(priority=1)),
        *(spi.WorkDone(work, 1.0, 2.0, True), spi.Compiled("plain", "cpu", False, 1.0, 2.0, origin)),
        *(spi.HostWaited("synchronize", "cpu:0", 1, 1.0, 2.0, origin), spi.MemoryChanged("cpu:0", 1, 64, 0, 1.0)),
        *(spi.Finding("a race", "race", place), spi.LaunchCommand(1, (8,), [2], b"\0"), spi.CopyCommand(1, 0, 2, 4, 8)),
        *(parameter, spi.DeclaredParameter("float *", ir.Type.F32, True), codegen.Remark(place, "a remark")),
        spi.NativeKernel(kernel.abi, "entry", (parameter,), "text", ("-DN=1",), 0, "default"),
    ]
    parts = {
        "IR kernel": kernel,
        "IR kernel as JSON": ir.to_json(kernel),
        "IR enums": [*ir.Type, *ir.Space, *ir.Opcode],
    }
    return {**{type(each).__name__: each for each in records}, **parts}


def values():
    with ab.Context("sim") as context:
        held = ab.zeros(100, device=context)
        memory = held.context.memory()
    return {
        **arrays(),
        **{f"kernel {name}": kernel for name, kernel in KERNELS.items()},
        **errors(),
        **spi_records(),
        "devices": [ab.device("cpu"), ab.device("sim")],
        "backends": [status for status in ab.backends() if status.name in ("cpu", "sim")],
        "memory": memory,
        "module": module_of("plain", "closure"),
        "module with imports": with_imports(),
        "system library": ab.system_library,
        "Native": ab.Native(CUDA, entry="with_native", options=["-DN=4"], shared_bytes=16),
        "dtypes": [ab.bool_, ab.int8, ab.uint64, ab.float32],
        "annotations": {"x": ab.In[ab.int32], "out": ab.Array[ab.float32], "by": ab.Const[int], "bare": ab.Const},
        "partial of a public function": functools.partial(ab.full, 3, 7, ab.int32),
        "bound method": ab.arange(3).copy,
    }


def dask_values():
    """Importing Dask changes how errors are pickled, so call this after the other values have been."""
    import dask.array as da

    import anabranch_dask

    # Only the graph's callable is kept. The rest is Dask's, and lasts only as long as its version.
    with mock.patch.object(da, "map_overlap") as map_overlap:
        anabranch_dask.map_blocks(with_helpers, da.zeros(8, dtype=np.int32), dtype=np.float32, device="cpu")
    return {"dask plugin": anabranch_dask.DevicePlugin(["sim", "cpu"]), "dask task": map_overlap.call_args.args[0]}
