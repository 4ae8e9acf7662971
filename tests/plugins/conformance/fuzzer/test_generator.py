"""The generated kernels are large, varied and valid, and a wrong result is caught and shrunk."""

import math
import pkgutil
import re
import statistics
from collections import Counter
from pathlib import Path

import pytest

import anabranch as ab
from anabranch_conformance import comparing, oracle
from anabranch_conformance.fuzzer import FAMILIES, families, find_disagreement
from anabranch_conformance.fuzzer.grammar import expressions, indices

GENERAL, WITH_GROUPS, STENCILS = (FAMILIES[name] for name in ("kernels", "group_kernels", "stencils"))


def faults_in(case):
    return oracle.run(case.source, case.grid, case.bind(case.build()), case.group).faults


@pytest.mark.parametrize("family", [GENERAL, WITH_GROUPS, STENCILS], ids=lambda family: family.name)
def test_sound_kernels_neither_fault_nor_race(family):
    for seed in range(30):
        assert not faults_in(family.generate(seed, may_fault=False).cases()[-1])


@pytest.mark.parametrize("family", [GENERAL, WITH_GROUPS, STENCILS], ids=lambda family: family.name)
def test_faulting_kernels_often_fault_in_only_some_items(family):
    cases = [family.generate(seed, may_fault=True).cases()[0] for seed in range(30)]
    assert sum(0 < len(faults_in(case)) < math.prod(case.grid) for case in cases) >= 6


def test_kernels_are_large_and_use_every_production():
    kernels = [
        family.generate(seed, may_fault=bool(seed % 2)) for seed in range(100) for family in (GENERAL, WITH_GROUPS)
    ]
    cases = [kernel.cases()[0] for kernel in kernels]
    assert statistics.median(case.source.count("\n") for case in cases) >= 30
    assert {len(case.grid) for case in cases} == {1, 2, 3}
    assert sum(case.grid[-1] > 64 for case in cases) >= 50
    kernels_with = Counter(feature for kernel in kernels for feature in kernel.features)
    for table in (
        expressions.INTEGER_PRODUCTIONS,
        expressions.FLOAT_PRODUCTIONS,
        expressions.BOOL_PRODUCTIONS,
        indices.STEPS,
    ):
        assert all(kernels_with[production.__name__] >= 3 for production in table)
    for word in ("while", "break", "continue", "return", "def helper", "ab.atomic", "ab.private", "alias", "order"):
        assert sum(word in case.source for case in cases) >= 10, word


def test_a_seed_always_gives_the_same_kernel():
    assert repr(GENERAL.generate(7, may_fault=True).cases()) == repr(GENERAL.generate(7, may_fault=True).cases())


def test_a_wrong_operator_is_caught_and_shrunk_to_a_script_that_shows_it(monkeypatch):
    compile_kernel = comparing.kernel_for
    monkeypatch.setattr(
        comparing, "kernel_for", lambda source, *options: compile_kernel(source.replace("max(", "min("), *options)
    )
    with ab.device("sim"):
        kernels = (GENERAL.generate(seed, may_fault=False) for seed in range(20))
        problem = next(filter(None, map(find_disagreement, kernels)))
    script = problem.partition("This script reproduces it:")[2]
    source = script.split('"""')[1]
    assert "max(" in source
    assert source.count("\n") <= 12
    with pytest.raises(comparing.DisagreementError):
        exec(script, {})
    monkeypatch.undo()
    exec(script, {})


def test_each_module_of_families_is_in_the_table_and_in_the_manual():
    assert {module.name for module in pkgutil.iter_modules(families.__path__)} == set(FAMILIES)
    page = (Path(__file__).resolve().parents[4] / "docs/conformance.md").read_text(encoding="utf-8")
    table = page.partition("| Family |")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^\| `(\w+)`", table) == list(FAMILIES)
