"""Errors and their classes cross between processes, as a pool of workers needs them to."""

import abc
import copy
import pickle

import needs
import numpy as np
import pytest
from runtime_rig import increment, python

import anabranch as ab


class Abstract(ab.Error, metaclass=abc.ABCMeta):
    pass


class Derived(ab.KernelError.also(IndexError)):
    pass


KINDS = [
    ab.KernelError.also(IndexError),
    ab.KernelError.also(IndexError).also(KeyError),
    ab.UnsupportedError.also(ab.OutOfMemoryError),
    ab.ModuleError.also(FileNotFoundError),
    ab.Error.also(np.exceptions.AxisError),
    Abstract.also(ValueError),
    Derived,
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
def test_a_class_comes_back_as_itself(kind, pickler):
    assert pickle.loads(needs.module(pickler).dumps(kind)) is copy.deepcopy(kind) is kind


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_comes_back_in_its_own_class(kind):
    error = pickle.loads(pickle.dumps(kind("wrong", hint="mend it")))
    assert (type(error), error.hint) == (kind, "mend it")


@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
def test_the_class_of_a_fault_can_be_raised_by_a_process_that_never_met_it(cpu, pickler):
    with pytest.raises(ab.KernelError) as caught:
        increment[2](np.zeros(1))
    result = python(f"""
        import pickle
        error = pickle.loads({needs.module(pickler).dumps(type(caught.value))!r})("again")
        print(isinstance(error, ab.KernelError), isinstance(error, IndexError), error.message)
    """)
    assert result.stdout == "True True again\n"
