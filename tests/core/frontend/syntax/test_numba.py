"""What a kernel may keep of Numba's."""

import pickle

import numba
import numpy as np

import anabranch as ab


@numba.njit
def squared(x):
    return x * x


@ab.kernel
def running(a, out):
    i, total = ab.index(), 0
    for k in numba.prange(1, i + 2):
        total += squared(a[k])
    out[i] = total


def test_a_prange_and_a_jitted_helper_run_and_are_stored(tmp_path):
    module = ab.Module("kernels")
    module.add(running)
    module.export(tmp_path / "kernels.abm")
    for kernel in (running, pickle.loads(pickle.dumps(running)), ab.load_module(tmp_path / "kernels.abm")["running"]):
        kernel[3](np.float64([3, -1, 4, 2]), out := np.zeros(3))
        assert out.tolist() == [1, 17, 21]
