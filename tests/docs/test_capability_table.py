"""docs/capability_table.py, on reports that the suite's own code builds."""

import json
import runpy

import pytest
from manual_pages import DOCS, first_cells

from anabranch import spi
from anabranch_conformance.runner import report
from anabranch_conformance.runner.areas import AREAS
from anabranch_conformance.runner.collection import Rule
from anabranch_conformance.runner.results import ResultCollector, RuleResult

SCRIPT = runpy.run_path(str(DOCS / "capability_table.py"))
PAGE = f"before\n{SCRIPT['BEGIN']}\nstale\n{SCRIPT['END']}\nafter\n"


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def report_of(spec, outcomes, *, whole=True):
    """The device claims each capability in `outcomes`, and has one rule for it."""
    collector = ResultCollector([])
    collector.is_whole = whole
    limits = {"group_size": 1024, "shared_bytes": 512}
    collector.devices[spec] = {"device": spec, "name": "A | B", "capabilities": list(outcomes), "limits": limits}
    for name, outcome in outcomes.items():
        collector.results[name] = RuleResult(Rule(name, spec, AREAS[0]), outcome, capabilities={name})
    return json.dumps(report.build(collector, seed=0, examples=3))


def rewrite(page, *reports):
    paths = [page.with_name(f"{number}.json") for number in range(len(reports))]
    for path, text in zip(paths, reports, strict=True):
        path.write_text(text)
    SCRIPT["main"]([*map(str, paths), "--page", str(page)])
    return page.read_text()


def test_the_table_says_what_the_reports_do(page):
    reports = (
        report_of("good:0", {"int64": "failed"}),
        report_of("good:0", {"int64": "passed", "timing": "skipped"}),
        report_of("bad:0", {"int64": "crashed"}),
        report_of("part:0", {"timing": "passed"}, whole=False),
    )
    text = rewrite(page, *reports)
    lines = text.splitlines()
    assert {
        "| Capability | `good:0` | `bad:0` | `part:0` |",
        "| `int64` | yes | **failed** | no |",
        "| `timing` | untested | no | yes |",
        "| The suite | conforms | **does not conform** | only a part was run |",
        r"| `good:0` | A \| B | `--seed 0 --examples 3`: 1 passed, 1 skipped |",
    } <= set(lines)
    assert (lines[0], lines[-1], "stale" in lines) == ("before", "after", False)
    assert rewrite(page, *reports) == text


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 2}', '{"format": 1, "devices": []}'])
def test_what_is_no_report_leaves_the_page_alone(page, text):
    with pytest.raises(SystemExit, match=r"0\.json"):
        rewrite(page, text)
    assert page.read_text() == PAGE


def test_a_page_without_markers_is_refused(page):
    page.write_text("nothing")
    with pytest.raises(SystemExit, match="lacks the lines"):
        rewrite(page, report_of("good:0", {"int64": "passed"}))


def test_the_manual_has_a_row_for_each_capability():
    assert spi.CAPABILITIES - set(first_cells("backends.md")) == set()
