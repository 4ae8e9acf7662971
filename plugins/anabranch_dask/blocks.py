"""The task that runs a kernel on one block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch_dask import packing, workers
from anabranch_dask.packing import ArgumentPath

Host: TypeAlias = np.ndarray[Any, Any]


@dataclass(frozen=True, repr=False)
class BlockTask:
    """The callable that Dask runs for each block: it launches the kernel, and returns `out`."""

    name: str
    frozen: bytes
    """The kernel and its other arguments, from `packing.freeze`."""
    block_paths: tuple[ArgumentPath, ...]
    """The places of the blocks among the arguments."""
    whole_paths: tuple[ArgumentPath, ...]
    """The places of the arrays that every launch gets whole."""
    dtype: np.dtype[Any]
    device: str | None
    caller: spi.Location
    """The line that called `map_blocks`."""

    @property
    def __name__(self) -> str:
        """The kernel's name, after which Dask names the tasks."""
        return self.name

    def __dask_tokenize__(self) -> object:
        return self.frozen, self.block_paths, self.whole_paths, self.dtype.name, self.device

    def __call__(self, *blocks: Any, whole: Sequence[Host] = (), block_id: tuple[int, ...] = ()) -> Host:
        out = np.zeros(np.broadcast_shapes(*map(np.shape, blocks)), self.dtype)
        if not out.size:
            return out
        try:
            with workers.device_for(self.device):
                self._run(blocks, whole, out)
        except ab.Error as error:
            self._point_at_caller(error)
            error.add_note(f"in block {block_id} of map_blocks, whose shape with its halo is {out.shape}")
            raise
        return out

    def _run(self, blocks: Sequence[Any], whole: Sequence[Host], out: Host) -> None:
        """Launch on read-only blocks, or on copies if the kernel turns out to write to one."""
        kernel, args = packing.thaw(self.frozen)
        args = packing.with_parts(args, dict(zip(self.whole_paths, map(_read_only, whole), strict=True)))

        def launch(blocks: Sequence[Any]) -> None:
            kernel[out.shape](*packing.with_parts(args, dict(zip(self.block_paths, blocks, strict=True))), out)

        try:
            launch([_read_only(block) for block in blocks])
            return
        except ab.LaunchError as error:
            if error.code != "read-only-argument":
                raise
        # Other tasks, and this one if it is tried again, need the blocks as they were.
        launch([block.copy() for block in map(_read_only, blocks)])

    def _point_at_caller(self, error: ab.Error) -> None:
        """Replace each location in this file by that of the user's call."""
        if error.location is None or error.location.filename == __file__:
            error.location = self.caller
        error.related = [(text, self.caller if at.filename == __file__ else at) for text, at in error.related]


def _read_only(block: Any) -> Any:
    """A read-only view of a NumPy block. It is made contiguous, since other layouts would each be compiled for."""
    if not isinstance(block, np.ndarray | np.generic):
        return block
    view = np.asanyarray(block, order="C").view()
    view.flags.writeable = False
    return view
