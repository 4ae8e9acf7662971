"""Small matrices that lie one after another are moved by wide accesses and shuffles."""

import dataclasses

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer import FAMILIES, find_disagreement
from anabranch_cpu.compiler.emit import interleaved_accesses


@ab.kernel
def transpose_and_scale(matrices, scales, which, out):
    p = ab.index()
    matrix = matrices[p].T.copy()
    matrices[p] = -matrix
    out[p] = matrix * scales[which[p]]  # After a store, the check is a real one, so this is under a mask.


@pytest.mark.parametrize(("side", "dtype"), [(3, np.float32), (4, np.int64)])
def test_records_of_up_to_sixteen_elements(side, dtype):
    count = 20_003
    start = np.arange(count * side * side).astype(dtype).reshape(count, side, side)
    which, scales = np.arange(count) % 2, np.array([1, 2], dtype)
    with ab.device("cpu"):
        matrices, out = start.copy(), np.zeros_like(start)
        transpose_and_scale[count](matrices, scales, which, out)
        assert (matrices == -start.mT).all()
        assert (out == start.mT * scales[which, None, None]).all()
        remarks = transpose_and_scale[count].compile(matrices, scales, which, out, target="cpu:avx512").explain()
        assert ("one by one" in remarks, remarks.count("gather:"), remarks.count("scatter:")) == (False, 1, 0)

        which[5000], out[...] = 2, -1
        with pytest.raises(ab.KernelError):
            transpose_and_scale[count](matrices, scales, which, out)
        assert (out[5000] == -1).all()


@pytest.mark.parametrize(("arch", "seed", "fields"), [("avx2", 833, 16), ("avx512", 2626, 8)])
def test_generated_records_are_transposed_in_rounds(arch, seed, fields, compile_as, monkeypatch):
    compile_as(arch)
    moved = set()
    for name in ("_zipped", "_unzipped"):
        function = getattr(interleaved_accesses, name)
        monkeypatch.setattr(
            interleaved_accesses, name, lambda at, each, f=function: (moved.add((f, len(each))), f(at, each))[1]
        )
    kernel = dataclasses.replace(FAMILIES["idioms"].generate(seed, may_fault=False), setting=Setting("check"))
    with ab.device("cpu"):
        assert find_disagreement(kernel) is None
    assert [count for _, count in moved] == [fields, fields]
