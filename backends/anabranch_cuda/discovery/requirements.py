"""Finds CuPy, NVRTC, the driver and a GPU, or says which is missing and what to install."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import sys
from collections.abc import Iterator

import anabranch as ab
from anabranch.spi import pip_install
from anabranch_cuda.discovery import hints

_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_CUPY = 14
_NOT_INITIALISED, _STUB_LIBRARY, _INSUFFICIENT_DRIVER, _NO_DEVICE = 3, 34, 35, 100


def require_nvrtc() -> None:
    """Raise `BackendUnavailableError` unless CuPy and NVRTC load and can compile. No GPU is needed."""
    _require_platform()
    _load_cupy()
    from cupy.cuda import nvrtc

    try:
        _try_compiling(nvrtc.getVersion(), max(nvrtc.getSupportedArchs()))
    except Exception as error:  # Its kind depends on how this CuPy looks for libraries.
        detail = str(error).strip().partition("\n")[0]
        hint = f"{hints.install_hint()}; that brings nvidia-cuda-nvrtc, to be reinstalled if it is there already"
        raise _unavailable("NVRTC, NVIDIA's run-time compiler, could not be loaded", "no-nvrtc", hint, detail) from None


def no_cache_options() -> list[str]:
    """The options that turn off NVRTC's own cache, if it has one.

    NVRTC's own cache would repeat ours, and would start the driver, after which a process cannot fork.
    """
    from cupy.cuda import nvrtc

    return ["--no-cache"] if nvrtc.getVersion() >= (12, 9) else []


@functools.cache
def _try_compiling(version: tuple[int, int], arch: int) -> None:
    """Compile an empty file, since NVRTC loads its second library only when it compiles."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram("", "empty.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture=compute_{arch}", *no_cache_options()])
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program).strip("\0") or error) from None
    finally:
        nvrtc.destroyProgram(program)


@contextlib.contextmanager
def translating_start_errors() -> Iterator[None]:
    """Turn whatever CuPy raises while NVIDIA's driver starts into `BackendUnavailableError`."""
    from cupy.cuda import runtime

    try:
        yield
    except ab.Error:
        raise
    except Exception as error:
        raise _start_error(error.status if isinstance(error, runtime.CUDARuntimeError) else 0, str(error)) from None


def count_devices() -> int:
    """The number of GPUs. Raises `BackendUnavailableError` if there is none, or no driver or CuPy."""
    _require_platform()
    # Importing CuPy takes most of a second, which "auto" should not cost a machine that has no driver.
    if "cupy" not in sys.modules and _cupy_is_installed() and not _driver_loads():
        raise _no_driver_error()
    _load_cupy()
    from cupy.cuda import runtime

    with translating_start_errors():
        count: int = runtime.getDeviceCount()
    if not count:
        raise _start_error(_NO_DEVICE, None)
    return count


def _require_platform() -> None:
    if (absence := hints.without_cuda()) is not None:
        raise _unavailable(absence[0], "no-cuda-driver", absence[1])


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
    """Import CuPy, and refuse one that is broken, too old, or built for ROCm."""
    try:
        import cupy
        from cupy.cuda import driver, nvrtc, runtime  # noqa: F401

        is_hip, major = runtime.is_hip, int(cupy.__version__.partition(".")[0])
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise _unavailable("the cupy package is not installed", "no-cupy", hints.install_hint()) from None
        hint = f"uninstall every cupy package, and then {hints.install_hint()}"
        raise _unavailable(f"cupy could not be loaded: {type(error).__name__}: {error}", "no-cupy", hint) from None
    if is_hip:
        raise _unavailable("the installed cupy is built for ROCm", "no-cupy", "use the opencl backend for an AMD GPU")
    if major < _OLDEST_CUPY:
        raise _unavailable(f"cupy {cupy.__version__} is older than {_OLDEST_CUPY}", "no-cupy", hints.install_hint())


def _start_error(status: int, said: str | None) -> ab.Error:
    """The error for the status with which NVIDIA's driver failed to start. `said` is its own text."""
    from cupy.cuda import runtime

    if status == _NO_DEVICE:
        hint = "see what nvidia-smi lists, and whether CUDA_VISIBLE_DEVICES hides it"
        return _unavailable("the NVIDIA driver finds no GPU", "no-cuda-device", hint)
    if status == _STUB_LIBRARY or (status == _INSUFFICIENT_DRIVER and not runtime.driverGetVersion()):
        return _no_driver_error()
    if status == _INSUFFICIENT_DRIVER:
        has, needs = runtime.driverGetVersion() // 1000, runtime.runtimeGetVersion() // 1000
        message = f"the NVIDIA driver supports CUDA {has}, and the installed cupy needs CUDA {needs}"
        hint = f"update the driver, or uninstall cupy and {pip_install('anabranch[cuda12]')}"
        return _unavailable(message, "no-cuda-driver", hint if has == 12 else "update the driver")
    if status == _NOT_INITIALISED:
        hint = "if this process was forked from one that had used CUDA, start it with the 'spawn' method"
    else:
        hint = "see whether nvidia-smi works; a driver that has just been updated needs a restart"
    return _unavailable("the NVIDIA driver could not start", "no-cuda-driver", hint, said)


def _no_driver_error() -> ab.Error:
    return _unavailable(f"no NVIDIA driver is installed ({_DRIVER_LIBRARY})", "no-cuda-driver", hints.driver_hint())


def _unavailable(message: str, code: str, hint: str, note: str | None = None) -> ab.Error:
    return ab.BackendUnavailableError(message, code=code, hint=hint, note=note)
