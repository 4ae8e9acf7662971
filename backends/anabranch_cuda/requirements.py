"""Finds CuPy, NVRTC, the driver and a GPU, or says which is missing and what to install."""

from __future__ import annotations

import ctypes
import importlib.util
import sys

import anabranch as ab

INSTALL = "pip install 'anabranch[cuda13]', or 'anabranch[cuda12]' for a driver before 580 or a GPU before Turing"
_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_CUPY = 14
_NOT_INITIALISED, _STUB_LIBRARY, _INSUFFICIENT_DRIVER, _NO_DEVICE = 3, 34, 35, 100


def nvrtc_version() -> tuple[int, int]:
    _load_cupy()
    from cupy.cuda import nvrtc

    try:
        major, minor = nvrtc.getVersion()
    except Exception as error:  # Its kind depends on how this CuPy looks for libraries.
        detail = str(error).strip().partition("\n")[0]
        message = "NVRTC, NVIDIA's run-time compiler, could not be loaded"
        raise _missing(message, "no-nvrtc", f"{INSTALL}; both bring nvidia-cuda-nvrtc", detail) from None
    return major, minor


def count_devices() -> int:
    # Importing CuPy takes most of a second, which "auto" should not cost a machine that has no driver.
    if "cupy" not in sys.modules and _cupy_is_installed() and not _driver_loads():
        raise _no_driver()
    _load_cupy()
    from cupy.cuda import runtime

    try:
        count: int = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        raise _refusal(error.status, str(error)) from None
    if not count:
        raise _refusal(_NO_DEVICE, None)
    return count


def _cupy_is_installed() -> bool:
    try:
        return importlib.util.find_spec("cupy") is not None
    except ImportError:
        return False


def _driver_loads() -> bool:
    try:
        ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return False
    return True


def _load_cupy() -> None:
    try:
        import cupy
        from cupy.cuda import runtime
    except Exception as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        message = "the cupy package is not installed" if is_absent else f"cupy could not be loaded: {error}"
        raise _missing(message, "no-cupy", INSTALL) from None
    if runtime.is_hip:
        raise _missing("the installed cupy is built for ROCm", "no-cupy", "use the opencl backend for an AMD GPU")
    if int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
        raise _missing(f"cupy {cupy.__version__} is older than {_OLDEST_CUPY}", "no-cupy", INSTALL)


def _refusal(status: int, said: str | None) -> ab.Error:
    from cupy.cuda import runtime

    if status == _NO_DEVICE:
        hint = "see what nvidia-smi lists, and whether CUDA_VISIBLE_DEVICES hides it"
        return _missing("the NVIDIA driver finds no GPU", "no-cuda-device", hint)
    if status == _STUB_LIBRARY or (status == _INSUFFICIENT_DRIVER and not runtime.driverGetVersion()):
        return _no_driver()
    if status == _INSUFFICIENT_DRIVER:
        has, needs = runtime.driverGetVersion() // 1000, runtime.runtimeGetVersion() // 1000
        message = f"the NVIDIA driver supports CUDA {has}, and the installed cupy needs CUDA {needs}"
        hint = "update the driver, or uninstall cupy and pip install 'anabranch[cuda12]'"
        return _missing(message, "no-cuda-driver", hint if has == 12 else "update the driver")
    if status == _NOT_INITIALISED:
        hint = "if this process was forked from one that had used CUDA, start it with the 'spawn' method"
    else:
        hint = "see whether nvidia-smi works; a driver that has just been updated needs a restart"
    return _missing("the NVIDIA driver could not start", "no-cuda-driver", hint, said)


def _no_driver() -> ab.Error:
    hint = "install NVIDIA's driver: 580 or later for the cupy of anabranch[cuda13], or 525 for anabranch[cuda12]"
    return _missing(f"no NVIDIA driver is installed ({_DRIVER_LIBRARY})", "no-cuda-driver", hint)


def _missing(message: str, code: str, hint: str, note: str | None = None) -> ab.Error:
    return ab.BackendUnavailableError(message, code=code, hint=hint, note=note)
