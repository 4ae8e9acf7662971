"""Mutants of the corpus compile, are typed as the oracle types them, and mostly still do their work."""

import contextlib
import itertools
import random

import numpy as np
import pytest
from faulty_backends.base import Backend

import anabranch as ab
from anabranch.runtime.discovery.device_state import DeviceState
from anabranch_conformance import oracle
from anabranch_conformance.comparing import Case, DisagreementError, check
from anabranch_conformance.corpus import ALGORITHMS, corpus_case, mutated_case
from anabranch_conformance.corpus.mutant import Mutant
from anabranch_conformance.corpus.mutations import MUTATIONS, mutate
from anabranch_conformance.corpus.type_inference import InvalidMutantError
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, numbers_for


def unmutated(case, seed=0):
    return Mutant(case, numbers_for(NUMERIC_CAPABILITIES), random.Random(seed), {})


def small_case(body):
    source = "\n    ".join(["def kernel(a, out):", "i = ab.index()", *body.split("\n")])
    return Case(source, (3,), {"a": np.array([0, 1, 2**32 - 1], np.uint32), "out": np.zeros(3, np.int64)})


def outcome_of(case):
    arrays = case.build()
    faults = case.run_oracle(arrays, NUMERIC_CAPABILITIES).faults
    return faults, {name: array.tolist() for name, array in arrays.items()}


def mutants_by(mutation):
    for seed in itertools.count():
        case = corpus_case(random.Random(seed).choice(sorted(ALGORITHMS)), "int32", seed, NUMERIC_CAPABILITIES)
        with contextlib.suppress(InvalidMutantError, oracle.UnspecifiedError):
            yield case, mutate(unmutated(case, seed), mutation).finished()


def test_every_algorithm_can_be_mutated_and_its_casts_change_no_result():
    for number, name in enumerate(ALGORITHMS):
        case = corpus_case(name, ALGORITHMS[name].dtypes[number % 3], 0, NUMERIC_CAPABILITIES)
        assert outcome_of(unmutated(case).finished()) == outcome_of(case), name


def test_what_a_device_with_no_capability_can_run_can_be_mutated_for_it():
    cases = [case for name in ALGORITHMS if (case := corpus_case(name, "int32", 0, set()))]
    mutants = [Mutant(case, numbers_for(set()), random.Random(0), {}).finished() for case in cases]
    assert len(mutants) >= 64
    assert not any("int64" in mutant.source for mutant in mutants)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.__name__)
def test_a_mutation_changes_the_case_and_mostly_not_its_result(mutation):
    kept = 0
    for case, mutant in itertools.islice(mutants_by(mutation), 4):
        assert (mutant.source, repr(mutant.arguments)) != (unmutated(case).finished().source, repr(case.arguments))
        kept += outcome_of(mutant) == outcome_of(case)
    assert kept >= 3


def test_a_seed_gives_one_mutant():
    first, again, other = (mutated_case(seed, NUMERIC_CAPABILITIES) for seed in (2**70, 2**70, 1))
    assert repr(first) == repr(again) != repr(other)


@pytest.mark.parametrize("lacking", [set(), NUMERIC_CAPABILITIES], ids=["full", "modest"])
def test_a_sound_device_agrees_with_the_oracle(lacking):
    backend = Backend("sound", {"capabilities": ab.device("sim").capabilities - lacking})
    checked = 0
    with ab.Device(DeviceState(backend, 0, backend.devices()[0])) as device:
        for seed in range(25):
            with contextlib.suppress(oracle.UnspecifiedError):
                check(mutated_case(seed, device.capabilities))
                checked += 1
    assert checked >= 22


@pytest.mark.parametrize(
    "body",
    [
        "v = 0\nif i == 1:\n    v = a[i]\nout[i] = v - 1",
        "v = i\nif i < 2:\n    v = a[i]\nout[i] = v - 1",
        "out[i] = min(a[i], 5) - 1",
        "out[i] = (a[i] if i else 0) - 1",
        "v = -1\nv += a[i]\nout[i] = v",
        "for step in (-1, 1):\n    out[i] += a[i] + step",
    ],
)
def test_casts_settle_what_the_compiler_and_the_oracle_would_type_differently(body):
    with ab.device("sim"):
        with pytest.raises(DisagreementError):
            check(small_case(body))
        check(unmutated(small_case(body)).finished())


@pytest.mark.parametrize(
    "body",
    [
        "if i:\n    v = 1\nout[i] = v",
        "for k in range(i):\n    pass\nout[i] = k",
        "while True:\n    if i:\n        break\n    v = 1\n    break\nv += 1",
        "b = a if i else out",
    ],
)
def test_what_the_compiler_would_refuse_is_no_mutant(body):
    with pytest.raises(InvalidMutantError):
        unmutated(small_case(body))
