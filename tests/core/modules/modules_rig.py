"""Shared by the tests of modules. It reads and writes files by the manual's layout, not with the library's code."""

import hashlib
import json
import os
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import anabranch as ab

HEADER = 120
VERSION_1 = Path(__file__).with_name("version-1.abm")

COUNTING = """
import sys
import numpy as np
import anabranch as ab

compiled = []

def count_compiles(spec):
    backend = ab.device(spec)._state.backend
    compile = backend.compile
    backend.compile = lambda kernel, target: (compiled.append(kernel.name), compile(kernel, target))[1]
"""


def module_of(*kernels):
    module = ab.Module("test")
    for kernel in kernels:
        module.add(kernel)
    return module


def shipped(tmp_path, kernel, compiled=()):
    module_of(kernel).export(tmp_path / "test.abm", compiled)
    return ab.load_module(tmp_path / "test.abm")[kernel.__name__]


def take_apart(content):
    length = struct.unpack_from("<I", content, 12)[0]
    return json.loads(content[HEADER : HEADER + length]), content[HEADER + length :]


def put_together(manifest, data=b"", version=1, sizes=None):
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    fields = b"\x89ANB\r\n\x1a\n" + struct.pack("<IIQ", version, *(sizes or (len(text), len(data))))
    fields += hashlib.sha256(text).digest() + hashlib.sha256(data).digest()
    return fields + hashlib.sha256(fields).digest() + text + data


def python(script, *args, cwd=None, status=0, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, args)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stdout
