"""The algorithms of the corpus are real: as plain Python, each gives an answer that was found another way."""

import inspect

import corpus_answers
import numpy as np
import pytest

from anabranch_conformance.corpus import ALGORITHMS, corpus_case
from anabranch_conformance.corpus.placeholders import constants
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES


def as_lists(arguments):
    return {name: np.asarray(value).tolist() for name, value in arguments.items()}


def check_answer(name, dtype, seed):
    case = corpus_case(name, dtype, seed, NUMERIC_CAPABILITIES)
    arrays = case.build()
    assert case.run_oracle(arrays, NUMERIC_CAPABILITIES).faults == {}
    before, after, least = as_lists(case.arguments), as_lists(arrays), np.iinfo(dtype).min
    known = {key.lower(): value for key, value in constants(dtype).items()}
    known |= {"dtype": dtype, "wrap": lambda v: (v - least) % 2 ** known["bits"] + least, "after": after, **before}
    answer = getattr(corpus_answers, name)
    wanted = inspect.signature(answer).parameters
    changes = answer(*(known[each] for each in wanted))
    if "after" not in wanted:
        changes = {key: value if isinstance(value, list) else value.tolist() for key, value in changes.items()}
        assert after == {key: before[key] for key in after} | changes


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_gives_the_known_answer(name):
    for seed, dtype in enumerate(ALGORITHMS[name].dtypes):
        check_answer(name, dtype, seed)


def test_the_corpus_is_large_and_each_algorithm_takes_the_three_integers():
    assert len(ALGORITHMS) >= 64
    assert all({"int32", "uint32", "int64"} <= set(each.dtypes) for each in ALGORITHMS.values())


def test_a_user_spells_the_end_of_a_list_to_suit_the_dtype():
    assert "while v >= 0:" in corpus_case("list_length", "int32", 0, NUMERIC_CAPABILITIES).source
    unsigned = corpus_case("list_length", np.uint32, 0, NUMERIC_CAPABILITIES)
    assert "NIL = 4294967295" in unsigned.source
    assert "while v != NIL:" in unsigned.source
    assert unsigned.arguments["nxt"].max() == 2**32 - 1


@pytest.mark.parametrize(
    ("name", "dtype", "lacking"),
    [
        ("list_length", "int64", "int64"),
        ("sobel", "uint8", "small-ints"),
        ("histogram", "int64", "atomics64"),
        ("mandelbrot", "int32", "strict-math"),
    ],
)
def test_there_is_no_case_for_a_device_that_could_not_run_it(name, dtype, lacking):
    assert corpus_case(name, dtype, 0, NUMERIC_CAPABILITIES)
    assert corpus_case(name, dtype, 0, NUMERIC_CAPABILITIES - {lacking}) is None
