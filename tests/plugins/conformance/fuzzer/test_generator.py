"""The generated kernels are large, varied and valid, and a wrong result is caught and shrunk."""

import contextlib
import math
import pkgutil
import re
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import anabranch as ab
from anabranch_conformance import comparing, oracle
from anabranch_conformance.fuzzer import FAMILIES, families, find_disagreement
from anabranch_conformance.fuzzer.grammar import array_expressions, expressions, indices
from anabranch_conformance.fuzzer.reproducer import reproducer
from anabranch_conformance.fuzzer.shrinking import shrink
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES

GENERAL, WITH_GROUPS, STENCILS = (FAMILIES[name] for name in ("kernels", "group_kernels", "stencils"))


def faults_in(case):
    return case.run_oracle(case.build(), NUMERIC_CAPABILITIES).faults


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


CONSTRUCTS = {
    "arrays": """::-1]; :-2]; :99; None; ...; .T; :m]; m_or_1]; :n]; :70]; alias1; uint8; np.where; np.clip; np.dot
        ) @ (; np.cross; np.outer; np.trace; .sum(; .prod(; .min(; .max(; mean(; any(; all(; argmin; argmax; norm; axis=
        np.array; np.zeros(; np.ones; np.full(; np.zeros_like; np.eye; np.diag; np.stack; np.concatenate; .copy; .astype
        .reshape; atomic_add; atomic_sub; [1:] =; pair1[0]; bumped(; either(; y1, y2 = y2, y1; enumerate; while
        ab.private; np.empty_like; pair1 = [; get1(); ) for j1
        ab.shared; ab.barrier; if local ==; = tile[-1 -; np.searchsorted; ].searchsorted; 'right'; nansum
        nanprod; nanmean; nanmin; nanmax; @Jitted; square1[k1 + 1:, k1] /; np.ones(k1 + 1; ] @ table1; .T @ (""",
    "complex_and_halves": "complex64; complex128; np.float16; ab.bfloat16; 1j; conj; .real; .imag",
    "everyday_python": """enumerate; zip; reversed; ndindex; product(; sum(; any(; all(; tuple(; list(; (*; lambda; :=
        nonlocal; def f1; match; isinstance; hasattr; type(; Span(u; Pair(u; case Colour; case Side; raise; print; gcd
        isqrt; bit_count; bit_length; round; frexp; ldexp; modf; nextafter; isclose; heaviside; else:
        in bounds; (side *; colour is; model.span; model.step(; self.side; self.step(; self.cells[i, 1] =; = clamp(""",
    "reductions": "[0] +=; -=; |=; &=; ^=; max(; min(; a4 +=; :] +=; c3 =; c7 =",
    "approximations": "det; inv; solve; cholesky; svd; eigh; .gamma; lgamma; remainder; sinc; logaddexp; cmath.; angle",
}
"""Pieces of source that each family must reach."""


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_a_family_reaches_its_constructs_in_kernels_that_the_oracle_takes(name):
    kernels = [FAMILIES[name].generate(seed, may_fault=bool(seed % 2)) for seed in range(300)]
    kernels += [FAMILIES[name].generate(seed, may_fault=False, small=True) for seed in range(300, 500)]
    text = "".join(str(kernel.tree) for kernel in kernels)
    assert [piece for piece in re.split(r"; |\n +", CONSTRUCTS[name]) if piece not in text] == []
    if name == "arrays":
        used = Counter(feature for kernel in kernels for feature in kernel.features)
        assert all(used[production.__name__] >= 3 for production in array_expressions.PRODUCTIONS)

    def outcomes(count, may_fault):
        """Yields whether each small kernel faults, of those that have one result."""
        for seed in range(count):
            with contextlib.suppress(oracle.UnspecifiedError):
                yield bool(faults_in(FAMILIES[name].generate(seed, may_fault=may_fault, small=True).cases()[0]))

    sound = list(outcomes(6, may_fault=False))
    assert len(sound) >= 4
    assert not any(sound)
    assert any(outcomes(40, may_fault=True))


def test_an_expression_of_arrays_shrinks_to_a_shorter_one_of_its_shape():
    def has_product(kernel):
        with contextlib.suppress(NameError, SyntaxError, ValueError, oracle.UnspecifiedError):
            return "np.dot(" in str(kernel.tree) and not faults_in(kernel.cases()[0])

    kernels = (FAMILIES["arrays"].generate(seed, may_fault=False) for seed in range(300))
    kernel = next(each for each in kernels if re.findall(r"np\.dot\(+", str(each.tree)) == ["np.dot(("])
    smallest = shrink(replace(kernel, launches=kernel.launches[:1]), has_product, math.inf)
    (line,) = (line for line in str(smallest.tree).splitlines() if "np.dot(" in line)
    assert has_product(smallest)
    assert "np.dot((" not in line
    assert "np.ones(" in line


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


def test_a_script_shows_a_method_with_its_records_and_enums():
    cases = (FAMILIES["everyday_python"].generate(seed, may_fault=False, small=True).cases()[0] for seed in range(200))
    case = next(each for each in cases if "self.step(" in each.source and "PlainModel" in repr(each.arguments))
    with ab.device("sim"):
        exec(reproducer(case), names := {})
    assert names["ARGUMENTS"] == case.arguments


def test_each_module_of_families_is_in_the_table_and_in_the_manual():
    assert {module.name for module in pkgutil.iter_modules(families.__path__)} == set(FAMILIES)
    page = (Path(__file__).resolve().parents[4] / "docs/conformance.md").read_text(encoding="utf-8")
    table = page.partition("| Family |")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^\| `(\w+)`", table) == list(FAMILIES)
