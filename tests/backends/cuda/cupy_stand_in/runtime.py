"""Stands for `cupy.cuda.runtime`."""

import ctypes
import os

from cupy_backends.cuda.api import runtime as _real

from cupy_stand_in import memory as _memory
from cupy_stand_in import state as _state
from cupy_stand_in import streams as _streams
from cupy_stand_in.state import require as _require

_BORROWED = """CUDARuntimeError check_status runtimeGetVersion is_hip cudaDevAttrMultiProcessorCount eventBlockingSync
    eventDisableTiming eventInterprocess hostAllocPortable memcpyDefault memoryTypeDevice memoryTypeHost
    streamCaptureModeRelaxed streamLegacy streamNonBlocking streamPerThread cudaLimitStackSize"""
globals().update({name: getattr(_real, name) for name in _BORROWED.split()})
_Error = _real.CUDARuntimeError
_call = _state.in_context(_Error)
_graphs, _executables = {}, {}


def driverGetVersion():
    return _real.runtimeGetVersion()


def getDeviceCount():
    _state.start()
    return len(_state.GPUS)


def getDeviceProperties(device):
    gpu = _state.GPUS[device]
    return {
        "name": b"Stand-in, not a GPU",
        "major": gpu.arch // 10,
        "minor": gpu.arch % 10,
        "totalGlobalMem": gpu.total,
        "sharedMemPerBlock": 48 << 10,
        "sharedMemPerBlockOptin": gpu.shared_bytes,
        "integrated": 0,
        "multiProcessorCount": _state.PROCESSORS,
        "maxThreadsPerMultiProcessor": _state.THREADS_PER_PROCESSOR,
    }


def deviceGetAttribute(attrib, device):
    return {_real.cudaDevAttrMultiProcessorCount: _state.PROCESSORS}[attrib]


def setDevice(device):
    _state.start()
    _state.thread.gpu = _state.GPUS[device]
    _state.thread.gpu.is_started = True


@_call
def deviceSynchronize():
    captured = [each for each in _streams.streams.values() if each.capture is not None]
    for each in captured:
        each.is_spoiled = True
    if captured:
        raise _Error(900)
    _streams.synchronize_device("deviceSynchronize")


@_call
def deviceGetLimit(limit):
    return {_real.cudaLimitStackSize: _state.current().stack}[limit]


@_call
def deviceSetLimit(limit, value):
    _require(limit == _real.cudaLimitStackSize, "an unknown limit was set")
    _streams.synchronize_device("deviceSetLimit")
    if not _state.current().resize_stacks(value):
        raise _Error(_state.OUT_OF_MEMORY)


@_call
def malloc(size):
    gpu = _state.current()
    _require(size > 0, "an allocation of no bytes gives a null pointer")
    if size > gpu.free_bytes:
        raise _Error(_state.OUT_OF_MEMORY)
    gpu.free_bytes -= size
    return _memory.Block(size, gpu).address


@_call
def free(ptr):
    if ptr:
        block = _state.look_up(_memory.blocks, ptr, "allocation")
        _require(block.gpu is not None and not block.is_imported, "free was given memory that malloc did not make")
        _state.owned(block, "memory").free()
        block.gpu.free_bytes += block.nbytes
        _streams.synchronize_device("free")


@_call
def hostAlloc(size, flags):
    _require(flags & _real.hostAllocPortable, "memory was pinned for only one GPU")
    if size > 1 << 32:
        raise _Error(_state.OUT_OF_MEMORY)
    return _memory.Block(size).address


@_call
def freeHost(ptr):
    block = _state.look_up(_memory.blocks, ptr, "allocation")
    _require(block.gpu is None, "freeHost was given device memory")
    block.free()
    _streams.synchronize_device("freeHost")


@_call
def pointerGetAttributes(ptr):
    block = _memory.find(ptr)
    if block is None:
        return _real.PointerAttributes(-2, 0, ptr, _real.memoryTypeUnregistered)
    if block.gpu is None:
        return _real.PointerAttributes(
            0, ptr, ptr, _real.memoryTypeManaged if block.is_managed else _real.memoryTypeHost
        )
    return _real.PointerAttributes(block.gpu.index, ptr * (block.gpu is _state.current()), 0, _real.memoryTypeDevice)


@_call
def memcpyAsync(dst, src, size, kind, stream):
    """With ordinary host memory it blocks, as CUDA's may, except for a small write."""
    on = _streams.stream(stream)
    (target, to), (source, at) = _memory.reach(dst, size), _memory.reach(src, size)
    _require(kind == _real.memcpyDefault and size > 0, "a copy is empty, or names a direction")
    _require(abs(dst - src) >= size, "the two sides of a copy overlap")
    is_pageable = target is None or source is None
    _require(not is_pageable or on.capture is None, "a copy of ordinary host memory was captured")
    is_inline = source is None and size <= 64 << 10
    data = ctypes.string_at(at, size) if is_inline else at

    def copy():
        _memory.require_live([target, source])
        ctypes.memmove(to, data, size)

    if is_pageable and not is_inline:
        _require(on.point()(), "a copy of ordinary host memory blocked behind other work, where Ctrl-C cannot reach")
        copy()
    else:
        on.add(copy)


@_call
def streamCreateWithPriority(flags, priority):
    _require(flags == _real.streamNonBlocking, "a blocking stream synchronises with the legacy stream")
    handle = next(_state.handles)
    _streams.streams[handle] = _streams.Stream(_state.current(), min(max(ctypes.c_int(priority).value, -5), 0))
    return handle


@_call
def streamDestroy(stream):
    _require(stream > 2 and _streams.stream(stream).capture is None, "a default or capturing stream was destroyed")
    _streams.streams.pop(stream).is_destroyed = True
    _state.changed.notify_all()


@_call
def streamSynchronize(stream):
    _require(_streams.stream(stream).capture is None, "a stream was synchronised during its capture")
    _streams.stream(stream).synchronize()
    _real.check_status(_state.current().sticky)


@_call
def streamWaitEvent(stream, event, flags=0):
    _require(_streams.stream(stream).capture is None, "a captured stream waited for an event from outside")
    _streams.stream(stream).wait_for(_event(event).latest())


def _event(handle):
    return _state.look_up(_streams.events, handle, "event")


def _added(table, resource):
    handle = next(_state.handles)
    table[handle] = resource
    return handle


@_call
def eventCreateWithFlags(flags):
    is_shared = flags & _real.eventInterprocess
    _require(not is_shared or flags & _real.eventDisableTiming, "an interprocess event cannot be timed")
    return _added(_streams.events, (_streams.SharedEvent if is_shared else _streams.Event)(_state.current(), flags))


@_call
def eventDestroy(event):
    if isinstance(_event(event), _streams.SharedEvent):
        os.close(_event(event).descriptor)
    del _streams.events[event]


@_call
def eventRecord(event, stream):
    _require(_streams.stream(stream).capture is None, "an event recorded in a capture cannot be used outside it")
    _state.owned(_event(event), "an event").record(_streams.stream(stream))


def eventQuery(event):
    """It returns its status, and raises nothing. Any device may be current, and a thread with none gets device 0."""
    if _state.current() is None:
        _require(_event(event).gpu.index == 0, "a wait for another GPU opened device 0")
        setDevice(0)
    return _query(event)


@_call
def _query(event):
    is_reached = _event(event).latest()
    if not is_reached():
        _state.changed.wait(2e-4)  # The streams' threads need the GIL.
    return _state.current().sticky or _event(event).gpu.sticky or (0 if is_reached() else _state.NOT_READY)


@_call
def eventElapsedTime(start, end):
    pair = _event(start), _event(end)
    is_timed = all(each.times and not each.flags & _real.eventDisableTiming for each in pair)
    _require(is_timed, "an event that is untimed, unrecorded or unfinished was asked for its time")
    return (pair[1].times[0] - pair[0].times[0]) * 1e3


@_call
def streamBeginCapture(stream, mode=_real.streamCaptureModeRelaxed):
    on = _streams.stream(stream)
    _require(stream > 2 and on.capture is None, "the legacy stream, or one already being captured, was captured")
    on.capture, on.is_spoiled = [], False


@_call
def streamEndCapture(stream):
    on = _streams.stream(stream)
    _require(on.capture is not None, "a capture was ended that had not begun")
    work, on.capture = on.capture, None
    if on.is_spoiled:
        raise _Error(901)
    return _added(_graphs, (on.gpu, work))


@_call
def graphInstantiate(graph):
    return _added(_executables, _state.look_up(_graphs, graph, "graph"))


@_call
def graphDestroy(graph):
    _state.look_up(_graphs, graph, "graph")
    del _graphs[graph]


@_call
def graphExecDestroy(graphExec):
    _state.look_up(_executables, graphExec, "executable graph")
    del _executables[graphExec]


@_call
def graphLaunch(graphExec, stream):
    gpu, work = _state.look_up(_executables, graphExec, "executable graph")
    _require(gpu is _state.current(), "a graph was launched on another GPU")
    _streams.stream(stream).add(lambda: next(filter(None, (action() for action in work)), None))


@_call
def ipcGetMemHandle(devPtr):
    block = _memory.blocks.get(devPtr)
    _require(block is not None and block.gpu and not block.is_imported, "only the base of a malloc can be exported")
    _require(block.descriptor is not None, "an export that is not whole 2 MiB pages exposes its neighbours")
    return _memory.ipc_handle(block.descriptor)


@_call
def ipcOpenMemHandle(handle, flags=_real.cudaIpcMemLazyEnablePeerAccess):
    descriptor = _memory.ipc_open(handle)
    nbytes = os.fstat(descriptor).st_size // _memory.IPC_PAGE * _memory.IPC_PAGE
    return _memory.Block(nbytes, _state.current(), descriptor).address


@_call
def ipcCloseMemHandle(devPtr):
    block = _state.look_up(_memory.blocks, devPtr, "allocation")
    _require(block.is_imported, "ipcCloseMemHandle was given memory that was not opened")
    block.free()


@_call
def ipcGetEventHandle(event):
    _require(getattr(_event(event), "is_exported", False), "only an interprocess event of one's own can be exported")
    return _memory.ipc_handle(_event(event).descriptor)


@_call
def ipcOpenEventHandle(handle):
    flags = _real.eventInterprocess | _real.eventDisableTiming
    return _added(_streams.events, _streams.SharedEvent(_state.current(), flags, _memory.ipc_open(handle)))
