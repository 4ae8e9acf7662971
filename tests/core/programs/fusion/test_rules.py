"""For each rule of the fuser, a generated program agrees with its unfused self, and goes wrong without that rule."""

import importlib.util
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "fuzzing" / "fusion_rules.py"


def test_a_generated_program_goes_wrong_without_each_rule():
    spec = importlib.util.spec_from_file_location(SCRIPT.stem, SCRIPT)
    search = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(search)
    names, seeds = search.all_rules(), search.recorded()
    assert set(seeds) <= set(names), "some seeds are for rules that are gone"
    found = search.catch(search.jobs_for(seeds), dict.fromkeys(names, 1))
    missed = [name for name in names if not found[name]]
    assert not missed, f"find new seeds with: python tests/fuzzing/fusion_rules.py {' '.join(missed)}"
