"""Stands for `cupy.cuda.driver`."""

import ctypes
import json
import math
import re
from types import SimpleNamespace as _Thing

from cupy_backends.cuda.api import driver as _real

from cupy_stand_in import host as _host
from cupy_stand_in import memory as _memory
from cupy_stand_in import state as _state
from cupy_stand_in import streams as _streams
from cupy_stand_in.state import CUDADriverError
from cupy_stand_in.state import require as _require

CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = _real.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = _real.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_call = _state.in_context(CUDADriverError)
_modules, _functions = {}, {}
_UNLOADED = _Thing(module=_Thing(is_live=False))


def ctxGetCurrent():
    return 0 if _state.current() is None else _state.current().context


def ctxSetCurrent(ctx):
    started = {0: None} | {gpu.context: gpu for gpu in _state.GPUS if gpu.is_started}
    _state.thread.gpu = _state.look_up(started, ctx, "context")


@_call
def streamGetCtx(stream):
    return _state.look_up(_streams.streams, stream, "stream").gpu.context


def moduleLoadData(image):
    path = _host.path_for(image, ".json")
    if not path.exists():
        raise CUDADriverError(200)
    made = json.loads(path.read_text())
    return _load(made, _host.build(made))


def _load(made, library):
    @_call
    def moduleLoadData():
        gpu = _state.current()
        if gpu.arch // 10 != made["arch"] // 10 or gpu.arch < made["arch"]:
            raise CUDADriverError(209)
        _streams.synchronize_device("loading a module")
        handle = next(_state.handles)
        _modules[handle] = _Thing(gpu=gpu, made=made, library=library, is_live=True)
        return handle

    return moduleLoadData()


@_call
def moduleUnload(module):
    _state.owned(_state.look_up(_modules, module, "module"), "a module").is_live = False
    unloaded = _modules.pop(module)
    _functions.update({handle: _UNLOADED for handle, each in _functions.items() if each.module is unloaded})
    _streams.synchronize_device("unloading a module")


@_call
def moduleGetFunction(module, funcname):
    loaded = _state.owned(_state.look_up(_modules, module, "module"), "a module")
    kernels, source = loaded.made["kernels"], loaded.made["source"]
    if funcname not in kernels:
        raise CUDADriverError(500)
    number, (name, registers, shared, stack) = list(kernels).index(funcname), kernels[funcname]
    sizes = (ctypes.c_int * 4096)()
    count = getattr(loaded.library, f"describe_{number}")(sizes)
    bound = re.search(rf"__launch_bounds__\((\d+)\)\s*{re.escape(name)}\b", source)
    # A processor has four files of 16,384 registers, which a warp takes in units of 256.
    most_threads = min(int(bound[1]) if bound else 1024, 16384 // (32 * (registers + -registers % 8)) * 4 * 32)
    handle = next(_state.handles)
    _functions[handle] = _Thing(
        module=loaded,
        run=getattr(loaded.library, f"run_{number}"),
        sizes=sizes[:count],
        most_threads=most_threads,
        stack=stack,
        static_shared=shared,
        dynamic_shared=(48 << 10) - shared,
        synchronises=bool(re.search(r"__syncthreads|__syncwarp|__shfl", source)),
    )
    return handle


def _function(handle):
    function = _state.look_up(_functions, handle, "function")
    _require(function.module.is_live, "a function was used after its module was unloaded")
    _state.owned(function.module, "a function")
    return function


@_call
def funcGetAttribute(attribute, f):
    return {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: _function(f).most_threads}[attribute]


@_call
def funcSetAttribute(f, attribute, value):
    _require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "an unknown attribute was set")
    if _function(f).static_shared + value > _state.current().shared_bytes:
        raise CUDADriverError(_state.INVALID_VALUE)
    _function(f).dynamic_shared = value


@_call
def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    function, on = _function(f), _streams.stream(stream)
    sizes = grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z
    limits = (1 << 31) - 1, 65535, 65535, 1024, 1024, 64
    _require(all(1 <= size <= most for size, most in zip(sizes, limits, strict=True)), f"{sizes} is past CUDA's limits")
    _require(math.prod(sizes[3:]) <= function.most_threads, "a block has more threads than its kernel allows")
    _require(shared_mem_bytes <= function.dynamic_shared, "a launch asks for shared memory without opting in")
    _require(not extra, "parameters were passed as one buffer")
    values, used = _copy_arguments(function.sizes, kernel_params)
    if not on.gpu.resize_stacks(max(function.stack, on.gpu.stack)):
        raise CUDADriverError(_state.OUT_OF_MEMORY)

    def run():
        _memory.require_live([function.module, *used])
        table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (ctypes.c_uint * 6)(*sizes)
        problem = _host.machine().run_grid(function.run, table, shape, shared_mem_bytes, function.synchronises)
        if problem == b"illegal address":
            return _state.ILLEGAL_ADDRESS
        return _require(problem is None, problem and problem.decode())

    on.add(run)


def _copy_arguments(sizes, table):
    """Their values as they are now, and the memory that they point to. A pointer's size is given as 0."""
    values, used = [], []
    for size, address in zip(sizes, (ctypes.c_uint64 * len(sizes)).from_address(table), strict=True):
        if size:
            values.append(
                (ctypes.c_uint64 * -(-size // 8)).from_buffer_copy(ctypes.string_at(address, size) + bytes(7))
            )
            continue
        pointer = ctypes.c_uint64.from_address(address).value
        if not pointer:
            values.append(ctypes.c_uint64(0))
            continue
        # An empty array may lie at the very end of its memory.
        block = _memory.find(pointer) or _memory.find(pointer - 1)
        _require(block is not None, f"a kernel was given {pointer:#x}, which is not in memory that a GPU can reach")
        values.append(ctypes.c_uint64(_memory.reach(block.address, 0)[1] + pointer - block.address))
        used.append(block)
    return values, used
