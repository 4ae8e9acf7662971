import re
from pathlib import Path

import needs
import pytest

MISSING = [
    (lambda: needs.program("no-such-program", "its-package"), "apt-get install its-package"),
    (lambda: needs.module("no_such_module", "its[extra]"), r"pip install 'its\[extra\]'"),
    (lambda: needs.device("nonesuch"), "the installed backends are"),
]


@pytest.mark.parametrize(("need", "hint"), MISSING)
@pytest.mark.parametrize(("ci", "fails"), [("1", True), ("true", True), ("Yes", True), ("", False), ("False", False)])
def test_what_is_missing_fails_in_ci_and_is_skipped_elsewhere(monkeypatch, need, hint, ci, fails):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match=hint) as caught:
        need()
    assert (caught.type is pytest.fail.Exception) == fails


def test_no_other_test_looks_at_the_variable_or_skips_for_an_import():
    """The scripts for a GPU run where CI does not."""
    here = Path(__file__).parent
    others = [path for path in here.parent.rglob("*.py") if path.parent.name not in (here.name, "gpu")]
    own_way = re.compile(r'"CI" (not )?in |(get|getenv)\("CI"|importorskip')
    assert [path.name for path in others if own_way.search(path.read_text("utf-8"))] == []
