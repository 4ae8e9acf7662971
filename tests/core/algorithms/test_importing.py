import subprocess
import sys

import pytest

import anabranch as ab


def test_the_modules_load_when_they_are_first_named():
    script = """
import sys
import anabranch as ab
assert not {"anabranch.algorithms", "anabranch.random"} & set(sys.modules)
assert {"algorithms", "random"} <= set(dir(ab))
assert ab.algorithms.sum is sys.modules["anabranch.algorithms"].sum
assert 0 <= ab.random.uniform(1, 2) < 1
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


def test_other_names_are_still_missing():
    with pytest.raises(AttributeError, match="no attribute 'algorithm'"):
        _ = ab.algorithm
