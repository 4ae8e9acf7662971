"""`python -m anabranch_conformance.long_run`."""

from conformance_rig import run_python


def test_a_long_run_goes_on_from_its_log_and_keeps_reproducers(tmp_path):
    def run(device, count):
        options = [f"--device={device}", f"--count={count}", "--family=edges", "--log=log"]
        return run_python(tmp_path, "-m", "anabranch_conformance.long_run", *options).returncode

    assert run("c-rounding", 6) == 1
    found = (tmp_path / "log").read_text()
    assert "This script reproduces it" in found
    assert (run("c-rounding", 6), run("sound", 3)) == (1, 0)
    added = (tmp_path / "log").read_text().removeprefix(found).splitlines()
    assert added == [found.splitlines()[-1], "sound:0 seed 0: 3 checked, 0 disagree"]


def test_a_long_run_of_programs_has_a_count_of_its_own(tmp_path):
    (tmp_path / "log").write_text("sim:0 seed 0: 9 checked, 1 disagree\n")
    options = ["--programs", "--device=sim", "--count=2", "--log=log"]
    assert run_python(tmp_path, "-m", "anabranch_conformance.long_run", *options).returncode == 0
    assert (tmp_path / "log").read_text().splitlines()[-1] == "sim:0 programs seed 0: 2 checked, 0 disagree"
