"""The steps of a run on a GPU, most telling first. A feature adds its own to `steps`.

Each limit is under eight minutes, and all of them together are under twenty.
"""

import os
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
NOT_RUN = 77
"""The exit status of a command that this machine cannot run. The last line that it prints says why."""


class Step(NamedTuple):
    name: str
    seconds: int
    """It is cut off after this long."""
    purpose: str
    commands: list[list]
    """Arguments to Python. Each runs, whatever became of the one before."""


def steps(options):
    """`options` are those of run.py."""
    device = ["--device", options.device]
    tiny = ["--tiny"] * options.tiny
    pytest = [
        *("-m", "pytest", "-c", os.devnull, f"--rootdir={HERE.parents[1]}", "--noconftest", "--import-mode=importlib"),
        *(
            "-p",
            "no:cacheprovider",
            "-p",
            "hypothesispytest",
            "-p",
            "anabranch_conformance.plugin",
            "-p",
            "every_result",
        ),
        *("-v", "-rfEs", "--tb=short", "--durations=10"),
    ]

    package = "--pyargs", "anabranch_conformance"

    def tests(file):
        """They run in a worker, which is replaced if it crashes, hangs or loses the device."""
        return [*pytest, *device, "--rule-workers=1", f"--rule-timeout={240 if options.tiny else 45}", HERE / file]

    def suite(examples):
        examples = options.examples or (1 if options.tiny else examples)
        return [*pytest, f"--rule-workers={options.workers}", f"--examples={examples}", *package]

    def other(backend):
        command = [HERE / "other_backend.py", *tiny, backend, *suite(5)]
        return Step(backend, 140, f"The suite on the GPU's {backend} device, if there is one", [command])

    demo = [["-m", "anabranch", "devices"], ["-m", "anabranch", "demo", *device]]
    return [
        Step("demo", 60, "What is found, and a few kernels checked against NumPy", demo),
        Step("hardware", 120, "CUDA's own limits and failures", [tests("hardware.py")]),
        Step("exchange", 100, "Arrays and streams shared with CuPy and PyTorch", [tests("exchange.py")]),
        Step("conformance", 400, "The whole suite", [[*suite(20), *device]]),
        Step("race", 160, "Our kernels beside hand-written CUDA", [[HERE / "race.py", *device, *tiny]]),
        Step("fusion", 75, "Whole programs, fused and unfused", [[HERE / "fusion_race.py", *device, *tiny]]),
        other("webgpu"),
        other("opencl"),
    ]
