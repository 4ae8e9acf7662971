"""What is hidden from Intel's runtime for processors. Only `tox -e intel` has that driver."""

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch_opencl.discovery import features


def mark(out, k):
    i = ab.index()
    if i % 256 == 0 or i == k or i < k or out[i] == k:
        out[i] = 1


@pytest.mark.parametrize(("feature", "count"), [("cpu", 2), ("absent", 0)])
def test_only_the_tests_that_it_misreads_are_hidden_and_they_keep_their_meaning(monkeypatch, tmp_path, feature, count):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(features, "BOUNDS_LOOPS_BY_EXITS", feature)
    kernel, out = ab.kernel(mark, checked=False), np.zeros(600, np.int32)
    with needs.device("opencl"):
        kernel[600](out, 2)
        source = kernel[600].compile(out, 2).source
    assert np.flatnonzero(out).tolist() == [0, 1, 2, 256, 512]
    assert source.count("get_global_offset") == count
