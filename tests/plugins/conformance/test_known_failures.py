"""The list of known failures: its patterns, and entries that have gone stale."""

from types import SimpleNamespace

import pytest

from anabranch_conformance.areas import area_of
from anabranch_conformance.running import known, report
from anabranch_conformance.running.ledger import Ledger, Result
from anabranch_conformance.running.rules import Rule

NAME = "test_casts::test_view[float32]"


@pytest.mark.parametrize(
    ("pattern", "covers"),
    [
        *((pattern, True) for pattern in (NAME, "test_casts", "test_casts::test_view", "*[float32]", "test_c*")),
        *((pattern, False) for pattern in ("test_cast", "test_casts::test_vie", "*[float64]", "test_view")),
    ],
)
def test_what_a_pattern_covers(pattern, covers):
    assert known.KnownFailure(pattern, "", "").covers(NAME) is covers


@pytest.mark.parametrize(
    ("line", "outcome", "problem", "conforms"),
    [
        ("test_casts", "passed", "test_casts passes, so take it off the list", False),
        ("test_nonesuch # gone", "passed", "there is no rule test_nonesuch", False),
        ("test_casts", "known", None, False),
        ("# test_casts", "passed", None, True),
    ],
)
def test_a_stale_entry_fails_a_whole_run(tmp_path, line, outcome, problem, conforms):
    (tmp_path / "known").write_text(f"\n{line}\n")
    ledger, session = Ledger(known.read(tmp_path / "known")), SimpleNamespace(exitstatus=0)
    ledger.is_whole, ledger.results = True, {"id": Result(Rule(NAME, "sim", area_of("test_casts")), outcome)}
    ledger.pytest_sessionfinish(session)
    assert ledger.problems == [f"{tmp_path / 'known'}:2: {problem}"] * bool(problem)
    assert (session.exitstatus, report.build(ledger, 0, 1)["conforms"]) == (bool(problem), conforms)
