"""The generated kernels and the corpus, as a fixed list of jobs, and the source that they are meant to exercise."""

import contextlib
import importlib.util
import os
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

NOT_OPTIMISER = {
    *("checking_mode", "maths"),  # The checking mode and the maths functions have tests of their own.
    *("interpreter.py", "remarks.py", "listings.py", "settings.py", "target.py"),
    *("dialect.py", "printer.py", "templates.py"),
}
FAMILIES = {"stencils": 3, "kernels": 3, "group_kernels": 1, "idioms": 4, "walks": 4, "mutants": 1}
FAMILIES |= {"edges": 5, "tight_fits": 5, "hazards": 4, "exits": 1, "products": 2, "rows": 3}
PLACES = {"avx2": 7, "avx512": 5, "aarch64": 4, "opencl": 3, "webgpu": 1, "portable": 1}
"""The cpu backend with the vectors of three processors, and devices that take the passes for GPUs."""
FOR_GPUS = ("opencl", "webgpu", "portable")
"""The last is opencl without 64-bit integers."""


def sources():
    """The files of the optimiser, and of the cpu's planner and emitter. It imports none of them."""
    core, cpu = (Path(importlib.util.find_spec(name).origin).parent for name in ("anabranch", "anabranch_cpu"))
    found = [*(core / "codegen").rglob("*.py"), *(cpu / "compiler").rglob("*.py")]
    return sorted(path for path in found if NOT_OPTIMISER.isdisjoint(path.parts[-2:]))


class Job(NamedTuple):
    place: str
    family: str
    """Or the name of an algorithm of the corpus."""
    seed: int


def jobs(count):
    """Each algorithm in each of three dtypes, and then `count` generated kernels."""
    from anabranch_conformance.corpus import ALGORITHMS

    dice = random.Random(0)
    families = [name for name in ALGORITHMS for _ in range(3)] + [None] * count
    return [
        Job(*dice.choices([*PLACES], PLACES.values()), family or dice.choices([*FAMILIES], FAMILIES.values())[0], seed)
        for seed, family in enumerate(families)
    ]


@contextlib.contextmanager
def _at(place):
    import anabranch as ab
    from anabranch_cpu.processors import Processor

    if place in FOR_GPUS:
        with ab.device("opencl" if place == "portable" else place) as device:
            lacking = {"int64", "atomics64"} if place == "portable" else set()
            target = replace(device._state.target, capabilities=device.capabilities - lacking)
            compile = device._state.backend.compile
            with (
                mock.patch.object(device.context._engine, "target", target),
                mock.patch.object(device, "capabilities", target.capabilities),
                mock.patch.object(
                    device._state.backend, "compile", lambda kernel, _: compile(kernel, device._state.target)
                ),
            ):
                yield device
        return
    # LLVM builds vectors of any shape from the host's instructions, so the code for other processors can run here.
    host = Processor.host()
    shape = Processor.named(place)._replace(triple=host.triple, cpu=host.cpu, features=host.features)
    with ab.device("cpu") as device, mock.patch.object(Processor, "of", return_value=shape):
        yield device


def run(job):
    """Raises unless the job's results are the oracle's."""
    from anabranch_conformance import comparing, oracle
    from anabranch_conformance.corpus import ALGORITHMS, corpus_case
    from anabranch_conformance.fuzzer.generating import generate_for_device, random_setting

    dice = random.Random(job.seed)
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, ANABRANCH_CACHE_DIR=cache),
        _at(job.place) as device,
    ):
        if job.family in ALGORITHMS:
            case = corpus_case(job.family, ALGORITHMS[job.family].dtypes[job.seed % 3], job.seed, device.capabilities)
            cases = [replace(case, setting=random_setting(dice))] if case else []
        else:
            small = job.place in FOR_GPUS or dice.random() < 0.8
            cases = generate_for_device(job.family, job.seed, may_fault=dice.random() < 0.4, small=small).cases()
        comparing.kernel_for.cache_clear()
        with contextlib.suppress(oracle.UnspecifiedError):
            for case in cases:
                comparing.check(case)
