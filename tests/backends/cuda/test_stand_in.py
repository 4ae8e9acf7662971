"""The backend, the scripts for a real GPU, and the stand-in's own rules, each run on the stand-in."""

import re

import pytest
from cuda_rig import HERE, ROOT


@pytest.mark.parametrize("name", ["rules", "signatures", "mishaps"])
def test_inside(stand_in, name):
    assert "skipped" not in stand_in.pytest(HERE / "inside" / f"{name}.py")


@pytest.mark.parametrize(
    ("step", "evidence"),
    [("hardware", r"\n\d+ passed in"), ("exchange", r"\n(8 passed, 8 skipped|16 passed)"), ("race", r"\nlaunch +ours")],
)
def test_the_command_for_a_gpu(stand_in, tmp_path, step, evidence):
    """Only PyTorch's half of the exchange is left out, and Numba's kernels run on its simulator."""
    arguments = ROOT / "tests/gpu/run.py", "--tiny", "--out", tmp_path, step
    output = stand_in.python(*arguments, NUMBA_ENABLE_CUDASIM="1", CUPY_STAND_IN_ALSO_FOR="sm_90")
    assert re.search(evidence, output), output
    assert f"{step}: passed" in (tmp_path / "summary.txt").read_text()
