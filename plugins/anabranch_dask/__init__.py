"""Kernels over Dask arrays, on one machine or many.

On the client, `mapping` builds a graph of the tasks in `blocks`, and `packing` makes the kernel and its arguments ready
to send. `workers` chooses the device on which each worker runs them.
"""

try:
    from anabranch_dask.mapping import map_blocks
    from anabranch_dask.workers import DevicePlugin
except ModuleNotFoundError as error:
    if str(error.name).partition(".")[0] not in ("dask", "distributed"):
        raise
    from anabranch.spi import pip_install

    raise ModuleNotFoundError(
        f"anabranch_dask needs Dask: {pip_install('anabranch[dask]')}", name=error.name
    ) from error

__all__ = ["DevicePlugin", "map_blocks"]
