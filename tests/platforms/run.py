"""Runs the demo and the conformance suite on another platform: `run.py PLATFORM FOLDER [--whole | ARGUMENT...]`.

The platform is set up in the folder. Arguments go to `anabranch conformance`. With none it runs a sample of the rules
that takes a few minutes, and with `--whole` all of them.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import recipes

KNOWN_FAILURES = Path(__file__).resolve().with_name("known_failures")
SAMPLE = """
    test_device test_memory test_queues test_first_kernels test_capabilities test_boundaries test_large_shapes
    test_atomics test_groups test_faults test_streams test_flows test_modules
"""
SYSTEM_TESTS = """
    tests/backends/cpu/test_queues.py tests/backends/cpu/test_targets.py tests/core/runtime/test_float_mode.py
"""
PYTHON_TESTS = """
    tests/core/runtime tests/core/compiler tests/core/kernels tests/core/modules tests/core/cli tests/backends/sim
    tests/backends/cpu/test_pool.py tests/backends/cpu/test_queues.py tests/backends/cpu/test_interprocess.py
    --ignore tests/core/compiler/test_advice.py
"""


class Platform(NamedTuple):
    recipe: Callable[[Path], Path]
    device: str
    proof: str
    """An expression that is true only in a process on this platform, where `device` is the device."""
    sample: str = BASICS
    timeout: int = 120


PLATFORMS = {
    "windows": Platform(recipes.windows, "cpu", "sys.platform == 'win32'"),
    "aarch64": Platform(recipes.aarch64, "cpu", "platform.machine() == 'aarch64'", timeout=1200),
    "rusticl": Platform(recipes.rusticl, "opencl", "'rusticl' in device.name and device.kind == 'gpu'"),
    "intel": Platform(recipes.intel, "opencl", "'Intel(R) OpenCL' in device.name"),
    "pocl": Platform(recipes.pocl, "opencl", "'Portable Computing Language' in device.name"),
    "python314": Platform(recipes.python314, "cpu", "sys.version_info[:2] == (3, 14) and sys._is_gil_enabled()"),
    "python314t": Platform(recipes.python314t, "cpu", "sys.version_info[:2] == (3, 14) and not sys._is_gil_enabled()"),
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
    python = platform.recipe(folder)
    options = ["--timeout", str(platform.timeout), "--json", "report.json"]
    if (known := KNOWN_FAILURES / f"{name}.txt").exists():
        options += ["--known-failures", known]
    rules = (
        [each for each in arguments if each != "--whole"] if arguments else ["--examples=1", *platform.sample.split()]
    )
    proof = f"import anabranch, platform, sys; device = anabranch.device({platform.device!r}); assert {platform.proof}"
    steps = [
        ["-c", proof],
        ["-m", "anabranch", "demo", "--device", platform.device],
        ["-m", "anabranch", "conformance", "--device", platform.device, *options, *rules],
    ]
    return 0 if all([succeeds([python, *step], folder) for step in steps]) else 1  # noqa: C419  every step runs


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
