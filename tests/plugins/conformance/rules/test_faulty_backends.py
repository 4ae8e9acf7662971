"""The suite fails each faulty backend, by a rule whose name points at the fault.

Those for the rules in `THOROUGH` take minutes together, so only a sample of the quick ones runs by default. With
ANABRANCH_FAULTY_RULES=all they all run, and each of the others also meets the whole suite. That takes over an hour.
"""

import json
import os
import random
import re

import pytest
from conformance_rig import conformance, rules_of_the_suite, run_python
from faulty_backends import EXPECTED, sound_twin

IS_ALL = os.environ.get("ANABRANCH_FAULTY_RULES") == "all"
SLOW = ("test_driver_waits::", "test_huge::", "test_backend::test_closing", "test_indexing::test_more_items")
SLOW += ("test_driver_extensions::test_a_waiting_queue",)
THOROUGH = ("test_backend", "test_driver", "test_thresholds", "test_huge", "test_special_values", "test_leaks")
THOROUGH += ("test_native::test_one_array", "test_native::test_a_parameter")
"""Each rule whose name begins so has a faulty backend."""


def batches():
    """One process runs many backends. It collects every rule for each of them, so they share few files."""
    quick = [name for name, rule in EXPECTED.items() if not rule.startswith(SLOW)]
    sampled = [name for name in quick if EXPECTED[name].startswith(THOROUGH)]
    found = {"basics": [name for name in quick if name not in sampled]}
    if not IS_ALL:
        return found | {"sample": random.Random(0).sample(sampled, 12)}
    for name, rule in EXPECTED.items():
        if name not in found["basics"]:
            found.setdefault(rule.partition("::")[0], []).append(name)
    return found


@pytest.mark.parametrize("names", batches().values(), ids=batches())
def test_each_fault_is_caught_by_its_rule_which_a_sound_backend_passes(tmp_path, names):
    rules = {f"anabranch_conformance.{EXPECTED[name].partition('[')[0]}" for name in names}
    controls = {(sound_twin(name), EXPECTED[name]) for name in names}
    devices = [f"--device={name}" for name in (*sorted({twin for twin, _ in controls}), *names)]
    options = ["-p", "faulty_backends", "-rA", "--tb=line", "--rule-workers=0"]
    output = run_python(tmp_path, "-m", "pytest", *options, *devices, "--pyargs", *sorted(rules), COLUMNS="400").stdout
    print(output)
    lines = re.findall(r"^(PASSED|FAILED) \S*::\w+\[(.*?)\]", output, re.MULTILINE)
    passed, failed = ([case for outcome, case in lines if outcome == each] for each in ("PASSED", "FAILED"))
    assert [name for name in names if not any(f"-{name}-" in f"-{case}-" for case in failed)] == []
    not_claimed = re.findall(r"^SKIPPED \[(\d+)\] .* lacks (?:the cap|the ext|a debug)", output, re.MULTILINE)
    assert len(failed) == len(names)
    assert len(passed) + sum(map(int, not_claimed)) == len(controls)


def test_each_rule_about_the_driver_has_a_faulty_backend():
    caught = {rule.partition("[")[0] for rule in EXPECTED.values()}
    assert caught <= rules_of_the_suite()
    uncovered = {rule for rule in rules_of_the_suite() - caught if rule.startswith(THOROUGH)}
    assert uncovered == {"test_leaks::test_scopes_and_flows_do_not_leak_arrays"}, "only the core can break this one"


if IS_ALL:

    @pytest.mark.parametrize("name", batches()["basics"])
    def test_the_whole_suite_reaches_the_rule_for(name, tmp_path):
        assert conformance(tmp_path, "--device", name, "--examples=1", "--json=report.json").returncode == 1
        (device,) = json.loads((tmp_path / "report.json").read_text())["devices"]
        assert {rule["name"]: rule["outcome"] for rule in device["rules"]}[EXPECTED[name]] == "failed"
