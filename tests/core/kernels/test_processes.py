"""Kernels in whole programs: how they were typed, and the disk cache that processes share."""

import os
import subprocess
import sys

import pytest

COUNTING = """
import sys
import numpy as np
import anabranch as ab

backend, compiled = ab.device("cpu")._state.backend, []
compile = backend.compile
backend.compile = lambda kernel, target: (compiled.append(kernel.name), compile(kernel, target))[1]
out = np.zeros(1)
"""

GAIN = f"""{COUNTING}
GAIN = int(sys.argv[1])

@ab.kernel
def amplify(out):
    out[0] = GAIN

amplify[1](out)
print(int(out[0]), len(compiled))
"""

MANY = f"""{COUNTING}
for n in range(30):
    ab.kernel_from_source(f"def k(out): out[0] += {{n}}")[1](out)
print(int(out[0]), len(compiled))
"""

TYPED = """
import numpy as np, anabranch as ab
def k(out): out[0] = 1

def k(out): out[0] = 2

out = np.zeros(1)
try: ab.kernel(k)[1](out); print("result", out[0])
except ab.CompileError as error: print("error", error)

"""


@pytest.fixture
def start(tmp_path):
    environment = {**os.environ, "ANABRANCH_CACHE_DIR": str(tmp_path / "cache"), "ANABRANCH_DEVICE": "cpu"}

    def start(*args):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([sys.executable, *args], cwd=tmp_path, env=environment, text=True, **pipes)

    (tmp_path / "gain.py").write_text(GAIN)
    (tmp_path / "many.py").write_text(MANY)
    return start


def finish(process, typed=None):
    output, errors = process.communicate(typed, timeout=120)
    assert process.returncode == 0, errors
    return output.strip()


def test_another_process_hits_the_cache_but_never_gets_a_stale_value(start):
    assert [finish(start("gain.py", gain)) for gain in "232"] == ["2 1", "3 1", "2 0"]


@pytest.mark.parametrize("kept", [0.5, 0])
def test_a_damaged_cache_is_repaired(start, tmp_path, kept):
    finish(start("gain.py", "2"))
    for path in (tmp_path / "cache").rglob("*.anabranch"):
        os.truncate(path, int(path.stat().st_size * kept))
    assert [finish(start("gain.py", "2")) for _ in range(2)] == ["2 1", "2 0"]


def test_four_processes_build_the_same_kernels_at_once(start):
    processes = [start("many.py") for _ in range(4)]
    assert [finish(process).split()[0] for process in processes] == ["435"] * 4
    assert finish(start("many.py")) == "435 0"


@pytest.mark.parametrize(
    ("args", "typed"),
    [(["-c", TYPED], None), (["-i"], TYPED), (["-"], TYPED), (["-c", f"exec({TYPED!r})"], None)],
    ids=["command", "prompt", "stdin", "exec"],
)
def test_a_kernel_with_no_file_runs_or_names_the_way_out(start, args, typed):
    output = finish(start(*args), typed)
    assert output == "result 2.0" or (output.startswith("error") and "ab.kernel_from_source" in output)


def test_a_later_edit_of_the_file_changes_nothing(start, tmp_path):
    edit = "open(__file__, 'w').write('\\n' * 9 + 'def amplify(out): out[0] = 7\\n' * 9)\n"
    (tmp_path / "edited.py").write_text(GAIN.replace("amplify[1]", f"{edit}amplify[1]"))
    assert finish(start("edited.py", "2")) == "2 1"


def test_importing_the_library_loads_nothing_heavy(start):
    heavy = "llvmlite anabranch_cpu anabranch_sim anabranch.frontend asyncio click rich concurrent.futures platformdirs"
    loaded = finish(start("-c", "import sys, anabranch; print(*sys.modules)")).split()
    assert not {*heavy.split(), "pluggy"} & set(loaded)
