"""Kernels over Dask arrays, on one machine or many."""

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
