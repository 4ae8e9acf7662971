"""Modules and pickles in a process that has none of the source files."""

import copy
import dataclasses
import os
import pickle
import shutil

import needs
import numpy as np
import pytest
from modules_rig import COUNTING, python, shipped

import anabranch as ab
from anabranch.kernels import stored_binaries as keys

HELPERS = """
import numpy as np
OFFSETS = np.array([10, 20, 30], np.int32)

def offset(i):
    return OFFSETS[i]
"""

LIBRARY = """
import sys
import numpy as np
import anabranch as ab
import helpers

library = ab.Module("library")

@library.add
@ab.kernel
def shift(x, out):
    i = ab.index()
    out[i] = x[i] + helpers.offset(i)

x = np.zeros(3, np.float32)
library.export(sys.argv[1], [shift[3].compile(x, x.copy(), target=spec) for spec in sys.argv[2:]])
"""

USER = f"""{COUNTING}
written = []
sys.addaudithook(lambda event, args: event == "open" and args[2] & 3 and written.append(str(args[0])))
shift = ab.load_module(sys.argv[1])["shift"]
print(written, "helpers" in sys.modules)
for spec in ("cpu", "opencl"):
    count_compiles(spec)
    with ab.device(spec):
        for dtype in (np.float32, np.int32):
            out = np.zeros(3, dtype)
            shift[3](np.ones(3, dtype), out)
            print(spec, out.sum(), compiled.count("shift"))
try:
    shift[4](np.ones(4), np.ones(4))
except ab.KernelError as error:
    print(error.location.lineno, "return OFFSETS[i]" in str(error))
"""


@pytest.mark.parametrize(("built_for", "counts"), [(["cpu", "opencl"], [0, 1, 1, 2]), (["cpu"], [0, 1, 2, 3])])
def test_a_module_runs_without_its_sources_and_compiles_only_what_it_lacks(tmp_path, built_for, counts):
    needs.device("opencl")
    sources, path = tmp_path / "sources", tmp_path / "library.abm"
    sources.mkdir()
    (sources / "helpers.py").write_text(HELPERS)
    (sources / "library.py").write_text(LIBRARY)
    python("import library", path, *built_for, cwd=sources, PYTHONHASHSEED=1)
    shutil.rmtree(sources)
    lines = python(USER, path, ANABRANCH_CACHE_DIR=tmp_path / "cache", PYTHONHASHSEED=2, PYTHONDONTWRITEBYTECODE=1)
    runs = ["cpu 63.0", "cpu 63", "opencl 63.0", "opencl 63"]
    assert lines.splitlines() == ["[] False", *(f"{run} {n}" for run, n in zip(runs, counts, strict=True)), "6 True"]


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The names of the kernels that are compiled for the processor, with no disk cache to spare them."""
    backend, names = ab.device("cpu")._state.backend, []
    compile = backend.compile
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", os.devnull)
    monkeypatch.setattr(backend, "compile", lambda kernel, to: (names.append(kernel.name), compile(kernel, to))[1])
    return names


@pytest.mark.parametrize(
    ("change", "fits"),
    [
        ({}, True),
        ({"without": "timing"}, True),
        ({"without": "atomics64"}, False),
        ({"toolchain": "an older one"}, False),
        ({"arch": "another"}, False),
        ({"__version__": "0.0.0"}, False),
        ({"_code_generator": lambda kind: "edited"}, False),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else None,
)
def test_a_binary_from_another_target_or_compiler_is_not_used(tmp_path, monkeypatch, compiled, change, fits):
    kernel, out = ab.kernel_from_source("def seven(out): out[0] = 7"), np.zeros(1)
    result = kernel[1].compile(out)
    with monkeypatch.context() as patch:
        for name, value in change.items():
            if name.startswith("_"):
                patch.setattr(keys, name, value)
            else:
                made = result._specialisation
                fields = {"capabilities": made.target.capabilities - {value}} if name == "without" else change
                patch.setattr(made, "target", dataclasses.replace(made.target, **fields))
        loaded = shipped(tmp_path, kernel, [result])
    compiled.clear()
    loaded[1](out)
    assert (out[0], compiled) == (7, [] if fits else ["seven"])


def test_a_binary_is_not_used_after_a_constant_or_an_option_changed(tmp_path, compiled):
    gain, out = 1, np.zeros(1)

    @ab.kernel
    def store(out):
        out[0] = gain

    stale, gain = store[1].compile(out), 2
    shipped(tmp_path, store, [stale])[1](out)
    assert (out[0], compiled) == (2, ["store"] * 2)
    loaded = shipped(tmp_path, store, [store[1].compile(out)])
    compiled.clear()
    loaded.with_options(flow_only=False)[1](out)
    assert compiled == []
    loaded.with_options(math="strict")[1](out)
    assert compiled == ["store"]


def test_cubins_are_built_and_stored_with_no_gpu(tmp_path, monkeypatch):
    kernel, x = ab.kernel_from_source("def bump(x): x[ab.index()] += 1"), np.zeros(8, np.float32)
    needs.installed("cupy", "anabranch[cuda13]")
    cubin = kernel[8].compile(x, target="cuda:sm_90")
    loaded = shipped(tmp_path, kernel, [cubin])
    assert cubin.binary.startswith(b"\x7fELF")
    assert cubin.binary in (tmp_path / "test.abm").read_bytes()
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path / "cache"))
    assert loaded[8].compile(x, target="cuda:sm_90").binary == cubin.binary
    assert not (tmp_path / "cache").exists()
    assert loaded[8].compile(x, target="cuda:sm_80").binary != cubin.binary


SENDER = """
import pickle, sys, cloudpickle
import anabranch as ab
GAIN = 3

def amplified(x):
    return GAIN * x

@ab.kernel
def amplify(x):
    x[ab.index()] = amplified(x[ab.index()])

with open(sys.argv[1], "wb") as file:
    for pickler in (pickle, cloudpickle, pickle):
        pickler.dump((amplify, ab.arange(6, dtype=ab.int32)[::-2]), file)
"""

RECEIVER = f"""{COUNTING}
import pickle
count_compiles("cpu")
with open(sys.argv[1], "rb") as file, ab.device("cpu"):
    for _ in range(3):
        kernel, array = pickle.load(file)
        kernel[3](array)
        print(array.numpy().tolist(), compiled.count("amplify"))
"""


def test_kernels_from_main_and_arrays_are_pickled_and_compile_once(tmp_path):
    python(SENDER, tmp_path / "pickles", ANABRANCH_DEVICE="cpu")
    assert python(RECEIVER, tmp_path / "pickles", ANABRANCH_CACHE_DIR=os.devnull) == "[15, 9, 3] 1\n" * 3


def test_a_pickle_gives_the_kernel_itself_until_its_constants_change():
    gain, out = 1, np.zeros(1)

    @ab.kernel
    def store(out):
        out[0] = gain

    content = pickle.dumps(store)
    assert pickle.loads(content) is copy.deepcopy(store) is store
    gain = 2
    earlier = pickle.loads(content)
    earlier[1](out)
    assert (out[0], pickle.dumps(earlier)) == (1, content)
    assert pickle.loads(content) is earlier
