"""Flows, as CUDA graphs."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Sequence

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import CopyCommand, LaunchCommand
from anabranch_cuda.driver.error_translation import CUDA_ERRORS, status_of, translate_error
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.queues import CudaQueue, new_stream
from anabranch_cuda.driver.staging import StagedCopies

_CAPTURE_INVALIDATED = 901
"""Any thread of any library spoils a capture by synchronising the device."""


class CudaGraph:
    """Recorded commands as a CUDA graph, or as a loop of launches if CUDA will not make one.

    It holds its commands, since a CUDA graph keeps neither code nor memory alive.
    """

    def __init__(self, gpu: Gpu, staging: StagedCopies, commands: Sequence[LaunchCommand | CopyCommand]) -> None:
        self._gpu = gpu
        self._commands = tuple(commands)
        self._executable: int | None = None
        # A stream of its own, on which nobody else can record or wait.
        queue = CudaQueue(gpu, staging, new_stream(gpu), is_ours=True)
        try:
            with gpu.capture_lock:
                self._executable = gpu.in_context(self._capture, queue)
            weakref.finalize(self, gpu.discarded.append, (runtime.graphExecDestroy, self._executable)).atexit = False
        except CUDA_ERRORS as error:
            if status_of(error) != _CAPTURE_INVALIDATED:
                _fall_back(translate_error(error, "build a graph"))
        except ab.DeviceLostError as error:
            _fall_back(error)
        finally:
            queue.close()

    def replay(self, queue: CudaQueue, times: int) -> None:
        """Queue the commands `times` times."""
        if self._executable is None:
            for _ in range(times):
                self._issue(queue)
        else:
            self._gpu.call("launch a graph", self._launch, queue.stream, times)

    def _launch(self, stream: int, times: int) -> None:
        for _ in range(times):
            runtime.graphLaunch(self._executable, stream)

    def _issue(self, queue: CudaQueue) -> None:
        for command in self._commands:
            if isinstance(command, LaunchCommand):
                queue.launch(*command)
            else:
                queue.copy(*command)

    def _capture(self, queue: CudaQueue) -> int:
        """Capture the commands from the queue's stream, and return the executable graph."""
        graph = None
        # In any other mode, an array of another library's that is collected meanwhile would spoil it.
        runtime.streamBeginCapture(queue.stream, runtime.streamCaptureModeRelaxed)
        try:
            try:
                self._issue(queue)
            finally:
                graph = runtime.streamEndCapture(queue.stream)
            return int(runtime.graphInstantiate(graph))
        finally:
            if graph is not None:
                runtime.graphDestroy(graph)


def _fall_back(error: ab.Error) -> None:
    """Warn that the flow will run as a loop, or raise the error if a loop would fail too."""
    if error.code != "cuda-failed":
        raise error from None
    warnings.warn(f"a flow runs as a loop of launches: {error.message} ({error.note})", RuntimeWarning, stacklevel=1)
