"""A few seconds of soak.py."""

import collections
import contextlib
import itertools

import needs
import pytest
import soak


@pytest.mark.parametrize(("specs", "steps"), [(("cpu", "opencl"), 100), (("sim",), 25)], ids=["cpu-opencl", "sim"])
def test_nothing_is_wrong_hung_or_leaked(specs, steps):
    with contextlib.closing(soak.soak([needs.device(spec) for spec in specs], seed=1, steps=steps)) as rounds:
        done, objects = zip(*itertools.islice(rounds, 4), strict=True)
    assert len(sum(done, collections.Counter())) == len(soak.BLOCKING | soak.AWAITING)
    assert objects[-1] < max(objects[:2]) + 1000
