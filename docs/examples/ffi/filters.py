"""Build filters.c with the system's C compiler, and call it between kernels. Needs `anabranch[ffi]`."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tvm_ffi import libinfo

import anabranch as ab


@ab.kernel
def noisy_wave(x: Any, cycles: float) -> None:
    i = ab.index()
    x[i] = np.cos(2 * np.pi * cycles * i / x.size) + 0.2 * ab.random.normal(1, i)


def build(source: Path, library: Path) -> Path:
    runtime = Path(libinfo.find_libtvm_ffi()).parent
    headers = [f"-I{libinfo.find_include_path()}", f"-I{libinfo.find_dlpack_include_path()}"]
    linking = [f"-L{runtime}", "-ltvm_ffi", f"-Wl,-rpath,{runtime}"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, "-O2", "-shared", "-fPIC", *headers, source, "-o", library, *linking], check=True)
    return library


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        filters = ab.load_module(build(Path(__file__).with_name("filters.c"), Path(folder, "filters.so")))
    crossings = ab.system_library["filters.crossings"]

    x = ab.empty(10_000, ab.float32, device="cpu")
    noisy_wave[x.size](x, 5)
    print("crossings with noise:", crossings(x))
    for _ in range(2):
        filters["smooth"](x, 0.02)
    print("crossings when smooth:", crossings(x))
    try:
        filters["smooth"](x, 2.0)
    except ValueError as error:
        print("refused:", error.args[0])


if __name__ == "__main__":
    main()
