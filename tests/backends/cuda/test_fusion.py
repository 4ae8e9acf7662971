"""What fusion saves on the stand-in."""

from cuda_rig import ROOT


def test_it_saves_launches_and_bytes(stand_in):
    assert "3 passed" in stand_in.pytest(ROOT / "tests/core/programs/test_savings.py")
