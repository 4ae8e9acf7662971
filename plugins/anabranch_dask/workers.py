"""Chooses the device that each worker uses."""

from __future__ import annotations

import asyncio
import itertools
import pickle
from collections.abc import Sequence
from typing import Any

from distributed import Scheduler, Worker, WorkerPlugin, get_worker

import anabranch as ab

PLUGIN_NAME = "anabranch-device"
"""The plugin's name on a worker, and the key under which the scheduler keeps each worker's turn."""


class DevicePlugin(WorkerPlugin):
    """A Dask plugin that gives each worker a default device of its own: `client.register_plugin(DevicePlugin())`.

    The workers of one machine take its devices in turn, and share them only if there are too few. A worker that
    starts later takes the turn of one that has left.

    Args:
        device: A spec, or a list of them, for the workers to read. A backend's name stands for all of its devices of
            the kind that it would choose. By default it is the backend of the worker's current device.
    """

    name = PLUGIN_NAME

    def __init__(self, device: str | ab.Device | Sequence[str | ab.Device] | None = None) -> None:
        given = device if isinstance(device, list | tuple) and device else [device]
        self._specs = None if device is None else [spec_of(each) for each in given]
        self.device: ab.Device | None = None
        """On a worker, the device that it was given."""

    async def setup(self, worker: Worker) -> None:
        choices = await asyncio.to_thread(self._choices)  # Drivers are slow to start, and heartbeats must go on.
        reply = await worker.scheduler.run_function(
            function=pickle.dumps(take_turn), args=pickle.dumps((worker.contact_address,))
        )
        if reply["status"] != "OK":
            message = f"the scheduler could not give this worker a device: {reply.get('exception_text')}"
            raise ab.BackendUnavailableError(message, hint="install anabranch[dask] on the scheduler too")
        self.device = choices[reply["result"] % len(choices)]
        ab.set_default_device(self.device)

    def teardown(self, worker: Worker) -> None:
        if self.device is not None:
            self.device = None
            ab.set_default_device(None)

    def _choices(self) -> list[ab.Device]:
        """The devices among which this machine's workers take turns."""
        specs = self._specs or [ab.current_device().backend]
        return [found for spec in specs for found in _devices_of(spec)]


def take_turn(address: str, dask_scheduler: Scheduler) -> int:
    """The lowest number that no other living worker of that machine has. It runs on the scheduler, one at a time."""
    worker = dask_scheduler.workers[address]
    if PLUGIN_NAME not in worker.extra:
        taken = {other.extra.get(PLUGIN_NAME) for other in dask_scheduler.workers.values() if other.host == worker.host}
        worker.extra[PLUGIN_NAME] = next(turn for turn in itertools.count() if turn not in taken)
    return int(worker.extra[PLUGIN_NAME])


def device_for(spec: str | None) -> ab.Device | ab.Context:
    """The device or context on which a task runs.

    If only a backend is named, the worker's own device is the one of that backend to use.
    """
    try:
        plugin = get_worker().plugins.get(PLUGIN_NAME)
    except ValueError:  # One of Dask's local schedulers is running the task.
        plugin = None
    own = plugin.device if isinstance(plugin, DevicePlugin) else None
    if own is not None and spec in (None, own.backend):
        return own
    return ab.current_stream().context if spec is None else ab.device(spec)


def spec_of(device: Any) -> str:
    """The spec that names a device, without looking it up: the client may lack the devices that the workers have."""
    device = device.device if isinstance(device, ab.Context) else device
    if not isinstance(device, str | ab.Device):
        message = f"a device is named by a spec, such as 'cuda', or is an ab.Device, not {device!r}"
        raise ab.Error.also(TypeError)(message, code="bad-device")
    return str(device).strip().lower()


def _devices_of(spec: str) -> list[ab.Device]:
    """The device that a spec numbers, or else all of the backend's that are of the kind that it would choose."""
    first = ab.device(spec)
    if ":" in spec:
        return [first]
    return [found for found in ab.devices() if (found.backend, found.kind) == (first.backend, first.kind)]
