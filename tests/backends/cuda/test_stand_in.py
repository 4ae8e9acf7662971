"""The backend, the scripts for a real GPU, and the stand-in's own rules, each run on the stand-in."""

import os
import re

import pytest
from cuda_rig import HERE
from left_out_rules import WAITS_FOR_EVER

SHARES = {
    "numbers": "test_arithmetic.py or test_casts.py or test_result_types.py or test_maths.py",
    "algorithms": "test_algorithms.py or test_random.py or test_generated.py or test_corpus.py",
}
SHARES["the_rest"] = f"not ({' or '.join(SHARES.values())})"
"""The conformance suite in parts, for several workers."""
TOO_SLOW = "test_more_items_than_32_bits_can_count or test_huge.py"
"""They take a host core minutes. inside/mishaps.py compiles such kernels."""
DEAR = "test_integer_operators or of_two_dtypes or (test_algorithms.py and each_dtype)"
"""Rules whose kernels NVRTC is slow to build. They run for two dtypes, unless CUPY_STAND_IN_ALL is set."""
CORPUS = "list_length or bvh_nearest_hit or reduce_and_look_up or stamp_and_count or bitonic_sort"
"""Of the corpus only these run, unless CUPY_STAND_IN_ALL is set."""
LEFT_OUT = f"{TOO_SLOW} or (({DEAR}) and not (-int64 or float32)) or (test_corpus.py and not ({CORPUS}))"


@pytest.mark.parametrize("name", ["rules", "signatures", "mishaps"])
def test_inside(stand_in, name):
    assert "skipped" not in stand_in.pytest(HERE / "inside" / f"{name}.py")


@pytest.mark.parametrize(
    ("step", "evidence"),
    [
        ("hardware", r"\n +\d+ passed\n"),
        ("exchange", r"\n +(19 passed, 16 skipped|35 passed)\n"),
        ("race", r"\nlaunch +ours"),
    ],
)
def test_the_command_for_a_gpu(stand_in, packed, tmp_path, step, evidence):
    """Only PyTorch's half of the exchange is left out, and Numba's kernels run on its simulator."""
    variables = {"NUMBA_ENABLE_CUDASIM": "1", "CUPY_STAND_IN_ALSO_FOR": "sm_90", "PYTEST_ADDOPTS": "-W error"}
    output = stand_in.rehearse(packed, "--out", tmp_path, step, **variables)
    assert re.search(evidence, output), output
    assert f"{step}: passed" in (tmp_path / "summary.txt").read_text()


@pytest.mark.parametrize("share", SHARES)
def test_it_conforms_and_nvrtc_builds_its_kernels_with_no_warning(stand_in, packed, tmp_path, share):
    """The first GPU is an sm_75, and a warning is a violation. Without CUPY_STAND_IN_ALL, sm_90 gets a sample."""
    chosen = SHARES[share] if os.environ.get("CUPY_STAND_IN_ALL") else f"({SHARES[share]}) and not ({LEFT_OUT})"
    chosen = f"({chosen}) and not {WAITS_FOR_EVER}"
    arguments = "--workers", "0", "--out", tmp_path, "conformance"
    stand_in.rehearse(packed, *arguments, PYTEST_ADDOPTS=f"-W error -k '{chosen}'", CUPY_STAND_IN_ALSO_FOR="sm_90")
    skips = re.findall(r"^SKIPPED .*?: (.*)", (tmp_path / "conformance.log").read_text(), re.MULTILINE)
    expected = "copies host memory|lacks (the extension|the memory|a debug)|after a fork"
    assert [each for each in skips if not re.search(expected, each)] == []
    assert len(stand_in.compiled) > 20
