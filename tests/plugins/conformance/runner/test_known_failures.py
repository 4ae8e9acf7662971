"""The list of known failures: its patterns, and entries that have gone stale."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from conformance_rig import run_python

from anabranch_conformance.runner import known_failures, report
from anabranch_conformance.runner.areas import area_of
from anabranch_conformance.runner.collection import DEVICE_PARAMETER, Rule, rule_files, rule_of
from anabranch_conformance.runner.patterns import RulePattern
from anabranch_conformance.runner.results import ResultCollector, RuleResult

NAME = "test_casts::test_view[float32]"


@pytest.mark.parametrize(
    ("pattern", "covers"),
    [
        *((pattern, True) for pattern in (NAME, "test_casts", "test_casts::test_view", "*[float32]", "test_c*")),
        *((pattern, False) for pattern in ("test_cast", "test_casts::test_vie", "*[float64]", "test_view", "*sim*")),
        *((pattern, True) for pattern in (f"{NAME} on sim", "test_casts on SIM:0", "a/b/test_casts.py::test_view")),
        *((pattern, False) for pattern in (f"{NAME} on cpu", "test_casts on sim:1", "*::test_view[cpu-float32]")),
    ],
)
def test_what_a_pattern_covers(pattern, covers):
    assert RulePattern(pattern).covers(Rule(NAME, "sim", area_of("test_casts"))) is covers


def test_each_rule_of_the_suite_is_named_by_what_is_printed_for_it(tmp_path):
    listing = run_python(tmp_path, "-m", "pytest", "--co", "-q", "--pyargs", "anabranch_conformance", "--device=sim")
    rules, files = [], rule_files()
    for nodeid in (line for line in listing.stdout.splitlines() if ".py::" in line):
        file, _, name = nodeid.partition("::")
        spec = SimpleNamespace(params={DEVICE_PARAMETER: "sim"})
        if "sim" in name:
            rules.append((nodeid, rule_of(SimpleNamespace(path=files[Path(file).stem], name=name, callspec=spec))))
    assert len({rule.name for _, rule in rules}) == len(rules) > 1000
    for nodeid, rule in rules:
        names = [rule.name, f"{rule.name} on sim", nodeid, rule.name_with("sim:0")]
        (tmp_path / "known").write_text("".join(f"{name}\n{name}  # see [1] # 2\n" for name in names), "utf-8")
        entries = known_failures.read(tmp_path / "known")
        assert [entry.reason for entry in entries] == ["no reason given", "see [1] # 2"] * len(names)
        assert all(entry.pattern.is_exactly(rule) for entry in entries), nodeid


@pytest.mark.parametrize(
    ("line", "outcome", "problem", "conforms"),
    [
        ("test_casts", "passed", "test_casts passes, so take it off the list", False),
        ("test_nonesuch # gone", "passed", "there is no rule test_nonesuch", False),
        ("test_casts", "known", None, False),
        ("# test_casts", "passed", None, True),
        ("test_casts on cpu", "passed", None, True),
        ("test_nonesuch on sim", "passed", "there is no rule test_nonesuch on sim", False),
    ],
)
def test_a_stale_entry_fails_a_whole_run(tmp_path, line, outcome, problem, conforms):
    (tmp_path / "known").write_text(f"\n{line}\n")
    collector, session = ResultCollector(known_failures.read(tmp_path / "known")), SimpleNamespace(exitstatus=0)
    collector.is_whole, collector.results = True, {"id": RuleResult(Rule(NAME, "sim", area_of("test_casts")), outcome)}
    collector.pytest_sessionfinish(session)
    assert collector.problems == [f"{tmp_path / 'known'}:2: {problem}"] * bool(problem)
    assert (session.exitstatus, report.build(collector, 0, 1)["conforms"]) == (bool(problem), conforms)
