"""The suite fails each faulty backend, by a rule whose name points at the fault.

With ANABRANCH_FAULTY_RULES=all, each backend also meets the whole suite. That takes about an hour.
"""

import json
import os
import re

import pytest
from conformance_rig import conformance, run_python
from faulty_backends import EXPECTED


def test_each_fault_is_caught_by_its_rule_which_a_sound_backend_passes(tmp_path):
    assert len(EXPECTED) >= 25
    rules = {f"anabranch_conformance.{rule.partition('[')[0]}" for rule in EXPECTED.values()}
    devices = [f"--device={name}" for name in ("sound", *EXPECTED)]
    options = ["-p", "faulty_backends", "-rA", "--tb=line", "--rule-workers=0"]
    output = run_python(tmp_path, "-m", "pytest", *options, *devices, "--pyargs", *sorted(rules), COLUMNS="300").stdout
    lines = re.findall(r"^(PASSED|FAILED) \S*::\w+\[(.*?)\]", output, re.MULTILINE)
    passed, failed = ([case for outcome, case in lines if outcome == each] for each in ("PASSED", "FAILED"))
    assert [name for name in EXPECTED if not any(f"-{name}-" in f"-{case}-" for case in failed)] == [], output
    not_claimed = len(re.findall(r"^SKIPPED .*sound:0 lacks the capability", output, re.MULTILINE))
    assert sum("sound" in case for case in passed) + not_claimed == len(set(EXPECTED.values())), output


if os.environ.get("ANABRANCH_FAULTY_RULES") == "all":

    @pytest.mark.parametrize("name", EXPECTED)
    def test_the_whole_suite_reaches_the_rule_for(name, tmp_path):
        assert conformance(tmp_path, "--device", name, "--examples=1", "--json=report.json").returncode == 1
        (device,) = json.loads((tmp_path / "report.json").read_text())["devices"]
        assert {rule["name"]: rule["outcome"] for rule in device["rules"]}[EXPECTED[name]] == "failed"
