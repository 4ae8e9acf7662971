"""The toolchain: from C to a shared library's bytes, and from those to code in this process."""

import ctypes
import hashlib
import subprocess
import tempfile
from pathlib import Path

import anabranch as ab

COMMAND = ["cc", "-O0", "-ffp-contract=off", "-shared", "-fPIC", "-pipe", "-x", "c", "-", "-lm"]


def version() -> str:
    return subprocess.run(["cc", "--version"], capture_output=True, text=True).stdout.partition("\n")[0]


def build(source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        done = subprocess.run([*COMMAND, "-o", str(library)], input=source, capture_output=True, text=True)
        if done.returncode:
            raise ab.CompileError("cc refused the kernel", code="cc-refused", note=done.stderr)
        return library.read_bytes()


def load(code: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, hashlib.sha256(code).hexdigest())  # The loader knows a library by its path.
        library.write_bytes(code)
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise ab.CompileError("the kernel cannot be loaded", code="cc-refused", note=str(error)) from None
