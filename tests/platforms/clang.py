"""Compiles the OpenCL C of the conformance suite's kernels for GPUs: `clang.py FOLDER [OPTION...]`.

The suite runs on a driver for the processor, with the options given to pytest. Each kernel that it compiles is also
printed as for a GPU, and clang compiles that text for each of `TARGETS`. Nothing that clang makes is run.
"""

import dataclasses
import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from packages import library_path, unpack_debian

from anabranch.spi import codegen, ir
from anabranch_opencl.backend import OpenClBackend
from anabranch_opencl.compiler.dialect import OpenClC

TARGETS = {
    "AMD": "--target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -S",
    "NVIDIA": "--target=nvptx64-nvidia-nvcl -march=sm_80 -S"
    " -Xclang -cl-ext=+cl_khr_int64_base_atomics,+cl_khr_int64_extended_atomics",
    "SPIR": "--target=spir64 -emit-llvm -c",
}
GPU_SHARED_BYTES = 64 << 10
"""One rule fills the device's shared memory, and a processor has more."""
# Generated kernels compare a value with itself or with a limit of its type, as users' kernels may.
OPTIONS = "-x cl -cl-std=CL1.2 -O2 -Wall -Werror -Wno-unused -Wno-tautological-compare"


def collect(folder, options):
    """Writes the sources into the folder, and gives the suite's status."""
    compile_for_driver = OpenClBackend.compile

    def compile_and_keep(backend, kernel, target):
        gpu = dataclasses.replace(target, features=tuple(name for name in target.features if name != "cpu"))
        source = codegen.print_c(OpenClC(kernel, gpu)).encode()
        shared = [each.size * each.element.nbytes for each in kernel.memories if each.space is ir.Space.SHARED]
        if sum(shared) <= GPU_SHARED_BYTES:
            (folder / f"{hashlib.sha256(source).hexdigest()[:16]}.cl").write_bytes(source)
        return compile_for_driver(backend, kernel, target)

    with mock.patch.object(OpenClBackend, "compile", compile_and_keep):
        suite = ["--pyargs", "anabranch_conformance", "--device=opencl", "--rule-workers=0"]
        # The package is imported already, which pytest would warn of.
        return pytest.main(["-q", "-Wignore::pytest.PytestAssertRewriteWarning", *suite, *options])


def refusals(root, target, sources):
    def refusal(source):
        command = [root / "usr/lib/llvm-19/bin/clang", *f"{OPTIONS} {target}".split(), source, "-o", os.devnull]
        environment = {**os.environ, "LD_LIBRARY_PATH": f"{library_path(root)}:{root}/usr/lib/llvm-19/lib"}
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        return run.returncode and f"{source}: status {run.returncode}\n{run.stderr}"

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(filter(None, threads.map(refusal, sources)))


def main(folder, options):
    root = unpack_debian(folder / "clang", "clang-19")
    shutil.rmtree(folder / "sources", ignore_errors=True)
    (folder / "sources").mkdir()
    failed = collect(folder / "sources", options)
    sources = sorted((folder / "sources").iterdir())
    for name, target in TARGETS.items():
        refused = refusals(root, target, sources)
        print(
            *refused, f"{name}: {len(sources) - len(refused)} of {len(sources)} kernels compile", sep="\n", flush=True
        )
        failed = failed or refused
    return 1 if failed or not sources else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
