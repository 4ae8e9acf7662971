"""Launches in the checking mode: each is first interpreted on copies of its arguments, after every pass."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch import codegen
from anabranch.codegen.checking_mode.history import History
from anabranch.frontend import Path, Source, Translation, bounded_recursion
from anabranch.ir import print_log
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.launcher import LauncherWriter, variable_of
from anabranch.kernels.specialisation import PythonSpecialisation
from anabranch.kernels.translation_writer import TranslationWriter
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base import backend_errors
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.commands import Command
from anabranch.spi import Backend, Target

_UNWRITTEN = 0x01
"""The byte that fills what the kernel does not read. It is not 0, which is what many a store puts there."""


class CheckingModeSpecialisation(PythonSpecialisation):
    """A specialisation whose launches test each pass. It is compiled afresh, since no cache has their results."""

    def __init__(self, source: Source, translation: Translation, backend: Backend, target: Target) -> None:
        super().__init__(source, translation, backend, target)
        self._history = History(translation.kernel)
        with bounded_recursion(source.location), self._history.keeping(), backend_errors.using_toolchain(backend.name):
            self._binary = backend.compile(codegen.prepare(translation.kernel, target), target)

    def writer(self, arguments: Arguments) -> LauncherWriter:
        return _CheckingWriter(arguments, self.translation, self._history)


class _CheckingWriter(TranslationWriter):
    """Writes a launcher that calls a `_Check` before it launches."""

    needs_views = True

    def __init__(self, arguments: Arguments, translation: Translation, history: History) -> None:
        super().__init__(arguments, translation)
        self._history = history

    def launch(self, command: Command, packer: Callable[..., bytes]) -> None:
        check = _Check(self.translation, self._history, {path: self.arguments.slot(path) for path in self.leases})
        params = f"{self.constant(packer)}({', '.join(self.fields(exact=True))})"
        self.lines.append(f"{self.constant(check)}({params}, [{', '.join(map(variable_of, self.leases))}])")
        super().launch(command, packer)


class _Check:
    """The check of one launcher's launches. It holds no array, since a launcher outlives its first arguments."""

    def __init__(self, translation: Translation, history: History, slots: dict[Path, int]) -> None:
        self._kernel = translation.kernel
        self._reads = translation.reads
        self._prints = bool(translation.lines)
        self._history = history
        self._slots = slots

    def __call__(self, params: bytes, views: list[View]) -> None:
        if current.recording() is not None:  # Nothing can be read until the flow runs.
            return
        layout = self._kernel.abi.params_format
        params = params.ljust(struct.calcsize(layout), b"\0")
        fields = struct.unpack(layout, params)[: len(self._kernel.fields) - bool(self._kernel.faults)]
        arguments = dict(zip(self._slots, views, strict=True))
        contents = {path: _contents(view) for path, view in arguments.items() if path in self._reads}
        self._history.check(params, fields, lambda: self._buffers(arguments, contents))

    def _buffers(self, arguments: dict[Path, View], contents: dict[Path, NDArray[Any]]) -> list[NDArray[Any]]:
        """For each slot, the host's copy of its buffer up to the last element in view. They overlap as the slots do."""
        extents: dict[int, tuple[int, int, int]] = {}
        for path, view in arguments.items():
            allocation, _, stop = view.span
            space, slot = 0 if view.signature.foreign else id(allocation), self._slots[path]
            extents[slot] = space, allocation.base, max(stop, extents.get(slot, (0, 0, 0))[2])
        blocks: list[list[int]] = []
        for space, start, stop in sorted(extents.values()):
            if not blocks or blocks[-1][0] != space or blocks[-1][2] <= start:
                blocks.append([space, start, stop])
            blocks[-1][2] = max(blocks[-1][2], stop)
        copies = {(space, start): np.full(stop - start, _UNWRITTEN, np.uint8) for space, start, stop in blocks}
        buffers = []
        for (space, start, stop), memory in zip(
            map(extents.__getitem__, sorted(extents)), self._kernel.buffers, strict=False
        ):
            _, first = key = max(key for key in copies if key <= (space, start))
            buffers.append(copies[key][start - first : stop - first].view(memory.element.dtype))
        for path, data in contents.items():
            (offset, shape, strides), buffer = arguments[path].layout, buffers[self._slots[path]]
            buffer = buffer[: buffer.nbytes // data.itemsize * data.itemsize // buffer.itemsize].view(data.dtype)
            np.lib.stride_tricks.as_strided(buffer[offset:], shape, [n * buffer.itemsize for n in strides])[...] = data
        return buffers + [np.zeros(print_log.WORDS, np.uint32)] * self._prints


def _contents(view: View) -> NDArray[Any]:
    """A copy on the host. An earlier launch's fault is left for the wait that would otherwise raise it."""
    host = np.empty(view.shape, view.dtype)
    transfers.begin_download(view, host).reach()
    return host
