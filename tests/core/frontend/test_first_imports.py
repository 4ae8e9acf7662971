"""A first launch imports only the parts of the front end that its kernel uses, and a cached one imports no compiler."""

import os
import subprocess
import sys

from anabranch.frontend import language_functions
from anabranch.frontend.library import lookup

PROGRAM = """
import math, sys
import numpy as np
import anabranch as ab

def halved(value):
    return np.float32(value) / 2

@ab.kernel
def plain(x):
    i = ab.index()
    for k in range(3):
        x[i] += halved(math.exp(min(x[i], k)))

with ab.device("cpu"):
    plain[4](np.zeros(4))
print(*sys.modules)
"""
UNUSED = ("arrays", "library.atomics", "library.complex_functions", "library.linear_algebra", "syntax.patterns")


def test_a_plain_kernel_imports_only_what_it_needs(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "ANABRANCH_CACHE_DIR": str(tmp_path), "ANABRANCH_OPTIMISER": "on"}
    compiled, cached = (subprocess.check_output([sys.executable, script], env=environment, text=True) for _ in range(2))
    assert not {f"anabranch.frontend.{name}" for name in UNUSED} & set(compiled.split())
    assert {"anabranch_cpu.compiler", "anabranch.codegen.pipeline"} & set(cached.split()) == set()
    assert "anabranch_cpu.compiler" in compiled.split()


def test_no_function_has_two_handlers():
    # Otherwise the one that ran would depend on what earlier kernels had imported.
    functions = language_functions()
    assert len(set(map(id, functions))) == len(functions)


def test_every_function_of_the_other_tables_makes_them_load():
    assert [each for table in lookup._seldom_used() for each in table if not lookup._may_be_seldom_used(each)] == []
