"""Tests the project on another platform: `run.py PLATFORM FOLDER [--whole] [ARGUMENT...]`.

The platform is set up in the folder. Then come the demo, the conformance suite, and those of the project's own tests
that bear on the platform. The suite is a sample that takes a few minutes, or with `--whole` all of it. Any other
arguments go to `anabranch conformance`, and choose the rules.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import recipes
from packages import PROJECT

KNOWN_FAILURES = Path(__file__).resolve().with_name("known_failures")

SAMPLE = """
    --examples=1 test_device test_memory test_queues test_first_kernels test_capabilities test_boundaries
    test_large_shapes test_groups test_atomics test_faults test_streams test_flows test_modules
"""
NATIVE_TESTS = "tests/backends/cpu/test_queues.py tests/core/runtime/base/test_float_mode.py"
WINDOWS_TESTS = f"{NATIVE_TESTS} tests/backends/cpu/test_targets.py"
PYTHON_TESTS = """
    tests/core/cli tests/core/frontend tests/core/kernels tests/core/modules tests/core/runtime tests/backends/sim
    tests/backends/cpu/test_interprocess.py tests/backends/cpu/test_pool.py tests/backends/cpu/test_queues.py
    --ignore=tests/core/frontend/test_advice.py --ignore=tests/core/frontend/syntax/test_numba.py
    --examples=3 --device=cpu
"""


class Platform(NamedTuple):
    recipe: Callable[[Path], Path]
    device: str
    proof: str
    """An expression that is true only in a process on this platform, where `device` is the device."""
    tests: str = ""
    timeout: int = 120


_IS_314 = "sys.version_info[:2] == (3, 14)"
PLATFORMS = {
    "windows": Platform(recipes.windows, "cpu", "sys.platform == 'win32'", WINDOWS_TESTS),
    "aarch64": Platform(recipes.aarch64, "cpu", "platform.machine() == 'aarch64'", NATIVE_TESTS, timeout=1200),
    "rusticl": Platform(recipes.rusticl, "opencl", "'rusticl' in device.name and device.kind == 'gpu'", timeout=400),
    "intel": Platform(recipes.intel, "opencl", "'Intel(R) OpenCL' in device.name"),
    "pocl": Platform(recipes.pocl, "opencl", "'Portable Computing Language' in device.name"),
    "python314": Platform(recipes.python314, "cpu", f"{_IS_314} and sys._is_gil_enabled()", PYTHON_TESTS),
    "python314t": Platform(recipes.python314t, "cpu", f"{_IS_314} and not sys._is_gil_enabled()", PYTHON_TESTS),
}


def succeeds(command, folder):
    """Under Wine, Python starts only if all three of its standard streams are pipes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
    return process.returncode == 0


def main(name, folder, *arguments):
    platform, folder = PLATFORMS[name], Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    python, device = platform.recipe(folder), f"--device={platform.device}"
    options = [f"--timeout={platform.timeout}", "--json=report.json"]
    if (known := KNOWN_FAILURES / f"{name}.txt").exists():
        options.append(f"--known-failures={known}")
    options += [each for each in arguments if each != "--whole"] if arguments else SAMPLE.split()
    proof = f"import anabranch, platform, sys; device = anabranch.device({platform.device!r}); assert {platform.proof}"
    results = [
        succeeds([python, "-c", proof], folder),
        succeeds([python, "-m", "anabranch", "demo", device], folder),
        succeeds([python, "-m", "anabranch", "conformance", device, *options], folder),
    ]
    if platform.tests and (not arguments or "--whole" in arguments):
        # To load our plugin by its entry point, pytest would rewrite the whole library, which is slow when emulated.
        plugins = ["--disable-plugin-autoload", "-p", "hypothesispytest"]
        results.append(succeeds([python, "-m", "pytest", "-q", *plugins, *platform.tests.split()], PROJECT))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
